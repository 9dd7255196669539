"""CSV and TSV files. Every value stays text, so `007` is not 7 and `NA` is a word."""

import contextlib
import csv
import itertools
import operator
import re
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from sgspark.config import InputConfig
from sgspark.data.filetypes import format_of
from sgspark.data.formats.columns import Column, Wanted, choose, find_again, plain
from sgspark.data.formats.csv_layout import SAMPLE_ROWS, Layout, find_layout, is_blank, parse
from sgspark.data.ledger import Ledger
from sgspark.data.text import BLOCK_BYTES, UNDECODABLE, Split, read_blocks, record_too_long
from sgspark.errors import InputError
from sgspark.storage import Location

_NOT_TEXT = re.compile(r"[\W\d_]*([eT][\W\d]+Z?)?( UTC)?|true|false|nan|null|n/?a", re.IGNORECASE)


def columns(file: Location, config: InputConfig, names: list[str]) -> list[Column]:
    with _open(file, config, names) as (layout, _):
        if not layout:
            return []
        found = _columns(layout)
    if config.header and not names and layout.sample:
        name = choose(found, {"corpus": None}, file)["corpus"].name
        has_number = any(cell.strip().isdigit() for cell in layout.header)
        if (
            not name.isdigit()
            and plain(name) != "text"
            and (len(name.split()) > 2 or name[-1:] in ".!?。" or has_number)
        ):
            raise InputError(
                f"{file} starts with {name!r:.60}, which looks like data and not like a column's name: "
                "give --set input.header=false, or if it is a name, give it to --column"
            )
    return found if layout.sample else []


def _columns(layout: Layout) -> list[Column]:
    whole = [row for row in layout.sample if len(row) >= len(layout.header)]

    def is_text(i: int) -> bool:
        return any(not _NOT_TEXT.fullmatch(row[i].strip()[:100]) for row in whole)

    return [
        Column(name.strip(), *(("text", "text") if name.strip() and is_text(i) else ("no words", "field")))
        for i, name in enumerate(layout.header)
    ]


def read(split: Split, config: InputConfig, wanted: Wanted, ledger: Ledger) -> Iterator[pa.Table]:
    with _open(split.file, config, [column.name for column in wanted.values()]) as (layout, lines):
        if not layout:
            return
        header = _columns(layout)
        places = [header.index(column) for column in find_again(header, wanted, split.file).values()]
        pick = operator.itemgetter(*places, places[0])  # always a tuple
        held, size = [], 0
        for row in _rows(split.file, layout, lines, max(places) + 1, config, ledger):
            held.append(values := pick(row))
            if (size := size + len(values[0]) + 32) > BLOCK_BYTES // 2:
                yield _table(held, wanted)
                held, size = [], 0
        if held:
            yield _table(held, wanted)


def _table(rows: list[Any], wanted: Wanted) -> pa.Table:
    arrays = (pa.array([row[i] for row in rows], pa.string()) for i in range(len(wanted)))
    return pa.table([pc.utf8_trim_whitespace(array) for array in arrays], list(wanted))


def _rows(
    file: Location, layout: Layout, lines: Iterator[str], least: int, config: InputConfig, ledger: Ledger
) -> Iterator[list[str]]:
    """The rows below the header that have at least `least` fields, and no more than it has."""
    reader, most, lenient = parse(lines, layout.separator, layout.quotes), layout.width, config.skip_undecodable
    above, done = layout.titles + config.header, 0  # `done` counts lines

    def malformed(cause: str, remedy: str) -> None:
        if not config.skip_malformed:
            raise InputError(f"{file}, line {done + 1:,}: {cause}; {remedy}, or drop such rows with --skip-malformed")
        ledger.skip("malformed", reader.line_num - done)  # a stray quote takes the lines after it along

    ledger.skip("above_header", layout.titles)
    while True:
        try:
            for row in reader:
                if not (row and row[0].strip()) and is_blank(row):
                    pass
                elif above:
                    above -= 1
                elif lenient and UNDECODABLE in "".join(row):
                    ledger.skip("undecodable")
                elif least <= len(row) <= most:
                    yield row
                else:
                    cause = f"the row has {len(row)} field{'s' * (len(row) > 1)}, not {len(layout.header)}"
                    malformed(cause, f"put quotes around values that hold {layout.separator!r} or a line break")
                done = reader.line_num
            return
        except csv.Error as error:
            if "field limit" in str(error):
                raise record_too_long(f"{file}, from line {done + 1:,},") from None
            malformed(f"a quote is out of place ({error})", "repair it, --set input.quotes=backslash or =none")
            done = reader.line_num


@contextlib.contextmanager
def _open(file: Location, config: InputConfig, names: Sequence[str]) -> Iterator[tuple[Layout | None, Iterator[str]]]:
    blocks: Any = read_blocks(Split(file), config.encoding, config.skip_undecodable)
    with contextlib.closing(blocks):
        lines = map(bytes.decode, itertools.chain.from_iterable((block + b"\n").splitlines(True) for block in blocks))
        first, size = [], 0
        for line in lines:
            first.append(line)
            size += len(line)
            if len(first) > 20 * SAMPLE_ROWS or (size > BLOCK_BYTES and len(first) > 3):
                break
        layout = find_layout(first, config, "\t" if format_of(file, config) == "tsv" else ",", names)
        yield layout, itertools.chain(first, lines)
