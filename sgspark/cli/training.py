"""`sgspark train`, `sgspark prepare` and `sgspark retrain`."""

import argparse
from typing import Any

import sgspark
from sgspark.config.retraining import RETRAIN_SETTINGS
from sgspark.config.settings import SETTINGS, Setting, gather_settings
from sgspark.errors import InputError, escaped, without_secrets

INHERITANCE = """A setting that is left out keeps the current version's value, except those of input, run and gates.
Exit codes: 0 done, 1 a retry might cure it, 2 bad usage, settings or input, 3 a gate refused."""
COMMANDS = {
    "train": ("-o MODEL", "turn a corpus into a model", "files, folders or globs, a table, or a prepared folder"),
    "prepare": ("-o PREPARED", "run only the Spark jobs, and keep their shards", "files, folders or globs, or a table"),
    "retrain": (
        "--store STORE --run-id ID",
        "train a store's next version on new data, and make it current if it passes the gates",
        "the new data: files, folders or globs, or a table",
    ),
}


def add_commands(commands: Any) -> None:
    for name, (required, summary, inputs) in COMMANDS.items():
        settings = RETRAIN_SETTINGS if name == "retrain" else SETTINGS
        others = (f"\n  {s.name}={'|'.join(s.choices) or 'VALUE'}\n      {_help(s)}" for s in settings if not s.flag)
        parser = commands.add_parser(
            name,
            help=summary,
            usage=f"sgspark {name} INPUT... {required} [options]",
            description=INHERITANCE if name == "retrain" else None,
            epilog=f"settings for --set and --config only:{''.join(others)}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        parser.set_defaults(command=_retrain if name == "retrain" else _run, name=name)
        parser.add_argument("inputs", nargs="+", metavar="INPUT", help=inputs)
        if name == "retrain":
            _add_store_options(parser)
        else:
            parser.add_argument("-o", "--output", required=True, metavar=required[3:], help="the folder to make")
            parser.add_argument("--overwrite", action="store_true", help="replace an earlier result in that folder")
        if name == "train":
            parser.add_argument("--dry-run", action="store_true", help="count the corpus, print the plan and stop")
        parser.add_argument("-q", "--quiet", action="store_true", help="show no progress")
        parser.add_argument("--config", metavar="FILE.toml", help="read settings from a file; flags win over it")
        parser.add_argument("--set", action="append", default=[], metavar="SECTION.KEY=VALUE", help="give any setting")
        for setting in (setting for setting in settings if setting.flag):
            value = "|".join(setting.choices) or {int: "N", float: "X"}.get(setting.kind, setting.key.upper())
            switch = argparse.BooleanOptionalAction if setting.default else "store_true"
            takes: Any = {"action": switch, "default": None} if setting.kind is bool else {"metavar": value}
            if setting.section == "gates":
                takes = {"metavar": "FILE", "nargs": "+", "action": "extend"}
            parser.add_argument(f"--{setting.flag}", dest=setting.name, help=_help(setting), **takes)


def _add_store_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--store", required=True, metavar="STORE", help="the folder of versions; the first run makes it"
    )
    parser.add_argument(
        "--run-id", required=True, metavar="ID", help="names the version; a finished one is not run again"
    )
    parser.add_argument(
        "--from-scratch", action="store_true", help="rebuild from INPUT alone, in the same vector space"
    )
    parser.add_argument("--as-of", metavar="TIME", help="the date or time of the data; unset: any that ID holds")
    parser.add_argument("--remove", metavar="FILE", help="words to drop for good: one on each line, or Parquet")
    parser.add_argument("--allow-empty", action="store_true", help="if INPUT has no rows, change nothing and exit 0")
    parser.add_argument("--overwrite", action="store_true", help="if a gate refused ID before, try it again")


def _help(setting: Setting) -> str:
    is_switch = setting.flag and setting.default is False
    form = f". Give {setting.allowed}" if setting.form else ""
    default = "" if setting.default is None or is_switch else f" (default {str(setting.default).lower()})"
    return (setting.help + form + default).replace("%", "%%")


def _settings(options: argparse.Namespace, among: tuple[Setting, ...]) -> dict[str, Any]:
    given = {s.name: value for s in among if (value := getattr(options, s.name, None)) is not None}
    for item in options.set:
        if "=" not in item:
            raise InputError(without_secrets(f"--set takes SECTION.KEY=VALUE, not {item!r}"))
    assigned = {name.strip(): value.strip() for name, _, value in (item.partition("=") for item in options.set)}
    if among is RETRAIN_SETTINGS:  # an inherited setting needs a way to be unset
        given = {name: None for name, value in assigned.items() if not value} | given
        assigned = {name: value for name, value in assigned.items() if value}
    return gather_settings(options.config, assigned, given, among=among)


def _retrain(options: argparse.Namespace) -> None:
    settings = _settings(options, RETRAIN_SETTINGS)
    chosen = {name: getattr(options, name) for name in ("from_scratch", "as_of", "allow_empty", "overwrite", "quiet")}
    remove = () if options.remove is None else options.remove
    sgspark.retrain(options.inputs, options.store, options.run_id, remove=remove, config=settings, **chosen)


def _run(options: argparse.Namespace) -> None:
    arguments = {"config": _settings(options, SETTINGS), "overwrite": options.overwrite, "quiet": options.quiet}
    if options.name == "prepare":
        sgspark.prepare(options.inputs, options.output, **arguments)
    elif options.dry_run:
        print(*map(escaped, sgspark.dry_run(options.inputs, options.output, **arguments).split("\n")), sep="\n")
    else:
        sgspark.train(options.inputs, options.output, **arguments)
