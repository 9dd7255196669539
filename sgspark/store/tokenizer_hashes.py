"""Hashes that identify a user's tokenizer function, and stay the same in another file or another release of Python."""

import ast
import functools
import inspect
import os
import re
import sysconfig
from collections.abc import Callable, Iterator
from typing import Any

import regex
import xxhash

# Stores hold the hash of a function's tokens for these texts, so they must never change.
PROBES = (
    "The cats were running, and the dog's bowls aren't THERE; studies of buses quickly tested it.",
    "well-known new_york U.S.A. e-mail me@example.com http://example.com/a?b=c #tag @you :-) <b>bold</b>",
    "SKU-A-12 sku_7,B52|007;3.14\t1,000 $5 50% 2024-01-31 a/b (c) [d] \"e\" 'f'",
    "  Café naïve Straße cafe\u0301 ΟΔΟΣ Привет мир  ",
    "我们在北京学习自然语言处理。東京に行きました。 ภาษาไทย हिन्दी مرحبا",
    "a an i is of to in s x antidisestablishmentarianism",
)
_LIBRARIES = tuple(sysconfig.get_path(name) + os.sep for name in ("stdlib", "purelib", "platlib"))
_MUTATORS = ("add", "append", "extend", "setdefault", "update")


def behaviour_hash(function: Callable[[str], Any]) -> str | None:
    """A hash of the function's tokens for the `PROBES`. None if they differ from one call to the next."""
    first, second = ([_tokens(function, text) for text in PROBES] for _ in range(2))
    return _hash(first) if first == second else None


def _tokens(function: Callable[[str], Any], text: str) -> list[str] | None:
    try:
        return sorted(map(str, function(text)))  # the order of a set differs from process to process
    except Exception:  # it may take only rows of its own form, such as JSON
        return None


def code_hash(function: Callable[[str], Any]) -> str | None:
    """A hash of its syntax, and of the user's functions and constants that it names, without comments or layout.

    None if there is no source, and for a library's function, whose source changes with each release.
    """
    described = _described(function, set())
    return _hash(described) if described else None


def _hash(value: object) -> str:
    return xxhash.xxh3_64_hexdigest(ascii(value).encode())


def _described(value: Any, seen: set[int]) -> Any:
    """`value` in plain lists and strings, or None if it is neither a constant nor the user's own code."""
    if isinstance(value, str):
        return None if len(value) > 1 and value.startswith(os.sep) else value  # a path moves with the file
    if isinstance(value, (bytes, int, float)):
        return value
    if isinstance(value, (re.Pattern, regex.Pattern)):
        return [value.pattern, value.flags]
    if id(value) in seen:
        return None
    seen = seen | {id(value)}
    if isinstance(value, (list, tuple)):
        return [_described(item, seen) for item in value]
    if isinstance(value, (set, frozenset, dict)):
        return sorted(ascii(_described(item, seen)) for item in (value.items() if isinstance(value, dict) else value))
    if isinstance(value, functools.partial):
        return _described([value.func, value.args, value.keywords], seen)
    if inspect.isfunction(value):
        return _described_function(value, seen)
    if inspect.ismethod(value):
        return _described(value.__func__, seen)
    if not callable(value) or inspect.isclass(value):
        return None
    return _described(getattr(value, "__wrapped__", type(value).__call__), seen) if _has_code(value) else None


def _has_code(instance: Any) -> bool:
    return hasattr(instance, "__wrapped__") or inspect.isfunction(type(instance).__call__)


def _described_function(function: Any, seen: set[int]) -> Any:
    if not (node := _definition(function)):
        return None
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    scope = function.__globals__ | {name: cell.cell_contents for name, cell in cells}
    body = _body(node)
    parts = [part for statement in body for part in ast.walk(statement)]
    names = {part.id for part in parts if isinstance(part, ast.Name)}
    names -= {"__name__", "__file__", *_variables([*ast.walk(node.args), *parts])}
    named = [[name, _described(scope.get(name), seen)] for name in sorted(names)]
    return [_syntax(body), _described([function.__defaults__, function.__kwdefaults__], seen), named]


def _body(node: ast.FunctionDef | ast.Lambda) -> list[Any]:
    """Without its docstring."""
    if isinstance(node, ast.Lambda):
        return [node.body]
    return node.body[1:] if ast.get_docstring(node) else node.body


def _definition(function: Any) -> ast.FunctionDef | ast.Lambda | None:
    code = function.__code__
    if code.co_filename.startswith(_LIBRARIES):
        return None
    try:
        tree = ast.parse("".join(inspect.findsource(code)[0]))
    except (OSError, SyntaxError):
        return None
    found = [
        node
        for node in ast.walk(tree)
        if isinstance(node, (ast.FunctionDef, ast.Lambda))
        and getattr(node, "name", "<lambda>") == code.co_name
        and min(part.lineno for part in [node, *getattr(node, "decorator_list", [])]) == code.co_firstlineno
    ]
    return found[0] if len(found) == 1 else None  # a line may have several lambdas


def _variables(parts: list[ast.AST]) -> Iterator[str]:
    """The names of arguments and locals, and of the caches and counters that the code writes to."""
    for part in parts:
        match part:
            case ast.arg(name) | ast.Name(name, ast.Store()):
                yield name
            case ast.Subscript(value=ast.Name(name), ctx=ast.Store()):
                yield name
            case ast.Attribute(value=ast.Name(name), attr=method) if method in _MUTATORS:
                yield name


def _syntax(node: Any) -> Any:
    """Unlike `ast.dump`, it leaves out empty fields, which each release of Python adds to."""
    if isinstance(node, list):
        return [_syntax(item) for item in node]
    if not isinstance(node, ast.AST):
        return node
    fields = [[name, _syntax(value)] for name, value in ast.iter_fields(node) if value not in (None, [])]
    return [type(node).__name__, *fields]
