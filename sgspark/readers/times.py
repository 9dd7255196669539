"""A column of times, however it is written, as nanoseconds since 1970. A time with no zone is taken as UTC."""

import re
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sgspark.errors import InputError

UNREADABLE = np.iinfo(np.int64).min  # which is also NumPy's "not a time"
UNITS = {"days": 86400 * 10**9, "s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
# The sizes of a Unix time, from 1980 to 2128, in each unit. Smaller numbers, such as steps, count as seconds.
_RANGES = {"s": (0, 5e9), "ms": (3e11, 5e12), "us": (3e14, 5e15), "ns": (3e17, 5e18)}
_LOOKALIKES = {"a spreadsheet's dates": (30_000, 60_000, "days"), "dates": (1900_01_01, 2100_12_31, "%Y%m%d")}
_NUMBER = r"^-?\d+([.,]\d*)?([eE][-+]?\d+)?$"
_TWELVE_HOURS = re.compile(r"\b\d\d?(:[\d:.]+ ?)[AP]M\b", re.IGNORECASE)
_MOST_SPELLINGS = 8  # in a block. Each takes a pass over it
_MOST_GUESSES = 200  # at a spelling, in a block. Values that are no times use them up


class Readings(NamedTuple):
    """Times under each reading of 01/02/2024. They differ only where they are spelt that way."""

    day_first: np.ndarray
    month_first: np.ndarray

    @property
    def readable(self) -> np.ndarray:
        return (self.day_first != UNREADABLE) | (self.month_first != UNREADABLE)


class Clues(NamedTuple):
    """What a block's times say about how those of the whole input are written."""

    earliest: int
    latest: int
    only_day_first: str | None  # an example, such as 13/01/2024
    only_month_first: str | None
    either: str | None
    shifts: tuple[int, int]  # the least and the most by which a time moves from one reading to the other


def nanoseconds(times: pa.Array, format: str | None) -> Readings:
    """`times` has no nulls. A value that is no time gives `UNREADABLE`."""
    day_first = month_first = _plain_times(times, format)
    is_text = times.type in (pa.string(), pa.large_string())
    if is_text and not format and len(rows := np.flatnonzero(day_first == UNREADABLE)):
        text = pc.utf8_trim_whitespace(times.take(rows).cast(pa.string()))
        dates = ~_matches(text, _NUMBER)
        month_first = day_first.copy()
        day_first[rows[dates]], month_first[rows[dates]] = _dates(text.filter(dates))
    return Readings(day_first, month_first)


def find_clues(times: pa.Array, readings: Readings) -> Clues | None:
    """None if no time is readable."""
    if not (readable := readings.readable).any():
        return None
    day_first, month_first = readings

    def example(rows: np.ndarray) -> str | None:
        return times[int(rows.argmax())].as_py().strip() if rows.any() else None

    both = (day_first != UNREADABLE) & (month_first != UNREADABLE)
    values, shifts = np.maximum(day_first, month_first)[readable], month_first[both] - day_first[both]
    return Clues(
        earliest=int(values.min()),
        latest=int(values.max()),
        only_day_first=example(readable & (month_first == UNREADABLE)),
        only_month_first=example(readable & (day_first == UNREADABLE)),
        either=example(both & (day_first != month_first)),
        shifts=(int(shifts.min()), int(shifts.max())) if len(shifts) else (0, 0),
    )


def is_month_first(clues: Sequence[Clues]) -> bool:
    """One date such as 13/01/2024, in any block, settles it for all."""
    day_first = next((block.only_day_first for block in clues if block.only_day_first), None)
    month_first = next((block.only_month_first for block in clues if block.only_month_first), None)
    if day_first and month_first:
        raise InputError(
            f"the times do not agree on having the day or month first ({day_first!r} and {month_first!r}): "
            "write them all one way, or give --time-format and --skip-malformed"
        )
    either = next((block.either for block in clues if block.either), None)
    # If all times move alike, as those of a single day do, both readings give the same sessions.
    if either and not day_first and not month_first and len({shift for block in clues for shift in block.shifts}) > 1:
        formats = " or ".join(map(repr, _formats_of(either))) or "a pattern such as '%d/%m/%Y %H:%M'"
        raise InputError(f"the time {either!r} could have its day or month first: give --time-format {formats}")
    return bool(month_first)


def check_span(clues: Sequence[Clues]) -> None:
    """Refuse numbers that were read as seconds, if all of them would also pass for something else."""
    if not clues:
        return
    earliest, latest = min(block.earliest for block in clues), max(block.latest for block in clues)
    for what, (low, high, format) in _LOOKALIKES.items():
        if low * UNITS["s"] <= earliest and latest <= high * UNITS["s"]:
            raise InputError(
                f"times such as {earliest // UNITS['s']} could be seconds or {what}: give --time-format s or {format}"
            )


def _plain_times(times: pa.Array, format: str | None) -> np.ndarray:
    """Those that need no guess at their spelling: timestamps, numbers, and whatever the user's `format` reads."""
    if pa.types.is_temporal(times.type):
        stamps = times if pa.types.is_timestamp(times.type) else times.cast(pa.timestamp("s"))
        return _scaled(stamps.cast(pa.int64()).to_numpy(), stamps.type.unit)
    if format and format not in UNITS:
        return _parsed(times.cast(pa.string()), format)
    if pa.types.is_integer(times.type) or pa.types.is_floating(times.type):
        return _scaled(times.to_numpy(), format)
    text = pc.utf8_trim_whitespace(times.cast(pa.string()))
    result = np.full(len(text), UNREADABLE)
    whole, decimal = _matches(text, r"^-?(\d{1,18}|[1-8]\d{18})$"), _matches(text, _NUMBER)
    result[whole] = _scaled(text.filter(whole).cast(pa.int64()).to_numpy(), format)
    decimals = pc.replace_substring(text.filter(decimal & ~whole), ",", ".")
    result[decimal & ~whole] = _scaled(decimals.cast(pa.float64()).to_numpy(), format)
    return result


def _matches(text: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(text, pattern).to_numpy(zero_copy_only=False)


def _scaled(numbers: np.ndarray, unit: str | None) -> np.ndarray:
    result, size = np.full(len(numbers), UNREADABLE), np.abs(numbers.astype(np.float64))
    for name, (low, high) in ({unit: (0, 9.2e18 / UNITS[unit])} if unit else _RANGES).items():
        fits = (low <= size) & (size < high)
        whole = numbers[fits].astype(np.int64)
        # A float has too few digits for a fraction of a second below a microsecond, so those are rounded away.
        fraction = np.round((numbers[fits] % 1 if numbers.dtype.kind == "f" else 0) * UNITS[name], -3)
        result[fits] = (whole - (whole > numbers[fits])) * UNITS[name] + np.int64(fraction)
    return result


def _dates(text: pa.Array) -> Readings:
    """ISO 8601, and any other spelling that pandas can guess."""
    day_first = _parsed(text, "ISO8601")
    found = Readings(day_first, day_first.copy())
    untried = ~found.readable
    spellings: set[str] = set()
    for _ in range(_MOST_GUESSES):
        if len(spellings) == _MOST_SPELLINGS or not len(rows := np.flatnonzero(untried)):
            break
        example = text[rows[0]]
        if (formats := _formats_of(example.as_py())) and formats[0] not in spellings:
            spellings.add(formats[0])
            readings = [_parsed(text.take(rows), format) for format in formats]
            found.day_first[rows], found.month_first[rows] = readings[0], readings[-1]
        untried &= ~found.readable & pc.not_equal(text, example).to_numpy(zero_copy_only=False)
    return found


def _formats_of(example: str) -> list[str]:
    """None, one, or two: with the day first, and with the month first."""
    from pandas.tseries.api import guess_datetime_format

    morning = _TWELVE_HOURS.sub(r"11\1AM", example[:100])  # pandas finds the hour only if both clocks agree on it
    with warnings.catch_warnings(action="ignore"):
        format = guess_datetime_format(morning)
    if not format or "%Y" not in format or re.match("%Y.?%d", format):
        return []
    if not (start := re.match("%[dm](.)%[dm]", format)):
        return [format]
    day_first, month_first = (start[1].join(order) + format[5:] for order in (("%d", "%m"), ("%m", "%d")))
    return [day_first] if start[1] == "." else [day_first, month_first]  # with dots, nobody puts the month first


def _parsed(text: pa.Array, format: str) -> np.ndarray:
    import pandas as pd

    text = pc.if_else(pc.is_in(text, pa.array(["now", "today"])), "", text)  # pandas would look at the clock
    try:
        stamps: Any = pd.to_datetime(text.to_pandas(), format=format, utc=True, errors="coerce")
    except ValueError as error:
        raise InputError(f"cannot use the time format {format!r} ({error}): correct --time-format") from None
    return _scaled(stamps.dt.tz_localize(None).to_numpy().view(np.int64), stamps.dt.unit)
