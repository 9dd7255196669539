"""A column of times, however it is written, as nanoseconds since 1970. A time with no zone is taken as UTC."""

import re
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sgspark.errors import InputError
from sgspark.option_names import option

UNREADABLE = np.iinfo(np.int64).min  # which is also NumPy's "not a time"
UNITS = {"days": 86400 * 10**9, "s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
# The sizes of a Unix time, from 1980 to 2128, in each unit. Smaller numbers, such as steps, count as seconds.
_UNIX_TIME_RANGES = {"s": (0, 5e9), "ms": (3e11, 5e12), "us": (3e14, 5e15), "ns": (3e17, 5e18)}
_NUMBER = r"^-?\d+([.,]\d*)?([eE][-+]?\d+)?$"
_TWELVE_HOURS = re.compile(r"\b\d\d?(:[\d:.]+ ?)[AP]M\b", re.IGNORECASE)
_MAX_FORMATS = 8  # in one block. Each takes a pass over it
_MAX_GUESSES = 200  # at a format, in one block. Each value that is not a time uses one up
_MIN_LOOKALIKE_SHARE = 0.9  # not all, since a spreadsheet writes an empty date as 0


class _Lookalike(NamedTuple):
    """Dates written as numbers, which would pass for a count of seconds."""

    description: str
    low: int
    high: int
    time_format: str  # the one that reads them
    last_digits: int = 99  # the most that the last two can be

    def count_in(self, numbers: np.ndarray) -> int:
        in_range = numbers[(self.low <= numbers) & (numbers <= self.high)]
        return int(np.count_nonzero(in_range % 100 <= self.last_digits))


_LOOKALIKES = (
    _Lookalike("a spreadsheet's dates", low=30_000, high=60_000, time_format="days"),  # 1982 to 2064
    _Lookalike("dates", low=1900_01_01, high=2100_12_31, time_format="%Y%m%d"),
    _Lookalike("dates with hours", low=1900_01_01_00, high=2100_12_31_23, time_format="%Y%m%d%H", last_digits=23),
)


class Readings(NamedTuple):
    """Times read day first and month first. The two differ only for dates written like 01/02/2024."""

    day_first: np.ndarray
    month_first: np.ndarray

    @property
    def readable(self) -> np.ndarray:
        return (self.day_first != UNREADABLE) | (self.month_first != UNREADABLE)


class TimeClues(NamedTuple):
    """What a block's times say about how those of the whole input are written."""

    times: int  # how many are readable
    lookalikes: dict[_Lookalike, int]  # how many of them lie in each one's range
    median_seconds: int
    only_day_first: str | None  # an example, such as 13/01/2024
    only_month_first: str | None
    ambiguous: str | None  # an example, such as 01/02/2024
    shifts: tuple[int, int]  # the least and the most by which a time moves from one reading to the other


def nanoseconds(times: pa.Array, format: str | None) -> Readings:
    """`times` has no nulls. A value that is no time gives `UNREADABLE`."""
    day_first = month_first = _parse_without_guessing(times, format)
    is_text = times.type in (pa.string(), pa.large_string())
    rows = np.flatnonzero(day_first == UNREADABLE)
    if is_text and not format and len(rows):
        text = pc.utf8_trim_whitespace(times.take(rows).cast(pa.string()))
        dates = ~_matches(text, _NUMBER)
        month_first = day_first.copy()
        day_first[rows[dates]], month_first[rows[dates]] = _parse_by_guessing(text.filter(dates))
    return Readings(day_first, month_first)


def find_clues(times: pa.Array, readings: Readings) -> TimeClues | None:
    """None if no time is readable."""
    readable = readings.readable
    if not readable.any():
        return None
    day_first, month_first = readings

    def example(rows: np.ndarray) -> str | None:
        return times[int(rows.argmax())].as_py().strip() if rows.any() else None

    both = (day_first != UNREADABLE) & (month_first != UNREADABLE)
    seconds = np.maximum(day_first, month_first)[readable] // UNITS["s"]
    shifts = month_first[both] - day_first[both]
    return TimeClues(
        times=len(seconds),
        lookalikes={kind: kind.count_in(seconds) for kind in _LOOKALIKES},
        median_seconds=int(np.median(seconds)),
        only_day_first=example(readable & (month_first == UNREADABLE)),
        only_month_first=example(readable & (day_first == UNREADABLE)),
        ambiguous=example(both & (day_first != month_first)),
        shifts=(int(shifts.min()), int(shifts.max())) if len(shifts) else (0, 0),
    )


def is_month_first(clues: Sequence[TimeClues]) -> bool:
    """One date such as 13/01/2024, in any block, settles it for all."""
    day_first = next((block.only_day_first for block in clues if block.only_day_first), None)
    month_first = next((block.only_month_first for block in clues if block.only_month_first), None)
    if day_first and month_first:
        raise InputError(
            f"the times do not agree on having the day or month first ({day_first!r} and {month_first!r}): "
            f"write them all one way, or give {option('time_format')} and {option('skip_malformed', True)}"
        )
    ambiguous = next((block.ambiguous for block in clues if block.ambiguous), None)
    # If all times move alike, as those of a single day do, both readings give the same sessions.
    order_matters = len({shift for block in clues for shift in block.shifts}) > 1
    if ambiguous and order_matters and not day_first and not month_first:
        choices = " or ".join(option("time_format", format) for format in _guess_formats(ambiguous))
        remedy = choices or f"a pattern, as in {option('time_format', '%d/%m/%Y %H:%M')}"
        raise InputError(f"the time {ambiguous!r} could have its day or month first: give {remedy}")
    return bool(month_first)


def check_are_seconds(clues: Sequence[TimeClues]) -> None:
    """Refuse numbers that were read as seconds, if nearly all of them could also be dates."""
    total = sum(block.times for block in clues)
    for kind in _LOOKALIKES:
        counts = [block.lookalikes[kind] for block in clues]
        if total and sum(counts) >= _MIN_LOOKALIKE_SHARE * total:
            example = clues[counts.index(max(counts))].median_seconds
            raise InputError(
                f"times such as {example} could be seconds or {kind.description}: "
                f"give {option('time_format', 's')} or {option('time_format', kind.time_format)}"
            )


def _parse_without_guessing(times: pa.Array, format: str | None) -> np.ndarray:
    """Timestamps, numbers, and whatever the user's `format` reads. The rest are `UNREADABLE`."""
    if pa.types.is_temporal(times.type):
        stamps = times if pa.types.is_timestamp(times.type) else times.cast(pa.timestamp("s"))
        return _to_nanoseconds(stamps.cast(pa.int64()).to_numpy(), stamps.type.unit)
    if format and format not in UNITS:
        return _parse_with_format(times.cast(pa.string()), format)
    if pa.types.is_integer(times.type) or pa.types.is_floating(times.type):
        return _to_nanoseconds(times.to_numpy(), format)
    text = pc.utf8_trim_whitespace(times.cast(pa.string()))
    result = np.full(len(text), UNREADABLE)
    is_int64 = _matches(text, r"^-?(\d{1,18}|[1-8]\d{18})$")
    result[is_int64] = _to_nanoseconds(text.filter(is_int64).cast(pa.int64()).to_numpy(), format)
    is_float = _matches(text, _NUMBER) & ~is_int64
    floats = pc.replace_substring(text.filter(is_float), ",", ".").cast(pa.float64())
    result[is_float] = _to_nanoseconds(floats.to_numpy(), format)
    return result


def _matches(text: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(text, pattern).to_numpy(zero_copy_only=False)


def _to_nanoseconds(numbers: np.ndarray, unit: str | None) -> np.ndarray:
    """With no `unit`, each number's size says which it is in."""
    result = np.full(len(numbers), UNREADABLE)
    size = np.abs(numbers.astype(np.float64))
    ranges = {unit: (0, 9.2e18 / UNITS[unit])} if unit else _UNIX_TIME_RANGES  # int64 ends just past 9.2e18
    for name, (low, high) in ranges.items():
        fits = (low <= size) & (size < high)
        values = numbers[fits]
        if values.dtype.kind == "f":
            # A float has too few digits to hold less than a microsecond, so that is rounded away.
            fraction = np.round(values % 1 * UNITS[name], -3).astype(np.int64)
            result[fits] = np.floor(values).astype(np.int64) * UNITS[name] + fraction
        else:
            result[fits] = values.astype(np.int64) * UNITS[name]
    return result


def _parse_by_guessing(text: pa.Array) -> Readings:
    """ISO 8601, and any other format that pandas can guess."""
    day_first = _parse_with_format(text, "ISO8601")
    found = Readings(day_first, day_first.copy())
    untried = ~found.readable
    formats_tried: set[str] = set()
    for _ in range(_MAX_GUESSES):
        rows = np.flatnonzero(untried)
        if len(formats_tried) == _MAX_FORMATS or not len(rows):
            break
        example = text[rows[0]]
        formats = _guess_formats(example.as_py())
        if formats and formats[0] not in formats_tried:
            formats_tried.add(formats[0])
            readings = [_parse_with_format(text.take(rows), format) for format in formats]
            found.day_first[rows], found.month_first[rows] = readings[0], readings[-1]
        untried &= ~found.readable & pc.not_equal(text, example).to_numpy(zero_copy_only=False)
    return found


def _guess_formats(example: str) -> list[str]:
    """The formats that `example` may be in: none, one, or the day-first and the month-first one."""
    from pandas.tseries.api import guess_datetime_format

    morning = _TWELVE_HOURS.sub(r"11\1AM", example[:100])  # pandas finds the hour only if both clocks agree on it
    with warnings.catch_warnings(action="ignore"):
        format = guess_datetime_format(morning)
    if not format or "%Y" not in format or re.match("%Y.?%d", format):
        return []
    day_and_month = re.match("%[dm](.)%[dm]", format)
    if not day_and_month:
        return [format]
    separator, rest = day_and_month[1], format[day_and_month.end() :]
    day_first, month_first = f"%d{separator}%m{rest}", f"%m{separator}%d{rest}"
    return [day_first] if separator == "." else [day_first, month_first]  # with dots, nobody puts the month first


def _parse_with_format(text: pa.Array, format: str) -> np.ndarray:
    import pandas as pd

    text = pc.if_else(pc.is_in(text, pa.array(["now", "today"])), "", text)  # pandas would look at the clock
    try:
        stamps: Any = pd.to_datetime(text.to_pandas(), format=format, utc=True, errors="coerce")
    except ValueError as error:
        raise InputError(f"cannot use the time format {format!r} ({error}): correct {option('time_format')}") from None
    return _to_nanoseconds(stamps.dt.tz_localize(None).to_numpy().view(np.int64), stamps.dt.unit)
