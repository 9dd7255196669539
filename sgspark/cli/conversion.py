"""The commands that make files for other tools, or a model from theirs: `export`, `import` and `neighbors`."""

import argparse
from typing import Any

import sgspark
from sgspark.cli.options import add_model_command, add_output, add_ranking, filter_of
from sgspark.config.settings import find_setting
from sgspark.model import EXPORTS, IMPORTS
from sgspark.progress import Progress

SPARK_SETTINGS = {
    "device": "where to search; auto prefers GPUs",
    "master": "the Spark master; unset: Spark embedded on this machine",
    "work-dir": "where the parts wait until all are written; unset: beside the output",
}


def add_commands(commands: Any) -> None:
    neighbors = add_model_command(commands, "neighbors", _neighbors, "write every word's neighbours, with Spark")
    add_output(neighbors, "TABLE", "the folder of Parquet files to make")
    add_ranking(neighbors)
    for flag, help in SPARK_SETTINGS.items():
        setting = find_setting(flag)
        neighbors.add_argument(
            f"--{flag}", default=setting.default, metavar="|".join(setting.choices) or None, help=help
        )
    neighbors.add_argument("-q", "--quiet", action="store_true", help="show no progress")

    export = add_model_command(commands, "export", _export, "write the vectors for other tools")
    export.add_argument("--format", required=True, type=str.lower, metavar="|".join(EXPORTS))
    add_output(export, "PATH", "the file to make; for mllib and projector, the folder")

    summary = "make a model of another tool's vectors"
    parser = commands.add_parser("import", help=summary, description=summary)
    parser.set_defaults(command=_import)
    parser.add_argument("source", metavar="PATH", help="a file, which may be compressed, or MLlib's folder")
    parser.add_argument("--format", type=str.lower, metavar="|".join(IMPORTS), help="unset: by the name")
    add_output(parser, "MODEL", "the folder to make")
    parser.add_argument("--encoding", default="utf-8", help="the character encoding of the words (default utf-8)")
    parser.add_argument("--keep-first", action="store_true", help="if a word comes twice, drop the later vector")
    parser.add_argument("--skip-bad-words", action="store_true", help="leave out words not valid in the encoding")


def _neighbors(options: argparse.Namespace) -> None:
    chosen = {name: getattr(options, name) for name in ("device", "master", "work_dir", "overwrite", "quiet")}
    sgspark.neighbors(options.model, options.output, options.k, **chosen, **filter_of(options))


def _export(options: argparse.Namespace) -> None:
    sgspark.load(options.model).export(options.output, options.format, overwrite=options.overwrite)


def _import(options: argparse.Namespace) -> None:
    chosen = {name: getattr(options, name) for name in ("encoding", "keep_first", "skip_bad_words", "overwrite")}
    model = sgspark.import_vectors(options.source, options.output, options.format, **chosen)
    Progress().say(f"Saved {len(model):,} vectors of dimension {model.dim} in {options.output}")
