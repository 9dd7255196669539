"""Arguments and output that several commands share."""

import argparse
import json
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from sgspark.config.settings import Setting, find_setting
from sgspark.errors import CONTROL_CHARACTERS, escaped

if TYPE_CHECKING:
    from sgspark.model.embeddings import Filter


Command = Callable[[argparse.Namespace], None]


def add_command(commands: Any, name: str, command: Command, summary: str) -> argparse.ArgumentParser:
    parser = commands.add_parser(name, help=summary, description=summary)
    parser.set_defaults(command=command)
    return parser


def add_model_command(commands: Any, name: str, command: Command, summary: str) -> argparse.ArgumentParser:
    parser = add_command(commands, name, command, summary)
    parser.add_argument(
        "model", metavar="MODEL", help="a model's folder, a store for its current version, or STORE@ID for another"
    )
    return parser


def add_optional_words(parser: argparse.ArgumentParser, help: str) -> None:
    # With nargs="*", argparse would refuse words that come after an option.
    words = parser.add_argument("words", nargs="+", default=[], metavar="WORD", help=help)
    words.required = False


def add_output(parser: argparse.ArgumentParser, metavar: str, help: str) -> None:
    parser.add_argument("-o", "--output", required=True, metavar=metavar, help=help)
    parser.add_argument("--overwrite", action="store_true", help=f"replace an earlier result at {metavar}")


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def add_quiet(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-q", "--quiet", action="store_true", help="show no progress")


def add_ranking(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-k", type=int, default=10, help="number of answers to list (default: %(default)s)")
    parser.add_argument(
        "--candidates", metavar="FILE", help="list only words from this file: one on each line, or Parquet"
    )
    parser.add_argument("--min-count", type=int, metavar="N", help="list only words seen at least N times")


def add_score(parser: Any, default: str | None) -> None:
    parser.add_argument(
        "--score",
        default=default,
        type=str.lower,
        metavar="cosine|predict",
        help=f"rank by likeness, or by how likely the model finds them together (default: {default or 'predict'})",
    )


def add_setting_flags(parser: Any, keywords: Sequence[str]) -> None:
    """Some of `train`'s flags. `given_flags` reads them back."""
    for setting in map(find_setting, keywords):
        flag, help = f"--{setting.flag or setting.key}", help_text(setting.help)
        if setting.value_type is bool:
            parser.add_argument(flag, dest=setting.keyword, action=argparse.BooleanOptionalAction, help=help)
        else:
            parser.add_argument(flag, dest=setting.keyword, metavar=metavar_of(setting), help=help)


def given_flags(options: argparse.Namespace, keywords: Sequence[str]) -> dict[str, Any]:
    return {keyword: value for keyword in keywords if (value := getattr(options, keyword)) is not None}


def metavar_of(setting: Setting) -> str:
    """What stands for the setting's value in `--help`."""
    if setting.choices:
        return "|".join(setting.choices)
    if setting.key in ("user", "time", "item", "order_by"):
        return "COLUMN"
    if setting.key in ("attributes", "subwords"):
        return {"attributes": "TABLE", "subwords": "MIN-MAX"}[setting.key]
    return {int: "N", float: "X", bool: "true|false"}.get(setting.value_type, setting.key.upper())


def help_text(text: str) -> str:
    """argparse takes an argument's help as a %-format."""
    return text.replace("%", "%%")


def filter_of(options: argparse.Namespace) -> "Filter":
    from sgspark.model.word_lists import read_words

    candidates = None if options.candidates is None else read_words(options.candidates)
    return {"candidates": candidates, "min_count": options.min_count}


def print_table(rows: Sequence[Sequence[str]]) -> None:
    rows = [list(map(escaped, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def print_json(document: Any) -> None:
    text = json.dumps(document, ensure_ascii=False, indent=2)
    for line in text.split("\n"):  # json has escaped ASCII's control characters, but not Unicode's
        print(CONTROL_CHARACTERS.sub(lambda found: json.dumps(found[0]).strip('"'), line))
