"""`sgspark train`, `sgspark prepare`, `sgspark retrain` and `sgspark tune`."""

import argparse
import textwrap
from typing import Any

import sgspark
from sgspark.cli.options import Command, add_output, add_quiet, add_score, help_text, metavar_of
from sgspark.config.retraining import RETRAIN_SETTINGS
from sgspark.config.settings import SETTINGS, Setting, gather_settings
from sgspark.errors import InputError, escaped_lines, without_secrets

HELP_WIDTH = 78
RETRAIN_NOTES = """\
A setting that you leave out keeps its value from the current version, except
in the sections input, run and gates. To clear an optional setting, give it
no value: `--set SECTION.KEY=`.

exit codes: 0 done, 1 failed but worth retrying, 2 bad usage, settings or
input, 3 refused by a gate"""
SECTION_TITLES = {
    "input": "input files",
    "events": "tables of events, such as clicks or purchases",
    "graph": "edge lists of graphs",
    "tokenizer": "tokenizer",
    "phrases": "phrases",
    "vocabulary": "vocabulary",
    "sampling": "training examples",
    "training": "model",
    "parts": "vectors from attributes or subwords",
    "prediction": "recommendations",
    "run": "running",
    "memory": "word counts from earlier runs",
    "gates": "quality gates on your own data",
}


def add_commands(commands: Any) -> None:
    _add_train(commands)
    _add_prepare(commands)
    _add_retrain(commands)
    _add_tune(commands)


def _add_train(commands: Any) -> None:
    parser = _add_command(commands, "train", _train, summary="train word vectors on a corpus", required="-o MODEL")
    _add_inputs(parser, "files, folders or globs, a catalog table, or a folder made by `sgspark prepare`")
    add_output(parser, "MODEL", "folder to save the model in")
    parser.add_argument("--dry-run", action="store_true", help="count the corpus, print the plan and stop")
    _add_settings(parser, SETTINGS)


def _add_prepare(commands: Any) -> None:
    summary = "count and shard a corpus once, to train on it later"
    parser = _add_command(commands, "prepare", _prepare, summary=summary, required="-o PREPARED")
    _add_inputs(parser, "files, folders or globs, or a catalog table")
    add_output(parser, "PREPARED", "folder to save the vocabulary and shards in")
    _add_settings(parser, SETTINGS)


def _add_retrain(commands: Any) -> None:
    summary = "train a new version on new data, and make it current if it passes the quality gates"
    parser = _add_command(commands, "retrain", _retrain, summary=summary, required="--store STORE --run-id ID")
    parser.description = f"{parser.description}\n\n{RETRAIN_NOTES}"
    _add_inputs(parser, "the new data: files, folders or globs, or a catalog table")
    parser.add_argument(
        "--store", required=True, metavar="STORE", help="folder of model versions; the first run creates it"
    )
    parser.add_argument(
        "--run-id",
        required=True,
        metavar="ID",
        help="name of the new version; an ID that has finished is not run again",
    )
    parser.add_argument(
        "--from-scratch",
        action="store_true",
        help="train anew on INPUT alone, and align the result with the current version",
    )
    parser.add_argument("--as-of", metavar="TIME", help="date or time of the data (default: any date in ID)")
    parser.add_argument("--remove", metavar="FILE", help="words to remove permanently: one on each line, or Parquet")
    parser.add_argument("--allow-empty", action="store_true", help="if INPUT has no rows, change nothing and exit 0")
    parser.add_argument("--overwrite", action="store_true", help="run ID again if a gate refused it before")
    _add_settings(parser, RETRAIN_SETTINGS)


