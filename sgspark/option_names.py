"""Naming a setting or an argument in a message, so that each interface can spell it as its users type it.

    f"lower {option('min_count')}"      Python: min_count      command line: --min-count      Spark ML: minCount

A message may be written on an executor, so it carries a mark for each name, which is spelled only when it is shown.
"""

import contextlib
import json
import re
from collections.abc import Callable, Iterator
from contextvars import ContextVar

Value = str | int | float | bool | None
Spelling = Callable[[str, Value], str]

_MARK = re.compile("\ue000(\\[.*?\\])\ue001")  # between two characters of Unicode's private use area


def option(name: str, value: Value = None) -> str:
    """`name` is a keyword of the Python functions, such as `min_count`, or else a setting's `section.key`."""
    return f"\ue000{json.dumps([name, value])}\ue001"


def in_python(name: str, value: Value) -> str:
    if value is None:
        return name
    return f"config={{{name!r}: {value!r}}}" if "." in name else f"{name}={value!r}"


_spelling: ContextVar[Spelling] = ContextVar("spelling", default=in_python)


@contextlib.contextmanager
def spelling_options(spelling: Spelling) -> Iterator[None]:
    """Within this block, errors and log lines name options by `spelling`."""
    token = _spelling.set(spelling)
    try:
        yield
    finally:
        _spelling.reset(token)


def spelled(message: str) -> str:
    def spell(mark: re.Match[str]) -> str:
        try:
            name, value = json.loads(mark[1])
            return _spelling.get()(str(name), value)
        except ValueError:  # text from the input, which only looks like a mark
            return mark[0]

    return _MARK.sub(spell, message)
