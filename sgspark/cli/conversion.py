"""The commands that make files of a model, or a model of files: `export`, `import`, `extend` and `neighbors`."""

import argparse
from typing import Any

import sgspark
from sgspark.cli.options import (
    add_command,
    add_model_command,
    add_output,
    add_quiet,
    add_ranking,
    add_score,
    add_setting_flags,
    filter_of,
    given_flags,
    metavar_of,
)
from sgspark.config.settings import find_setting
from sgspark.model import EXPORTS, IMPORTS
from sgspark.progress import Progress

EXTEND_SETTINGS = ("subwords", "attributes", "parts.key", "parts.columns", "parts.title", "encoding")


def add_commands(commands: Any) -> None:
    _add_neighbors(commands)
    _add_export(commands)
    _add_import(commands)
    _add_extend(commands)


def _add_neighbors(commands: Any) -> None:
    parser = add_model_command(commands, "neighbors", _neighbors, "write a table of every word's nearest neighbours")
    add_output(parser, "TABLE", "folder of Parquet files to write")
    add_ranking(parser)
    add_score(parser, "cosine")
    parser.add_argument(
        "--approximate", action="store_true", help="search an index, which is far faster on a large model"
    )
    parser.add_argument(
        "--recall", type=float, metavar="X", help="share of the exact neighbours that it must find (default: 0.95)"
    )
    device = find_setting("device")
    parser.add_argument(
        "--device",
        default=device.default,
        metavar=metavar_of(device),
        help="device to search on; auto uses GPUs if there are any",
    )
    parser.add_argument("--master", help="Spark master URL (default: run on this machine)")
    parser.add_argument("--work-dir", help="folder for temporary files (default: beside the output)")
    add_quiet(parser)


def _add_export(commands: Any) -> None:
    parser = add_model_command(commands, "export", _export, "write the vectors in another tool's format")
    parser.add_argument("--format", required=True, type=str.lower, metavar="|".join(EXPORTS), help="format to write")
    add_output(parser, "PATH", "file to write, or a folder for mllib and projector")


def _add_import(commands: Any) -> None:
    parser = add_command(commands, "import", _import, "make a model from another tool's vectors")
    parser.add_argument("source", metavar="PATH", help="a file, which may be compressed, or a folder that MLlib saved")
    parser.add_argument(
        "--format", type=str.lower, metavar="|".join(IMPORTS), help="format of PATH (default: detected from its name)"
    )
    add_output(parser, "MODEL", "folder to save the model in")
    parser.add_argument("--encoding", default="utf-8", help="character encoding of the words (default: %(default)s)")
    parser.add_argument("--keep-first", action="store_true", help="if a word is repeated, keep its first vector")
    parser.add_argument("--skip-bad-words", action="store_true", help="skip words that are not valid in the encoding")


def _add_extend(commands: Any) -> None:
    summary = "fit a finished model to subwords or attributes, or add new items to one that has attributes"
    parser = add_model_command(commands, "extend", _extend, summary)
    add_output(parser, "NEW", "folder to save the extended model in")
    add_setting_flags(parser, EXTEND_SETTINGS)
    add_quiet(parser)


def _extend(options: argparse.Namespace) -> None:
    settings = given_flags(options, EXTEND_SETTINGS)
    model = sgspark.extend(
        options.model, options.output, config=settings, overwrite=options.overwrite, quiet=options.quiet
    )
    Progress(options.quiet).say(f"Saved {len(model):,} vectors of dimension {model.dim} in {options.output}")


def _neighbors(options: argparse.Namespace) -> None:
    sgspark.neighbors(
        options.model,
        options.output,
        options.k,
        score=options.score,
        approximate=options.approximate,
        recall=options.recall,
        device=options.device,
        master=options.master,
        work_dir=options.work_dir,
        overwrite=options.overwrite,
        quiet=options.quiet,
        **filter_of(options),
    )


def _export(options: argparse.Namespace) -> None:
    sgspark.load(options.model).export(options.output, options.format, overwrite=options.overwrite)


def _import(options: argparse.Namespace) -> None:
    model = sgspark.import_vectors(
        options.source,
        options.output,
        options.format,
        encoding=options.encoding,
        keep_first=options.keep_first,
        skip_bad_words=options.skip_bad_words,
        overwrite=options.overwrite,
    )
    Progress().say(f"Saved {len(model):,} vectors of dimension {model.dim} in {options.output}")
