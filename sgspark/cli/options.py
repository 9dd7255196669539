"""Arguments and output that several commands share."""

import argparse
import json
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from sgspark.errors import CONTROL_CHARACTERS, escaped

if TYPE_CHECKING:
    from sgspark.model.embeddings import Filter


def add_model_command(
    commands: Any, name: str, command: Callable[[argparse.Namespace], None], summary: str
) -> argparse.ArgumentParser:
    parser = commands.add_parser(name, help=summary, description=summary)
    parser.set_defaults(command=command)
    parser.add_argument("model", metavar="MODEL", help="a model's folder, a store, or STORE@ID")
    return parser


def add_optional_words(parser: argparse.ArgumentParser, help: str) -> None:
    # With nargs="*", argparse would refuse words that come after an option.
    parser.add_argument("words", nargs="+", default=[], metavar="WORD", help=help).required = False


def add_output(parser: argparse.ArgumentParser, metavar: str, help: str) -> None:
    parser.add_argument("-o", "--output", required=True, metavar=metavar, help=help)
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier result there")


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_ranking(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-k", type=int, default=10, help="how many words to list (default 10)")
    parser.add_argument("--candidates", metavar="FILE", help="list only these words: one on each line, or Parquet")
    parser.add_argument("--min-count", type=int, metavar="N", help="list only words seen at least this often")


def filter_of(options: argparse.Namespace) -> "Filter":
    from sgspark.model.word_lists import read_words

    candidates = None if options.candidates is None else read_words(options.candidates)
    return {"candidates": candidates, "min_count": options.min_count}


def print_table(rows: Sequence[Sequence[str]]) -> None:
    rows = [list(map(escaped, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows))


def print_json(document: Any) -> None:
    text = json.dumps(document, ensure_ascii=False, indent=2)  # which escapes only ASCII's control characters
    print(CONTROL_CHARACTERS.sub(lambda found: "\n" if found[0] == "\n" else json.dumps(found[0])[1:-1], text))
