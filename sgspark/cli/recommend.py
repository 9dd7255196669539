"""`sgspark recommend`."""

import argparse
from typing import Any

import sgspark
from sgspark.cli.options import (
    add_json,
    add_model_command,
    add_quiet,
    add_ranking,
    add_setting_flags,
    filter_of,
    given_flags,
    print_json,
)
from sgspark.cli.queries import listing, records
from sgspark.errors import InputError
from sgspark.model import DECAY
from sgspark.progress import Progress

TABLE_SETTINGS = (
    *("user", "time", "item", "order_by", "time_format", "max_per_user"),
    *("format", "encoding", "skip_undecodable", "skip_malformed", "master", "work_dir"),
)


def add_commands(commands: Any) -> None:
    summary = "list the next items for one history, or write them for every user in a table of events"
    parser = add_model_command(commands, "recommend", _recommend, summary)
    parser.add_argument("inputs", nargs="+", metavar="ITEM", help="a history, oldest first; with -o, files of events")
    add_ranking(parser)
    parser.add_argument(
        "--decay",
        type=float,
        default=DECAY,
        metavar="X",
        help="weight of an item beside the one after it; 1 weighs all alike (default: %(default)s)",
    )
    parser.add_argument("--repeats", action="store_true", help="also recommend items that are in the history")
    add_json(parser)
    table = parser.add_argument_group("for every user", "The columns default to the model's own.")
    table.add_argument("-o", "--output", metavar="TABLE", help="folder of Parquet files to write")
    table.add_argument("--overwrite", action="store_true", help="replace an earlier result at TABLE")
    add_setting_flags(table, TABLE_SETTINGS)
    add_quiet(parser)


def _recommend(options: argparse.Namespace) -> None:
    choices = {"decay": options.decay, "repeats": options.repeats, **filter_of(options)}
    settings = given_flags(options, TABLE_SETTINGS)
    if options.output:
        arguments = {"config": settings, "overwrite": options.overwrite, "quiet": options.quiet}
        return sgspark.recommend(options.model, options.inputs, options.output, options.k, **choices, **arguments)
    if settings:
        raise InputError("these options read a table of events, whose result needs a folder: give -o")
    model = sgspark.load(options.model)
    found = model.recommend(options.inputs, options.k, **choices)
    if options.json:
        items = records(model, found, names=("item", "score"))
        return print_json({"items": items, "unknown": found.unknown, "fallback": found.fallback})
    if found.unknown:
        outcome = ", so these are the most popular items" if found.fallback else ""
        Progress(options.quiet).say(f"The model lacks {found.unknown} of the {len(options.inputs)} ids{outcome}")
    print(listing(model, found))
