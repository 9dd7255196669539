"""CSV and TSV files. No type is inferred, so `007` is not 7."""

import contextlib
import csv
import dataclasses
import itertools
import operator
import re
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from sgspark.config import InputConfig
from sgspark.errors import InputError
from sgspark.io.location import Location
from sgspark.readers.columns import Column, ColumnRoles, choose, find_again, plain
from sgspark.readers.csv_layout import DOUBLE_COLON, Layout, find_layout, is_blank, parse
from sgspark.readers.filetypes import format_of
from sgspark.readers.lines import BLOCK_BYTES, UNDECODABLE, Split, read_blocks, record_too_long
from sgspark.text.ledger import Ledger
from sgspark.text.list_text import holds_lists

SAMPLE_LINES = 10_000
_SHORT_ROW_REMEDY = "write every field, even an empty one, and put quotes around values that hold a line break"
_NOT_TEXT = re.compile(r"[\W\d_]*([eT][\W\d]+Z?)?( UTC)?|true|false|nan|null|none|#?n/?a|\\n", re.IGNORECASE)
# How databases, pandas, R and Excel write a missing value. As a user, it would join the events of strangers.
_EXCEL_ERRORS = ["#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!"]
_MISSING = ["\\N", "NULL", "null", "NaN", "nan", *_EXCEL_ERRORS]
_MISSING_OR_NAME = ["NA", "N/A", "n/a", "None", "<NA>", "undefined", "inf", "Infinity"]


def columns(file: Location, config: InputConfig, names: list[str]) -> list[Column]:
    with _open(file, config, names) as (layout, _):
        if not layout or not (layout.sample or layout.faults or layout.ends_in_quotes):
            return []
    found = _columns(layout)
    if config.header and not names:
        name = choose(found, {"corpus": None}, file)["corpus"].name
        if not _is_name(name, layout.header) or _is_first_basket(layout):
            raise InputError(
                f"{file} starts with {name!r:.60}, which may be data or a title and not a column's name: "
                "give the name to --column, or if there is none, --set input.header=false"
            )
    return found


def _is_name(name: str, header: list[str]) -> bool:
    if name.isdigit() or plain(name) == "text":  # pandas numbers columns that have no names
        return True
    is_short = re.fullmatch(r"[\w.-]*\w" if len(header) == 1 else r"(\S+ ){0,2}\S*[^\s.!?。]", name)
    return bool(is_short) and not any(cell.strip().isdigit() for cell in header)


def _is_first_basket(layout: Layout) -> bool:
    """Whether a lone name is an item of later rows too, as in a file with a basket on each line."""
    baskets = [list(map(str.strip, row[0].split(","))) for row in layout.sample if "," in row[0]]
    name = layout.header[0].strip()
    return len(layout.header) == 1 and plain(name) != "text" and any(name in basket for basket in baskets)


def _columns(layout: Layout) -> list[Column]:
    whole = [row for row in layout.sample if len(row) >= len(layout.header)]

    def is_text(i: int) -> bool:
        values = [value for row in whole if (value := row[i].strip()[:100])]
        has_words = 3 * sum(not _NOT_TEXT.fullmatch(value) for value in values) > len(values)
        return not whole or has_words or holds_lists([row[i] for row in whole])

    return [
        Column(name.strip(), *(("text", "text") if name.strip() and is_text(i) else ("no words", "field")))
        for i, name in enumerate(layout.header)
    ]


def read(split: Split, config: InputConfig, wanted: ColumnRoles, ledger: Ledger) -> Iterator[pa.Table]:
    with _open(split.file, config, [column.name for column in wanted.values()]) as (layout, lines):
        if not layout:
            return
        header = _columns(layout)
        places = [header.index(column) for column in find_again(header, wanted, split.file).values()]
        pick = operator.itemgetter(*places, places[0])  # always a tuple

        def table(rows: list[Any]) -> pa.Table:
            arrays = {}
            for i, (role, place) in enumerate(zip(wanted, places, strict=True)):
                arrays[role] = pc.utf8_trim_whitespace(pa.array([row[i] for row in rows], pa.string()))
                if layout.separator == "::":  # inside quotes
                    arrays[role] = pc.replace_substring(arrays[role], DOUBLE_COLON, "::")
                if role != "corpus":
                    arrays[role] = _event_values(
                        arrays[role], role, [row[place] for row in layout.sample if row[place:]]
                    )
            return pa.table(arrays)

        held, size = [], 0
        for row in _rows(split.file, layout, lines, max(layout.least_width, max(places) + 1), config, ledger):
            held.append(values := pick(row))
            if (size := size + len(values[0]) + 32) > BLOCK_BYTES // 2:
                yield table(held)
                held, size = [], 0
        if held:
            yield table(held)


def _event_values(values: pa.Array, role: str, sample: list[str]) -> pa.Array:
    """With missing values empty. The `sample` decides for the whole file, so an id is the same in every block."""
    present = [value for value in map(str.strip, sample) if value and value not in _MISSING + _MISSING_OR_NAME]
    are_floats = bool(present) and all(re.fullmatch(r"-?\d+\.0", value) for value in present)
    if are_floats:  # as pandas writes integers with a gap among them
        values = pc.replace_substring_regex(values, r"^(-?\d+)\.0$", r"\1")
    are_names = role == "item" and not are_floats and not all(map(str.isdigit, present))
    return pc.if_else(pc.is_in(values, pa.array(_MISSING + _MISSING_OR_NAME * (not are_names))), "", values)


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
                    fields = "1 field" if len(row) == 1 else f"{len(row)} fields"
                    if len(row) < least:
                        malformed(f"the row has {fields}, not {least}", _SHORT_ROW_REMEDY)
                    else:
                        remedy = f"put quotes around values that hold {layout.separator!r}"
                        malformed(f"the row has {fields}, not {len(layout.header)}", remedy)
                done = reader.line_num
            return
        except csv.Error as error:
            if "field limit" in str(error):
                raise record_too_long(f"{file}, where a quote in line {done + 1:,} may never close,") from None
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
            if len(first) > SAMPLE_LINES or (size > BLOCK_BYTES and len(first) > 3):
                break
        if first and (hint := re.fullmatch(r'"?sep=(.)"?\s*', first[0])):  # Excel's own line
            first[0], config = "\n", dataclasses.replace(config, separator=config.separator or hint[1])
        is_all = len(first) <= SAMPLE_LINES and size <= BLOCK_BYTES
        layout = find_layout(first, is_all, config, "\t" if format_of(file, config) == "tsv" else ",", names)
        if not layout and re.search(r"\w", "".join(first)):
            raise InputError(f"{file} starts with no row that parses: repair it, or --set input.quotes=none")
        yield layout, itertools.chain(first, lines)
