"""A column of times, however it is written, as nanoseconds since 1970. A time with no zone is taken as UTC."""

import re
import warnings
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sgspark.errors import InputError

UNREADABLE = np.iinfo(np.int64).min  # which is also NumPy's "not a time"
UNITS = {"days": 86400 * 10**9, "s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
# The sizes of a Unix time, from 1980 to 2128, in each unit. Smaller numbers, such as steps, count as seconds.
_RANGES = {"s": (0, 5e9), "ms": (3e11, 5e12), "us": (3e14, 5e15), "ns": (3e17, 5e18)}
_LOOKALIKES = {"a spreadsheet's dates": (30_000, 60_000, "days"), "dates": (1900_01_01, 2100_12_31, "%Y%m%d")}
_MOST_SPELLINGS = 8


def nanoseconds(times: pa.Array, format: str | None) -> np.ndarray:
    """`times` has no nulls. A value that is no time gives `UNREADABLE`."""
    if pa.types.is_temporal(times.type):
        stamps = times if pa.types.is_timestamp(times.type) else times.cast(pa.timestamp("s"))
        return _scaled(stamps.cast(pa.int64()).to_numpy(), stamps.type.unit)
    if format and format not in UNITS:
        return _parsed(times.cast(pa.string()), format)
    if pa.types.is_integer(times.type) or pa.types.is_floating(times.type):
        return _scaled(times.to_numpy(), format)
    text = pc.utf8_trim_whitespace(times.cast(pa.string()))
    result = np.full(len(text), UNREADABLE)
    whole, decimal = _matches(text, r"^-?(\d{1,18}|[1-8]\d{18})$"), _matches(text, r"^-?\d+([.,]\d*)?([eE][-+]?\d+)?$")
    result[whole] = _scaled(text.filter(whole).cast(pa.int64()).to_numpy(), format)
    decimals = pc.replace_substring(text.filter(decimal & ~whole), ",", ".")
    result[decimal & ~whole] = _scaled(decimals.cast(pa.float64()).to_numpy(), format)
    if not format and not decimal.all():
        result[~decimal] = _dates(text.filter(~decimal))
    return result


def check_span(earliest: int, latest: int) -> None:
    """Refuse numbers that were read as seconds, if all of them would also pass for something else."""
    for what, (low, high, format) in _LOOKALIKES.items():
        if low * UNITS["s"] <= earliest and latest <= high * UNITS["s"]:
            raise InputError(
                f"times such as {earliest // UNITS['s']} could be seconds or {what}: give --time-format s or {format}"
            )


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


def _dates(text: pa.Array) -> np.ndarray:
    """ISO 8601, and any other spelling that can mean only one thing."""
    result = _parsed(text, "ISO8601")
    untried = result == UNREADABLE
    for _ in range(_MOST_SPELLINGS):
        if not len(rows := np.flatnonzero(untried)):
            break
        example = text[rows[0]].as_py()
        if formats := _formats_of(example):
            readings = [_parsed(text.take(rows), format) for format in formats]
            readable = [reading != UNREADABLE for reading in readings]
            # Of day first and month first, one alone must read all that either does.
            complete = [r for r, ok in zip(readings, readable, strict=True) if (ok == np.any(readable, axis=0)).all()]
            if len(complete) != 1:
                raise InputError(
                    f"the time {example!r} could have its day or month first: give --time-format "
                    + " or ".join(map(repr, formats))
                )
            result[rows], untried[rows] = complete[0], complete[0] == UNREADABLE
        untried[rows[0]] = False
    return result


def _formats_of(example: str) -> list[str]:
    from pandas.tseries.api import guess_datetime_format

    with warnings.catch_warnings(action="ignore"):
        format = guess_datetime_format(example[:100])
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
