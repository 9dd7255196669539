"""Parsers for settings that are more than a number, a choice or plain text. Each also accepts its own result.

A `ValueError`, `LookupError` or `TypeError` means that the value does not have the setting's syntax.
"""

import codecs
import os
import pkgutil
import re
import runpy
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Any

from sgspark.errors import InputError, without_secrets

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION = re.compile(r"(\d{1,9}(?:\.\d+)?) *(s|sec|second|m|min|minute|h|hr|hour|d|day)(?:(?<=[a-z]{2})s)?")


def read_text(path: str | os.PathLike[str], what: str) -> str:
    """A small local file or a pipe that a setting names. `what` describes it in an error."""
    try:
        return Path(path).expanduser().read_text(encoding="utf-8-sig")
    except (OSError, ValueError, RuntimeError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise InputError(
            without_secrets(f"cannot read {what} {path} ({cause}): name a UTF-8 file on this machine")
        ) from None


def encoding(name: str) -> str:
    "".encode(name)  # refuses codecs that are not for text, such as base64
    return codecs.lookup(name).name


def separator(text: str) -> str:
    characters = "\t" if str(text).lower() in ("tab", r"\t") else text
    if (len(characters) != 1 and characters != "::") or characters in '"\r\n\0':
        raise ValueError
    return characters


def pattern(text: str) -> str:
    import regex

    text = os.fspath(text)
    if not text:
        raise ValueError
    try:
        return regex.compile(text).pattern
    except regex.error as error:
        message = f"the pattern {text!r} is not a regular expression ({error}): correct it"
        raise InputError(without_secrets(message)) from None


def word_list(source: Any) -> tuple[str, ...]:
    """From a collection, or from a file with white space, commas or semicolons between its words."""
    if isinstance(source, (str, os.PathLike)):
        text = read_text(source, "the word list")
        without_comments = re.sub(r"(?m)^#+ .*", "", text)
        source = re.findall(r"[^\s,;]+", without_comments)
    return tuple(sorted(set(map(str, source))))


def names(value: Any) -> tuple[str, ...]:
    return tuple(name.strip() for name in (value.split(",") if isinstance(value, str) else value))


def lengths(value: Any) -> str:
    """As `3-6`, from that text, a pair of numbers or one number."""
    text = "-".join(map(str, value)) if isinstance(value, (tuple, list)) else str(value)
    shortest, longest = (int(part) for part in (2 * re.split("[-,:\u2013]", text, maxsplit=1))[:2])
    if not 1 <= shortest <= longest <= 12:
        raise ValueError
    return f"{shortest}-{longest}"


def duration(value: Any) -> str:
    """As a number and one letter, such as `30m`. A bare number is refused, since it may mean seconds or minutes."""
    text = f"{value.total_seconds():f}s" if isinstance(value, timedelta) else str(value).strip().lower()
    if text == "0":
        return text
    match = _DURATION.fullmatch(text)
    if not match:
        raise ValueError
    number, unit = match.groups()
    return number + unit[0]


def seconds(checked_duration: str) -> float:
    if checked_duration == "0":
        return 0
    number, unit = checked_duration[:-1], checked_duration[-1]
    return float(number) * _SECONDS[unit]


def time_format(text: str) -> str:
    if text not in ("s", "ms", "us", "ns", "days") and "%" not in text:
        raise ValueError
    return text


def function(value: Any) -> Callable[..., Any]:
    """The function itself, or the one that `module:name` or `file.py:name` names."""
    if isinstance(value, str) and ":" in value:
        module, _, name = value.rpartition(":")
        try:
            value = runpy.run_path(module)[name] if module.endswith(".py") else pkgutil.resolve_name(value)
        except Exception as error:  # the user's module may raise anything
            # For a URL, the error would quote a fragment, in which `without_secrets` cannot recognize a password.
            cause = "it is not on this machine" if ":/" in value else repr(error)
            message = f"cannot load the function {value} ({cause}): check its name and its file"
            raise InputError(without_secrets(message)) from None
    if not callable(value):
        raise TypeError
    return value