def _add_tune(commands: Any) -> None:
    summary = "search for the settings with the best recall on a held-out period; those that you give stay fixed"
    parser = _add_command(commands, "tune", _tune, summary=summary, required="[-o FILE.toml]")
    parser.add_argument("inputs", nargs="+", metavar="INPUT", help="files, folders or globs, or a catalog table")
    parser.add_argument(
        "-o", "--output", default="tuned.toml", metavar="FILE.toml", help="for `train --config` (default: %(default)s)"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier file")
    parser.add_argument(
        "--holdout",
        default="10%",
        metavar="PERIOD",
        help="the last period to score on, such as 30d, or a share (default: %(default)s)",
    )
    parser.add_argument("--budget", default="10m", metavar="TIME", help="time to search for (default: %(default)s)")
    parser.add_argument("--trials", type=int, metavar="N", help="stop after this many trials")
    parser.add_argument("-k", type=int, default=20, help="measure recall among the best K (default: %(default)s)")
    add_score(parser, "predict")
    _add_settings(parser, SETTINGS)


def _add_command(commands: Any, name: str, command: Command, *, summary: str, required: str) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        name,
        help=summary,
        usage=f"sgspark {name} INPUT... {required} [options]",
        description=textwrap.fill(summary, HELP_WIDTH),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.set_defaults(command=command)
    return parser


def _add_inputs(parser: argparse.ArgumentParser, help: str) -> None:
    parser.add_argument("inputs", nargs="+", metavar="INPUT", help=help)


def _add_settings(parser: argparse.ArgumentParser, settings: tuple[Setting, ...]) -> None:
    """A flag for each setting that has one, grouped by section, and a closing list of the others."""
    add_quiet(parser)
    parser.add_argument("--config", metavar="FILE.toml", help="read settings from a file; flags and --set override it")
    parser.add_argument(
        "--set", action="append", default=[], metavar="SECTION.KEY=VALUE", help="give any setting; may be repeated"
    )
    groups = {section: parser.add_argument_group(title) for section, title in SECTION_TITLES.items()}
    for setting in settings:
        if setting.flag:
            groups[setting.section].add_argument(
                f"--{setting.flag}", dest=setting.name, help=help_text(_describe(setting)), **_flag_arguments(setting)
            )
    entries = [_list_entry(setting) for setting in settings if not setting.flag]
    parser.epilog = "\n".join(["settings with no flag, for --set and --config:", *entries])


def _flag_arguments(setting: Setting) -> dict[str, Any]:
    """What the flag takes. One that is left out gives None, so that it overrides nothing."""
    if setting.section == "gates" and setting.syntax:
        return {"metavar": "FILE", "nargs": "+", "action": "extend"}
    if setting.value_type is bool:
        return {"action": argparse.BooleanOptionalAction if setting.default else "store_true", "default": None}
    return {"metavar": metavar_of(setting)}


def _list_entry(setting: Setting) -> str:
    description = textwrap.fill(_describe(setting), HELP_WIDTH, initial_indent=" " * 6, subsequent_indent=" " * 6)
    return f"  {setting.name}={metavar_of(setting)}\n{description}"


def _describe(setting: Setting) -> str:
    text = setting.help
    is_off_switch = setting.flag and setting.default is False
    if setting.default is not None and not is_off_switch:
        text += f" (default: {str(setting.default).lower()})"
    if setting.syntax and setting.section != "gates":
        text += f". Give {setting.syntax.description}"
    return text


def _train(options: argparse.Namespace) -> None:
    arguments = _common_arguments(options, SETTINGS)
    if options.dry_run:
        print(escaped_lines(sgspark.dry_run(options.inputs, options.output, **arguments)))
    else:
        sgspark.train(options.inputs, options.output, **arguments)


def _prepare(options: argparse.Namespace) -> None:
    sgspark.prepare(options.inputs, options.output, **_common_arguments(options, SETTINGS))


def _retrain(options: argparse.Namespace) -> None:
    sgspark.retrain(
        options.inputs,
        options.store,
        options.run_id,
        from_scratch=options.from_scratch,
        as_of=options.as_of,
        remove=() if options.remove is None else options.remove,
        allow_empty=options.allow_empty,
        **_common_arguments(options, RETRAIN_SETTINGS),
    )


def _tune(options: argparse.Namespace) -> None:
    search = {name: getattr(options, name) for name in ("holdout", "budget", "trials", "k", "score")}
    sgspark.tune(options.inputs, options.output, **search, **_common_arguments(options, SETTINGS))


def _common_arguments(options: argparse.Namespace, among: tuple[Setting, ...]) -> dict[str, Any]:
    return {"config": _given_settings(options, among), "overwrite": options.overwrite, "quiet": options.quiet}


def _given_settings(options: argparse.Namespace, among: tuple[Setting, ...]) -> dict[str, Any]:
    """Flags override `--set`, which overrides `--config`."""
    assigned = dict(_assignment(item) for item in options.set)
    cleared = {}
    if among is RETRAIN_SETTINGS:  # `--set NAME=` clears a setting that would be inherited
        cleared = {name: None for name, value in assigned.items() if not value}
        assigned = {name: value for name, value in assigned.items() if value}
    flags = {setting.name: getattr(options, setting.name) for setting in among if setting.flag}
    flags = {name: value for name, value in flags.items() if value is not None}
    return gather_settings(options.config, assigned, cleared | flags, among=among)


def _assignment(item: str) -> tuple[str, str]:
    name, equals, value = item.partition("=")
    if not equals:
        raise InputError(without_secrets(f"--set takes SECTION.KEY=VALUE, not {item!r}"))
    return name.strip(), value.strip()
