"""Lists written as text, as a CSV file or a string column holds them.

['a', 'b']  ('a', 'b')  {'a', 'b'}    Python         ['a' 'b']  [1 2]  array([1, 2])    NumPy
["a", "b"]  [1, 2]                    JSON           {a,"b c"}                          Postgres
[a, b]  WrappedArray(a, b)            Spark          c("a", "b")                        R
"""

import ast
import json
import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from sgspark.errors import InputError
from sgspark.option_names import option

MAX_WORDS_PER_ITEM = 6  # on average. Product names are shorter, and a list of sentences is prose
_MISSING = {"None", "null", "NULL", "nan", "NaN", "<NA>", "NA", "\\N"}
_EMPTY = {"", "set()", "frozenset()", "character(0)", *_MISSING}
_CONSTRUCTOR = re.compile(
    r"(?:np\.)?(?:array|tensor|list|frozenset|set)\(([\[{].*[\]}])(?:,\s*dtype=[^()]*)?\)"
    r"|(?:c|List|ArraySeq|WrappedArray)(\(.*\))|ARRAY(\[.*\])",
    re.DOTALL,
)
_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
# An item, and the comma or the space after it. A bare item may hold spaces, apostrophes and round brackets.
_ITEM = re.compile(
    r"\s*+(?:"
    rf"u?(?P<quoted>{_QUOTED})"
    rf"|np\.\w+\((?:(?P<numpy_quoted>{_QUOTED})|(?P<numpy_bare>[^()]*))\)"
    r"""|(?P<bare>(?:\.\.\.|None|nan)(?=\s+['"])|[^,'"\[\]{}(][^,"\[\]{}]*+)"""
    r")\s*+,?",
    re.DOTALL,
)
_SPACED_NUMBERS = re.compile(r"(?:\s*+(?:-?\d++(?:\.\d*+)?(?:e[+-]\d++)?|nan|\.\.\.)(?!\S))++\s*+")
_WHOLE_FLOAT = re.compile(r"(-?\d+)\.0?")  # as pandas and NumPy write integers if any is missing
_QUOTED_ITEM = re.compile(_QUOTED, re.DOTALL)
_ABRIDGED = re.compile(r"[\s,]\.\.\.[\s,\]]|\d\.\d*e\+\d")  # NumPy leaves out items of a long array, and rounds
_SIMPLE_ITEM = r"""(-?\d+|'[^\s,'"\\][^,'"\\]*'|"[^\s,'"\\][^,'"\\]*")"""
_SIMPLE_LIST = rf"^([\[{{]({_SIMPLE_ITEM}(, ?{_SIMPLE_ITEM})*)?[\]}}])?$"  # Arrow can split these at their commas
_ASIDE = re.compile(r"""\((?!u?['"]|np\.|None|-?\d|\))""")  # prose in round brackets, and no tuple
_NESTED = re.compile(r"""\s*\[\s*[\[{(]\s*(?:['"]|-?\d+\s*[,\s]\s*[-\d'"]).*[\]})]\s*\]\s*""", re.DOTALL)


def holds_lists(sample: Sequence[str]) -> bool:
    """Whether most rows of `sample` are lists. A remark in brackets, such as `[deleted]`, proves nothing."""
    texts = [text for text in map(str.strip, sample) if text not in _EMPTY]
    half = len(texts) / 2
    if sum(text[-1] in "]})" for text in texts) <= half:
        return False
    if sum(bool(_NESTED.fullmatch(text)) for text in texts) > half:
        return True  # so that `parse_lists` refuses them
    lists = {text: items for text in texts if (items := list_items(text)) is not None}
    most_parse = sum(text in lists for text in texts) > half
    only_remarks = all(len(items) <= 1 and text[1] not in "'\"" for text, items in lists.items())
    word_counts = [len(item.split()) for items in lists.values() for item in items if item]
    return most_parse and not only_remarks and sum(word_counts) <= MAX_WORDS_PER_ITEM * len(word_counts)


def parse_lists(texts: pa.Array, skip_malformed: bool) -> pa.Array:
    """An array of each row's items. Malformed rows stop the run, or are left out."""
    if pc.all(pc.match_substring_regex(texts, _SIMPLE_LIST)).as_py():
        return _split_simple_lists(texts)
    lists = []
    for text in texts.to_pylist():
        items = list_items(text or "")
        if items is not None and not _ABRIDGED.search(_QUOTED_ITEM.sub("", text or "")):
            lists.append(items)
        elif not skip_malformed:
            raise InputError(
                f"the column holds lists written as text, and {text!r:.80} is not a whole list of strings or "
                "integers: save the lists as arrays in Parquet or JSON Lines, say what a token is with "
                f"{option('pattern')}, or drop such rows with {option('skip_malformed', True)}"
            )
    return pa.array(lists, pa.large_list(pa.large_string()))


def _split_simple_lists(texts: pa.Array) -> pa.Array:
    insides = pc.ascii_trim(texts, "[]{}")
    lists = pc.split_pattern(pc.if_else(pc.equal(insides, ""), None, insides), ",")
    return pa.ListArray.from_arrays(lists.offsets, pc.utf8_trim_whitespace(pc.ascii_trim(lists.values, " '\"")))


def list_items(text: str) -> list[str | None] | None:
    """The items, with None for a missing one. None if `text` is not a flat list."""
    text = text.strip()
    if text in _EMPTY:
        return []
    if call := _CONSTRUCTOR.fullmatch(text):
        text = call[1] or call[2] or call[3]
    elif _ASIDE.match(text):
        return None
    if text[0] + text[-1] not in ("[]", "()", "{}"):
        return None
    inside = text[1:-1].strip()
    if _SPACED_NUMBERS.fullmatch(inside):
        return [_unquoted_item(number) for number in inside.split()]
    items, position = [], 0
    while position < len(inside):
        found = _ITEM.match(inside, position)
        if not found or inside.startswith(":", found.end()):  # a colon follows a dictionary's key
            return None
        try:
            items.append(_item_value(found))
        except (ValueError, SyntaxError):
            return None
        position = found.end()
    return items


def _item_value(found: re.Match[str]) -> str | None:
    if quoted := found["quoted"] or found["numpy_quoted"]:
        return _string_value(quoted).strip() or None
    return _unquoted_item((found["numpy_bare"] or found["bare"] or "").strip())


def _unquoted_item(item: str) -> str | None:
    if item in _MISSING or not item:
        return None
    return whole[1] if (whole := _WHOLE_FLOAT.fullmatch(item)) else item


def _string_value(literal: str) -> str:
    if "\\" not in literal:
        return literal[1:-1]
    # Python writes \x and \U escapes. JSON writes \/, and a character past U+FFFF as two escapes.
    is_python = literal[0] == "'" or re.search(r"\\[xU]", literal)
    item: str = ast.literal_eval(literal) if is_python else json.loads(literal, strict=False)
    item.encode()  # refuses half of a character
    return item
