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
from sgspark.option_names import option
from sgspark.readers.columns import Column, ColumnRoles, CorpusKind, choose, corpus_kind, match_columns, normalized_name
from sgspark.readers.csv_layout import DOUBLE_COLON, Layout, find_layout, is_blank, parse
from sgspark.readers.filetypes import format_of
from sgspark.readers.lines import BLOCK_BYTES, UNDECODABLE, Split, block_sized_batches, read_blocks, record_too_long
from sgspark.text.accounts import Accounts
from sgspark.text.list_text import holds_lists

SAMPLE_LINES = 10_000
COMMENT_MARKS = ("#", "%")
ROW_OVERHEAD_BYTES = 32  # added to the length of a row's first value, to stand for the rest
MIN_WORDS_SHARE = 1 / 3  # a column is text if more of its values than this are not numbers, dates or the like
_SHORT_ROW_REMEDY = "write every field, even an empty one, and put quotes around values that hold a line break"
_QUOTE_REMEDY = f"repair it, give {option('input.quotes', 'backslash')} or {option('input.quotes', 'none')}"
_NOT_TEXT = re.compile(r"[\W\d_]*([eT][\W\d]+Z?)?( UTC)?|true|false|nan|null|none|#?n/?a|\\n", re.IGNORECASE)
# How databases, pandas, R and Excel write a missing value. As a user, it would join the events of strangers.
_EXCEL_ERRORS = ["#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!"]
_MISSING = ["\\N", "NULL", "null", "NaN", "nan", *_EXCEL_ERRORS]
# These mean a missing value too, except in a column of items that have names.
_MISSING_OR_NAME = ["NA", "N/A", "n/a", "None", "<NA>", "undefined", "inf", "Infinity"]


def columns(file: Location, config: InputConfig, names: list[str]) -> list[Column]:
    with _open(file, config, names) as (layout, _):
        if not layout or not (layout.sample or layout.unparsed_rows or layout.ends_in_quotes):
            return []
    found = _columns(layout)
    if config.header and not names:
        name = choose(found, {"corpus": None}, file)["corpus"].name
        if not _looks_like_name(name, layout.header) or _header_is_a_basket(layout):
            raise InputError(
                f"{file} starts with {name!r:.60}, which may be data or a title and not a column's name: "
                f"give the name to {option('column')}, or if there is none, {option('input.header', False)}"
            )
    return found


def _looks_like_name(name: str, header: list[str]) -> bool:
    if name.isdigit() or normalized_name(name) == "text":  # pandas numbers columns that have no names
        return True
    one_word, up_to_three_words = r"[\w.-]*\w", r"(\S+ ){0,2}\S*[^\s.!?。]"
    is_short = re.fullmatch(one_word if len(header) == 1 else up_to_three_words, name)
    return bool(is_short) and not any(cell.strip().isdigit() for cell in header)


def _header_is_a_basket(layout: Layout) -> bool:
    """Whether the header's only cell is also an item of later rows, as in a file with a basket on each line."""
    baskets = [list(map(str.strip, row[0].split(","))) for row in layout.sample if "," in row[0]]
    name = layout.header[0].strip()
    return len(layout.header) == 1 and normalized_name(name) != "text" and any(name in basket for basket in baskets)


def _columns(layout: Layout) -> list[Column]:
    full_rows = [row for row in layout.sample if len(row) >= len(layout.header)]

    columns = []
    for place, name in enumerate(map(str.strip, layout.header)):
        if name and _is_text([row[place] for row in full_rows]):
            columns.append(Column(name, type="text", kind="text"))
        else:
            columns.append(Column(name, type="no words", kind="field"))
    return columns


def _is_text(sample: list[str]) -> bool:
    values = [value[:100] for value in map(str.strip, sample) if value]
    with_words = sum(not _NOT_TEXT.fullmatch(value) for value in values)
    return not sample or with_words > MIN_WORDS_SHARE * len(values) or holds_lists(sample)


def read(split: Split, config: InputConfig, roles: ColumnRoles, accounts: Accounts) -> Iterator[pa.Table]:
    with _open(split.file, config, [column.name for column in roles.values()]) as (layout, lines):
        if not layout:
            return
        if corpus_kind(roles) is CorpusKind.EDGES and not config.header:
            lines = _without_comments(lines, accounts)
        header = _columns(layout)
        places = {role: header.index(column) for role, column in match_columns(header, roles, split.file).items()}
        min_width = max(layout.min_width, max(places.values()) + 1)
        rows = _read_rows(split.file, layout, lines, min_width, config, accounts)
        fields = list(places.values())
        pick = operator.itemgetter(*fields, fields[0])  # given one index, it would not return a tuple
        for batch in block_sized_batches(map(pick, rows), lambda values: len(values[0]) + ROW_OVERHEAD_BYTES):
            yield _to_table(batch, places, layout)


def _to_table(rows: list[tuple[str, ...]], places: dict[str, int], layout: Layout) -> pa.Table:
    """`rows` hold a value for each role, and `places` says where each role's column is in the file."""
    arrays = {}
    for index, (role, place) in enumerate(places.items()):
        values = pc.utf8_trim_whitespace(pa.array([row[index] for row in rows], pa.string()))
        if layout.separator == "::":  # restore any that stood inside quotes
            values = pc.replace_substring(values, DOUBLE_COLON, "::")
        if role != "corpus":
            sample = [row[place] for row in layout.sample if place < len(row)]
            values = clean_values(values, role, sample)
        arrays[role] = values
    return pa.table(arrays)


