"""Files of rated word pairs and of analogy questions, as they are published or as a spreadsheet saves them."""

import csv
import re
from collections.abc import Callable
from typing import NamedTuple

from sgspark.errors import InputError
from sgspark.io.location import PathLike
from sgspark.model.word_lists import read_lines

NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d{1,2})?")
RATING_HEADER = re.compile(r"simlex|human|score|rating|similarity|mean|^sim$", re.IGNORECASE)
BAD_RATING = re.compile(r"[-+]?(nan|inf|infinity)|n/?a|null|none|#.+|\W+|(.*\s)?[-+]?\d\S*", re.IGNORECASE)
SECTION_HEADING = re.compile(r'"?:(\s.+|\S+)')
Lines = list[tuple[int, str]]
Fields = list[str]


class Table(NamedTuple):
    header: Fields  # the line above the first row, if there is one
    rows: list[Fields]


def read_pairs(path: PathLike) -> list[tuple[str, str, float]]:
    """Two words and a rating on each line. Where more numbers follow, the header must name the rating."""

    def fits(fields: Fields) -> bool:
        return len(fields) > 2 and all(fields[:2]) and any(map(NUMBER.fullmatch, fields[2:]))

    header, rows = _table(path, _uncommented(path), fits, "two words and a rating, such as `tiger cat 7.35`")
    if _starts_with_row_numbers(rows):
        header, rows = header[1 - len(rows[0]) :], [row[1:] for row in rows]
    numeric = [i for i in range(2, min(map(len, rows))) if all(NUMBER.fullmatch(row[i]) for row in rows)]
    if len(numeric) > 1:
        numeric = [i for i in numeric if i < len(header) and RATING_HEADER.search(header[i])][:1]
    if not numeric:
        raise InputError(f"it is not clear which column of {path} is the rating: call it `score`, or keep it alone")
    return [(row[0], row[1], float(row[numeric[0]].replace(",", "."))) for row in rows]


def read_analogies(path: PathLike) -> dict[str, list[Fields]]:
    """The questions `A B C D` under each line `: SECTION`. In a file with no such lines, their section is ''."""
    sections: dict[str, Lines] = {}
    lines, name = _uncommented(path), ""
    for number, line in lines:
        if heading := SECTION_HEADING.fullmatch(line):
            name = heading[1].strip('",; \t')
        else:
            sections.setdefault(name, []).append((number, line))
    if len(sections) > 1 and not any(len(line.split()) == 4 for _, line in sections.get("", [])[1:]):
        sections.pop("", None)  # a title
    shape = "four words, such as `man king woman queen`"
    return {
        name: _table(path, part, lambda fields: len(fields) == 4 and all(fields), shape, may_have_title=not name).rows
        for name, part in (sections or {"": []}).items()
    }


def _starts_with_row_numbers(rows: list[Fields]) -> bool:
    """If the second column holds numbers too, the two are ids of items."""
    return len(rows[0]) > 3 and all(row[0].isdigit() for row in rows) and not all(row[1].isdigit() for row in rows)


def _uncommented(path: PathLike) -> Lines:
    return [(number, line) for number, line in read_lines(path) if line[0] != "#" and line.strip(',;" \t')]


def _table(
    path: PathLike, lines: Lines, fits: Callable[[Fields], bool], shape: str, may_have_title: bool = True
) -> Table:
    """The rows, cut at the separator under which most lines fit. Only a title or header above them need not fit."""
    tries = ([_fields(line, separator) for _, line in lines] for separator in ("\t", ";", ",", "|", None))
    rows = max(tries, key=lambda rows: sum(map(fits, rows)))
    first = next((i for i, row in enumerate(rows) if fits(row)), None)
    if first is None:
        missing = "no line" if may_have_title else "a section with no line"
        raise InputError(f"{path} has {missing} of {shape}: check the file")
    start = first if may_have_title else 0  # the first line that must fit
    if start and _is_row_with_bad_rating(lines[first - 1][1], rows[first - 1], rows[first]):
        start -= 1
    for (number, line), row in zip(lines[start:], rows[start:], strict=True):
        if not fits(row):
            raise InputError(f"line {number} of {path}, {line[:60]!r}, is not {shape}: mend it, or start it with #")
    return Table(rows[first - 1] if first else [], rows[first:])


def _is_row_with_bad_rating(line: str, fields: Fields, below: Fields) -> bool:
    """Whether the line above the first row is no header, but a row whose rating is missing or mistyped."""
    if len(fields) == 2:
        return "\t" in line or line.endswith((",", ";"))
    return len(fields) == len(below) and bool(BAD_RATING.fullmatch(fields[-1])) and not RATING_HEADER.search(fields[-1])


def _fields(line: str, separator: str | None) -> Fields:
    if separator and '"' in line and len(line) < csv.field_size_limit():
        return [field.strip() for field in next(csv.reader([line.strip(separator)], delimiter=separator))]
    return [field.strip() for field in line.strip(separator).split(separator)]
