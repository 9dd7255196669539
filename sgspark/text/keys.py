"""What callers pass for a word: text, bytes, an id in any numeric type, or a missing value, which is no word."""

import sys
from collections.abc import Iterable
from decimal import Decimal

import numpy as np
import pyarrow as pa

from sgspark.errors import InputError

Word = str | bytes | int | float | np.number | None  # a number is an item's id, never a row number


def unwrap_scalar(key: object) -> object:
    """The value inside an Arrow scalar or an array of no dimensions."""
    if isinstance(key, pa.Scalar):
        return key.as_py()
    return key[()] if isinstance(key, np.ndarray) and key.ndim == 0 else key


def is_collection(key: object) -> bool:
    return not isinstance(key, (str, bytes, bytearray)) and isinstance(key, Iterable) and getattr(key, "ndim", 1) > 0


def is_missing(key: object) -> bool:
    """None, a null, NaN, NaT, pandas' NA or NumPy's masked."""
    key = unwrap_scalar(key)
    pandas = sys.modules.get("pandas")  # importing it would double a query's time, and without it there is no NA
    if key is None or key is np.ma.masked or (pandas and (key is pandas.NA or key is pandas.NaT)):
        return True
    return isinstance(key, (float, np.floating, Decimal, np.datetime64, np.timedelta64)) and bool(key != key)


def as_text(key: object) -> str | None:
    """`key` as a vocabulary spells it, or None if it is missing."""
    if isinstance(key, str):
        return key
    key = unwrap_scalar(key)
    if is_missing(key):
        return None
    if isinstance(key, (bytes, bytearray)):
        return key.decode(errors="surrogateescape")  # what is not UTF-8 then matches no word
    if is_collection(key):
        raise InputError(f"expected one word or id, not the {type(key).__name__} {key!r:.60}: pass its items singly")
    if isinstance(key, (float, np.floating)) and float(key).is_integer():  # pandas makes floats of ids beside a null
        if abs(np.spacing(key)) > 1:
            raise InputError(f"the id {key} is a float too large to hold every digit: keep ids as integers or strings")
        return str(int(key))
    return str(key)


def texts_of(keys: Iterable[object]) -> list[str]:
    """`as_text` of each key that is not missing."""
    return [text for text in map(as_text, keys) if text is not None]