def is_comment(line: str) -> bool:
    """In an edge list with no header."""
    return line.lstrip().startswith(COMMENT_MARKS)


def _without_comments(lines: Iterator[str], accounts: Accounts) -> Iterator[str]:
    """A comment leaves a blank line, so that errors give the right line numbers."""
    for line in lines:
        if is_comment(line):
            accounts.skip("comment")
            line = "\n"
        yield line


def clean_values(values: pa.Array, role: str, sample: list[str]) -> pa.Array:
    """Blank out missing values, and drop ids' `.0`. The file's `sample` decides, so that all blocks agree."""
    present = [value for value in map(str.strip, sample) if value and value not in _MISSING + _MISSING_OR_NAME]
    are_floats = bool(present) and all(re.fullmatch(r"-?\d+\.0", value) for value in present)
    if are_floats:  # pandas writes integers so if any is missing
        values = pc.replace_substring_regex(values, r"^(-?\d+)\.0$", r"\1")
    are_names = role in ("item", "source", "target") and not are_floats and not all(map(str.isdigit, present))
    missing = _MISSING if are_names else _MISSING + _MISSING_OR_NAME
    return pc.if_else(pc.is_in(values, pa.array(missing)), "", values)


def _read_rows(
    file: Location, layout: Layout, lines: Iterator[str], min_width: int, config: InputConfig, accounts: Accounts
) -> Iterator[list[str]]:
    """The rows below the header. One with under `min_width` fields, or more than the header has, is malformed."""
    reader = parse(lines, layout.separator, layout.quotes)
    max_width, skip_undecodable = layout.width, config.skip_undecodable
    rows_to_skip = layout.title_rows + (1 if config.header else 0)
    lines_done = 0

    def malformed(problem: str) -> None:
        if not config.skip_malformed:
            raise InputError(
                f"{file}, line {lines_done + 1:,}: {problem}, or drop such rows with {option('skip_malformed', True)}"
            )
        accounts.skip("malformed", reader.line_num - lines_done)  # a stray quote swallows the lines after it

    accounts.skip("above_header", layout.title_rows)
    while True:  # the reader can go on after an error
        try:
            for row in reader:
                if not (row and row[0].strip()) and is_blank(row):  # the first test is only a shortcut
                    pass
                elif rows_to_skip:
                    rows_to_skip -= 1
                elif skip_undecodable and UNDECODABLE in "".join(row):
                    accounts.skip("undecodable")
                elif min_width <= len(row) <= max_width:
                    yield row
                else:
                    malformed(_describe_wrong_width(row, min_width, layout))
                lines_done = reader.line_num
            return
        except csv.Error as error:
            if "field limit" in str(error):
                raise record_too_long(f"{file}, where a quote in line {lines_done + 1:,} may never close,") from None
            malformed(f"a quote is out of place ({error}); {_QUOTE_REMEDY}")
            lines_done = reader.line_num


def _describe_wrong_width(row: list[str], min_width: int, layout: Layout) -> str:
    fields = "1 field" if len(row) == 1 else f"{len(row)} fields"
    if len(row) < min_width:
        return f"the row has {fields}, not {min_width}; {_SHORT_ROW_REMEDY}"
    return f"the row has {fields}, not {len(layout.header)}; put quotes around values that hold {layout.separator!r}"


@contextlib.contextmanager
def _open(file: Location, config: InputConfig, names: Sequence[str]) -> Iterator[tuple[Layout | None, Iterator[str]]]:
    """The file's layout, or None if it has no rows, and all its lines."""
    blocks: Any = read_blocks(Split(file), config.encoding, config.skip_undecodable)
    with contextlib.closing(blocks):
        lines_by_block = ((block + b"\n").splitlines(keepends=True) for block in blocks)
        lines = map(bytes.decode, itertools.chain.from_iterable(lines_by_block))
        head, is_whole_file = _read_head(lines)
        if head and (hint := re.fullmatch(r'"?sep=(.)"?\s*', head[0])):  # Excel's way to name the separator
            head[0] = "\n"
            config = dataclasses.replace(config, separator=config.separator or hint[1])
        likely_separator = "\t" if format_of(file, config) == "tsv" else ","
        layout = find_layout(head, is_whole_file, config, likely_separator, names)
        if not layout and re.search(r"\w", "".join(head)):
            raise InputError(f"{file} starts with no row that parses: repair it, or {option('input.quotes', 'none')}")
        yield layout, itertools.chain(head, lines)


def _read_head(lines: Iterator[str]) -> tuple[list[str], bool]:
    """The first lines, and whether they are surely the whole file."""
    head, size = [], 0
    for line in lines:
        head.append(line)
        size += len(line)
        if len(head) > SAMPLE_LINES or (size > BLOCK_BYTES and len(head) > 3):
            break
    return head, len(head) <= SAMPLE_LINES and size <= BLOCK_BYTES
