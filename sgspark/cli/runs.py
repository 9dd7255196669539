"""`sgspark train` and `sgspark prepare`."""

import argparse
from typing import Any

from sgspark.config import SETTINGS, Setting, gather_settings
from sgspark.errors import InputError

COMMANDS = {
    "train": ("MODEL", "turn a corpus into a model", "files, folders or globs, a table, or a prepared folder"),
    "prepare": ("PREPARED", "run only the Spark jobs, and keep their shards", "files, folders or globs, or a table"),
}


def add_commands(commands: Any) -> None:
    others = "".join(f"\n  {s.name}={'|'.join(s.choices) or 'VALUE'}\n      {_help(s)}" for s in SETTINGS if not s.flag)
    for name, (output, summary, inputs) in COMMANDS.items():
        parser = commands.add_parser(
            name,
            help=summary,
            usage=f"sgspark {name} INPUT... -o {output} [options]",
            epilog=f"settings for --set and --config only:{others}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        parser.set_defaults(command=_run, name=name)
        parser.add_argument("inputs", nargs="+", metavar="INPUT", help=inputs)
        parser.add_argument("-o", "--output", required=True, metavar=output, help="the folder to make")
        parser.add_argument("--overwrite", action="store_true", help="replace an earlier result in that folder")
        if name == "train":
            parser.add_argument("--dry-run", action="store_true", help="count the corpus, print the plan and stop")
        parser.add_argument("-q", "--quiet", action="store_true", help="show no progress")
        parser.add_argument("--config", metavar="FILE.toml", help="read settings from a file; flags win over it")
        parser.add_argument("--set", action="append", default=[], metavar="SECTION.KEY=VALUE", help="give any setting")
        for setting in (setting for setting in SETTINGS if setting.flag):
            value = "|".join(setting.choices) or {int: "N", float: "X"}.get(setting.kind, setting.key.upper())
            switch = argparse.BooleanOptionalAction if setting.default else "store_true"
            takes: Any = {"action": switch, "default": None} if setting.kind is bool else {"metavar": value}
            parser.add_argument(f"--{setting.flag}", dest=setting.name, help=_help(setting), **takes)


def _help(setting: Setting) -> str:
    is_switch = setting.flag and setting.default is False
    form = f". Give {setting.allowed}" if setting.form else ""
    default = "" if setting.default is None or is_switch else f" (default {str(setting.default).lower()})"
    return (setting.help + form + default).replace("%", "%%")


def _run(options: argparse.Namespace) -> None:
    given = {s.name: value for s in SETTINGS if (value := getattr(options, s.name, None)) is not None}
    for item in options.set:
        if "=" not in item:
            raise InputError(f"--set takes SECTION.KEY=VALUE, not {item!r}")
    assigned = {name.strip(): value.strip() for name, _, value in (item.partition("=") for item in options.set)}
    settings = gather_settings(options.config, assigned, given)

    from sgspark.progress import Progress
    from sgspark.spark import pipeline
    from sgspark.storage import Location

    output, progress = Location.of(options.output), Progress(options.quiet)
    request = pipeline.Request(options.inputs, output, settings, options.overwrite, progress)
    if options.name == "prepare":
        pipeline.prepare(request)
    elif options.dry_run:
        print(pipeline.TrainRun(request).dry_run())
    else:
        pipeline.TrainRun(request).train()
