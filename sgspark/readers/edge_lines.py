"""Edge lists in plain text, as SNAP, KONECT and NetworkX write them: white space between fields, and comments."""

import contextlib
import re
import statistics
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sgspark.config import InputConfig
from sgspark.errors import InputError
from sgspark.io.location import Location
from sgspark.option_names import option
from sgspark.readers.columns import Column, ColumnRoles, match_columns, normalized_name
from sgspark.readers.delimited import COMMENT_MARKS, clean_values, is_comment
from sgspark.readers.lines import Split, decodable_lines, read_blocks, to_lines
from sgspark.text.accounts import Accounts

SAMPLE_LINES = 2000
_TRAILER = r"[ \t]+(#([ \t].*)?|\{.*\})[ \t]*$"  # a comment, or NetworkX's dictionary of attributes
_NUMBERS = re.compile(r"[\d\s.eE+-]*")


class _Layout(NamedTuple):
    names: list[str]
    has_header: bool  # whether the first line that is no comment holds the names
    is_tabbed: bool  # whether only tabs separate the fields, so that a node's name may hold spaces
    sample: list[list[str]]  # rows below any header


def columns(file: Location, config: InputConfig, names: list[str]) -> list[Column]:
    layout = _find_layout(file, config, names)
    return _columns(layout) if layout else []


def _columns(layout: _Layout) -> list[Column]:
    return [Column(name, type="text", kind="field") for name in layout.names]


def read(split: Split, config: InputConfig, roles: ColumnRoles, accounts: Accounts) -> Iterator[pa.Table]:
    if not (layout := _find_layout(split.file, config, [column.name for column in roles.values()])):
        return
    found = match_columns(_columns(layout), roles, split.file)
    places = {role: layout.names.index(column.name) for role, column in found.items()}
    samples = {role: [row[place] for row in layout.sample if place < len(row)] for role, place in places.items()}
    header_is_next = layout.has_header and not split.start
    for block in read_blocks(split, config.encoding, config.skip_undecodable):
        lines = _data_lines(to_lines([decodable_lines(block, accounts)]), accounts)
        if header_is_next and len(lines):
            lines, header_is_next = lines[1:], False
        rows = _fields(lines, layout.is_tabbed)
        fits = pc.equal(pc.list_value_length(rows), len(layout.names))
        if fits.false_count and not config.skip_malformed:
            raise InputError(
                f"{split.file} has the line {lines.filter(pc.invert(fits))[0].as_py()!r:.80}, where the others have "
                f"{len(layout.names)} fields: repair it, or drop such rows with {option('skip_malformed', True)}"
            )
        accounts.skip("malformed", fits.false_count)
        values, width = rows.filter(fits).flatten(), len(layout.names)
        starts = np.arange(0, len(values), width)
        fields = {role: pc.utf8_trim_whitespace(values.take(starts + place)) for role, place in places.items()}
        yield pa.table({role: clean_values(fields[role], role, samples[role]) for role in roles})


def _data_lines(lines: pa.Array, accounts: Accounts) -> pa.Array:
    """Those that are neither blank nor comments, without any trailer."""
    firsts = pc.utf8_slice_codeunits(pc.utf8_ltrim_whitespace(lines), 0, 1)
    are_comments = pc.is_in(firsts, pa.array(COMMENT_MARKS))
    accounts.skip("comment", are_comments.true_count)
    return pc.replace_substring_regex(lines.filter(pc.and_not(pc.not_equal(firsts, ""), are_comments)), _TRAILER, "")


def _fields(lines: pa.Array, is_tabbed: bool) -> pa.Array:
    return pc.split_pattern(lines, "\t") if is_tabbed else pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines))


def _find_layout(file: Location, config: InputConfig, names: Sequence[str]) -> _Layout | None:
    """None if the file has no edges. Columns go by number, unless the first line or a comment has all the `names`."""
    head = _read_head(file, config)
    sample = _data_lines(pa.array(head, pa.string()), Accounts())
    if not (texts := sample.to_pylist()):
        return None
    is_tabbed = all("\t" in text.strip(" ") for text in texts) and not all(map(_NUMBERS.fullmatch, texts))
    rows = _fields(sample, is_tabbed).to_pylist()
    width = statistics.mode(map(len, rows))
    if width < 2 or all(re.search("[,;|]$", row[0]) or row[1:2] in ([","], [";"], ["|"]) for row in rows):
        raise InputError(
            f"{file} is plain text by its name, but white space does not separate two nodes in {texts[0]!r:.60}: "
            f"give its {option('format')}, such as csv"
        )
    if any(re.search(r'(^|\s)"', text) for text in texts):
        raise InputError(
            f"{file} has fields in quotes: give {option('format', 'csv')}, "
            f"and if spaces separate them, {option('input.separator', ' ')}"
        )
    if config.header and not all(map(str.isdecimal, names)):
        comments = [line.lstrip(" \t" + "".join(COMMENT_MARKS)) for line in head if is_comment(line)]
        for header in [rows[0], *_fields(pa.array(comments, pa.string()), is_tabbed).to_pylist()]:
            if len(header) == width and set(map(normalized_name, names)) <= set(map(normalized_name, header)):
                has_header = header is rows[0]
                return _Layout(header, has_header, is_tabbed, sample=rows[1:] if has_header else rows)
    return _Layout([str(place + 1) for place in range(width)], has_header=False, is_tabbed=is_tabbed, sample=rows)


def _read_head(file: Location, config: InputConfig) -> list[str]:
    """The first lines, down to `SAMPLE_LINES` below the opening comments."""
    head: list[str] = []
    blocks: Any = read_blocks(Split(file), config.encoding, config.skip_undecodable)
    with contextlib.closing(blocks):
        data_lines = 0
        for block in blocks:
            for line in map(bytes.decode, decodable_lines(block, Accounts()).splitlines()):
                head.append(line)
                data_lines += bool(line.strip()) and not is_comment(line)
                if data_lines == SAMPLE_LINES:
                    return head
    return head
