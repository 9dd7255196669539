"""How a CSV file is laid out, from its first lines: its separator, its quoting and the place of its header."""

import csv
import itertools
import re
import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from sgspark.config import InputConfig
from sgspark.readers.columns import plain
from sgspark.readers.lines import RECORD_BYTES

SAMPLE_ROWS, MOST_TITLE_ROWS, LONGEST_NAME = 500, 30, 1000
ONE_COLUMN = "\x1f"  # the unit separator, which text does not hold
DOUBLE_COLON = "\x1e"  # stands for ::, since a delimiter of the csv module is one character
SEPARATORS = (",", ";", "\t", "|", "::", "\x01")  # the last is Hive's
_ESCAPE = re.compile(r'\\(["\\])')
Row = list[str]


class Layout(NamedTuple):
    separator: str
    quotes: str
    titles: int  # rows above the header
    header: Row
    sample: list[Row]  # rows below it
    faults: int  # rows of the sample that do not parse
    ends_in_quotes: bool

    @property
    def width(self) -> int:
        """The most fields in a row. Some programs end every row but the header with a separator."""
        named = len(self.header)
        return named + (bool(self.sample) and all(row[named:][-1:] == [""] for row in self.sample))

    @property
    def least_width(self) -> int:
        """The fewest fields in a row. With one missing, those after it would fall under the wrong names."""
        named = max((place + 1 for place, name in enumerate(self.header) if name.strip()), default=1)
        usual = statistics.mode(map(len, self.sample)) if self.sample else named
        return max(named, min(usual, self.width))

    @property
    def misfits(self) -> float:
        """The share of the sample that does not match the header."""
        width = self.width
        return (self.faults + sum(len(row) != width for row in self.sample)) / max(1, self.faults + len(self.sample))


def parse(lines: Iterable[str], separator: str, quotes: str) -> Any:
    """Python's reader, as Arrow's takes a stray quote without a word and then joins rows."""
    csv.field_size_limit(max(csv.field_size_limit(), RECORD_BYTES))
    if quotes == "backslash":  # as Spark writes. Python's `escapechar` would also swallow any other backslash
        lines = (_ESCAPE.sub(lambda found: '""' if found[1] == '"' else "\\", line) for line in lines)
    if separator == "::":
        lines, separator = (line.replace("::", DOUBLE_COLON) for line in lines), DOUBLE_COLON
    quoting: Any = csv.QUOTE_NONE if quotes == "none" else csv.QUOTE_MINIMAL
    return csv.reader(lines, delimiter=separator, quoting=quoting, skipinitialspace=separator != " ", strict=True)


def is_blank(row: Row) -> bool:
    return not any(map(str.strip, row))


def find_layout(
    lines: Sequence[str], is_all: bool, config: InputConfig, usual: str, names: Sequence[str]
) -> Layout | None:
    """From the first `lines`, which may be all. None if they hold no row.

    `usual` is the separator that the extension suggests, and `names` are columns to expect.
    """
    present = (s for s in dict.fromkeys((usual, *SEPARATORS)) if any(s in line for line in lines))
    separators = [config.separator] if config.separator else list(present)
    tables = [table for separator in separators if (table := _sample(lines, is_all, separator, config)).sample]
    wanted = {plain(name) for name in names or ["text"]}

    def has_names(row: Row, rows: list[Row]) -> bool:
        return wanted <= {plain(cell) for cell in row if len(cell) < LONGEST_NAME}

    if config.header:
        # Beside other names, the wanted ones are a header for sure. Alone, they may be a title.
        found = _best(_headed(tables, lambda row, rows: any(row[1:]) and has_names(row, rows)), most_misfits=1)
    else:
        found = _best(map(_numbered, tables))
    if found:
        return found
    singles = [single] if (single := _sample(lines, is_all, ONE_COLUMN, config)).sample else []
    if not config.header:
        return next(map(_numbered, singles + tables), None)
    return (
        _best(_headed(tables, has_names))
        or next(_headed(singles, has_names), None)
        or _best(layout for layout in _headed(tables, _is_full) if layout.titles <= len(layout.sample))
        or _best(_headed(tables, lambda row, rows: row is rows[0]), most_misfits=1)
        or next(_headed(singles + tables, lambda row, rows: not row[0].startswith("# ")), None)
    )


def _best(layouts: Iterable[Layout], most_misfits: float = 0.5) -> Layout | None:
    fitting = (layout for layout in layouts if len(layout.header) > 1 and layout.misfits <= most_misfits)
    return min(fitting, key=lambda layout: layout.misfits, default=None)


def _headed(tables: list[Layout], is_header: Callable[[Row, list[Row]], bool]) -> Iterator[Layout]:
    """Those that have a header, each under its first."""
    for table in tables:
        places = (at for at, row in enumerate(table.sample[: MOST_TITLE_ROWS + 1]) if is_header(row, table.sample))
        yield from (_headed_at(table, at) for at in itertools.islice(places, 1))


def _headed_at(table: Layout, at: int) -> Layout:
    return table._replace(titles=at, header=table.sample[at], sample=table.sample[at + 1 :])


def _numbered(table: Layout) -> Layout:
    return table._replace(header=[str(n + 1) for n in range(statistics.mode(map(len, table.sample)))])


def _is_full(row: Row, rows: list[Row]) -> bool:
    """Whether `row` names every column that is mostly filled. pandas leaves the first, its index, unnamed."""
    filled = [sum(len(other) > i and bool(other[i]) for other in rows) for i in range(statistics.mode(map(len, rows)))]
    needed = [i for i, count in enumerate(filled) if i and 2 * count >= len(rows)]
    return len(row) > 1 and not row[0].startswith("# ") and all(i < len(row) and row[i].strip() for i in needed)


def _sample(lines: Sequence[str], is_all: bool, separator: str, config: InputConfig) -> Layout:
    """The first rows, under the first way of quoting that suits them."""
    usual = ["doubled", "backslash", "none"] if separator in ("\t", "::", "\x01") else ["doubled", "backslash"]
    ways = usual if config.quotes == "auto" else [config.quotes]
    tried = []
    for quotes in ways:
        rows: list[Row] = []
        reader, faults, ends_in_quotes = parse(lines, separator, quotes), 0, False
        while reader.line_num < len(lines) and len(rows) + faults < SAMPLE_ROWS:
            try:
                rows += itertools.filterfalse(is_blank, [next(reader)])
            except csv.Error as error:
                ends_in_quotes = "end of data" in str(error)
                faults += is_all or not ends_in_quotes
        tried.append(Layout(separator, quotes, 0, [], rows, faults, ends_in_quotes))
        if not faults:
            break
    return min(tried, key=lambda layout: layout.faults)
