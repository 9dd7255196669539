"""How a CSV file is laid out, from its first lines: its separator, its quoting and the place of its header."""

import csv
import re
import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from sgspark.config import InputConfig
from sgspark.readers.columns import normalized_name
from sgspark.readers.lines import RECORD_BYTES

SAMPLE_ROWS = 500
MAX_TITLE_ROWS = 30
MAX_NAME_LENGTH = 1000
ONE_COLUMN = "\x1f"  # the unit separator, which text does not hold
DOUBLE_COLON = "\x1e"  # stands for ::, since a delimiter of the csv module is one character
SEPARATORS = (",", ";", "\t", "|", "::", "\x01")  # the last is Hive's
_ESCAPE = re.compile(r'\\(["\\])')
Row = list[str]


class Layout(NamedTuple):
    separator: str
    quotes: str
    title_rows: int  # rows above the header
    header: Row
    sample: list[Row]  # rows below the header
    unparsed_rows: int  # rows of the sample that do not parse
    ends_in_quotes: bool  # whether the sample stops inside a quoted value

    @property
    def width(self) -> int:
        """The most fields in a row. Some programs end every row but the header with a separator."""
        named = len(self.header)
        has_trailing_separator = self.sample and all(len(row) > named and row[-1] == "" for row in self.sample)
        return named + 1 if has_trailing_separator else named

    @property
    def min_width(self) -> int:
        """The fewest fields in a row. With one missing, those after it would fall under the wrong names."""
        named = max((place + 1 for place, name in enumerate(self.header) if name.strip()), default=1)
        usual = statistics.mode(map(len, self.sample)) if self.sample else named
        return max(named, min(usual, self.width))

    @property
    def misfit_share(self) -> float:
        """The share of the sample that does not match the header."""
        width = self.width
        misfits = self.unparsed_rows + sum(len(row) != width for row in self.sample)
        return misfits / max(1, self.unparsed_rows + len(self.sample))


def parse(lines: Iterable[str], separator: str, quotes: str) -> Any:
    """A `csv.reader`. Arrow's reader accepts a stray quote silently, and then joins rows."""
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
    lines: Sequence[str], is_whole_file: bool, config: InputConfig, likely_separator: str, names: Sequence[str]
) -> Layout | None:
    """The layout that best fits a file's first `lines`, or None if they hold no row.

    `likely_separator` is the separator that the extension suggests, and `names` are columns to expect.
    """
    if config.separator:
        separators = [config.separator]
    else:
        candidates = dict.fromkeys((likely_separator, *SEPARATORS))
        separators = [separator for separator in candidates if any(separator in line for line in lines)]

    def parse_with(separators: list[str]) -> list[Layout]:
        layouts = (_parse_sample(lines, is_whole_file, separator, config) for separator in separators)
        return [layout for layout in layouts if layout.sample]

    tables = parse_with(separators)
    if not config.header:
        numbered = [_with_numbered_columns(table) for table in tables]
        return _best_fit(numbered) or next(map(_with_numbered_columns, parse_with([ONE_COLUMN]) + tables), None)

    expected = {normalized_name(name) for name in names or ["text"]}

    def has_names(row: Row, rows: list[Row]) -> bool:
        return expected <= {normalized_name(cell) for cell in row if len(cell) < MAX_NAME_LENGTH}

    # Beside other names, the expected ones are surely a header. Alone in a row, one may be a title.
    certain = _with_header(tables, lambda row, rows: any(row[1:]) and has_names(row, rows))
    if found := _best_fit(certain, max_misfit_share=1):
        return found
    # The remaining guesses at the header, from the strongest evidence to the weakest.
    one_column = parse_with([ONE_COLUMN])
    named_throughout = _with_header(tables, _names_filled_columns)
    return (
        _best_fit(_with_header(tables, has_names))
        or next(_with_header(one_column, has_names), None)
        or _best_fit(layout for layout in named_throughout if layout.title_rows <= len(layout.sample))
        or _best_fit(_with_header(tables, lambda row, rows: row is rows[0]), max_misfit_share=1)
        or next(_with_header(one_column + tables, lambda row, rows: not row[0].startswith("# ")), None)
    )


def _best_fit(layouts: Iterable[Layout], max_misfit_share: float = 0.5) -> Layout | None:
    fitting = (layout for layout in layouts if len(layout.header) > 1 and layout.misfit_share <= max_misfit_share)
    return min(fitting, key=lambda layout: layout.misfit_share, default=None)


def _with_header(tables: list[Layout], is_header: Callable[[Row, list[Row]], bool]) -> Iterator[Layout]:
    """Each table that has a row for which `is_header(row, all_rows)` holds, with the first such row as its header."""
    for table in tables:
        for place, row in enumerate(table.sample[: MAX_TITLE_ROWS + 1]):
            if is_header(row, table.sample):
                yield table._replace(title_rows=place, header=row, sample=table.sample[place + 1 :])
                break


def _with_numbered_columns(table: Layout) -> Layout:
    return table._replace(header=[str(n + 1) for n in range(statistics.mode(map(len, table.sample)))])


def _names_filled_columns(row: Row, rows: list[Row]) -> bool:
    """Whether `row` names every column that is mostly filled. pandas leaves the first, its index, unnamed."""
    width = statistics.mode(map(len, rows))
    filled = [sum(len(other) > i and bool(other[i]) for other in rows) for i in range(width)]
    needed = [i for i, count in enumerate(filled) if i and 2 * count >= len(rows)]
    return len(row) > 1 and not row[0].startswith("# ") and all(i < len(row) and row[i].strip() for i in needed)


def _parse_sample(lines: Sequence[str], is_whole_file: bool, separator: str, config: InputConfig) -> Layout:
    """The first rows, with no header yet, in the style of quoting under which the fewest fail to parse."""
    if config.quotes != "auto":
        styles: list[str] = [config.quotes]
    elif separator in ("\t", "::", "\x01"):  # such files often quote nothing
        styles = ["doubled", "backslash", "none"]
    else:
        styles = ["doubled", "backslash"]
    tried = []
    for quotes in styles:
        tried.append(_parse_sample_as(lines, is_whole_file, separator, quotes))
        if not tried[-1].unparsed_rows:
            break
    return min(tried, key=lambda layout: layout.unparsed_rows)


def _parse_sample_as(lines: Sequence[str], is_whole_file: bool, separator: str, quotes: str) -> Layout:
    reader = parse(lines, separator, quotes)
    rows: list[Row] = []
    unparsed_rows, ends_in_quotes = 0, False
    while reader.line_num < len(lines) and len(rows) + unparsed_rows < SAMPLE_ROWS:
        try:
            row = next(reader)
        except csv.Error as error:
            ends_in_quotes = "end of data" in str(error)
            if is_whole_file or not ends_in_quotes:  # otherwise the quote may close after the sample
                unparsed_rows += 1
        else:
            if not is_blank(row):
                rows.append(row)
    return Layout(
        separator=separator,
        quotes=quotes,
        title_rows=0,
        header=[],
        sample=rows,
        unparsed_rows=unparsed_rows,
        ends_in_quotes=ends_in_quotes,
    )
