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

MOST_WORDS_IN_ITEM = 6  # on average. Product names are shorter, and a list of sentences is prose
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
    rf"""\s*+(?:u?({_QUOTED})|np\.\w+\((?:({_QUOTED})|([^()]*))\)|((?:\.\.\.|None|nan)(?=\s+['"])|[^,'"\[\]{{}}(][^,"\[\]{{}}]*+))"""
    r"\s*+,?",
    re.DOTALL,
)
_SPACED_NUMBERS = re.compile(r"(?:\s*+(?:-?\d++(?:\.\d*+)?(?:e[+-]\d++)?|nan|\.\.\.)(?!\S))++\s*+")
_WHOLE_FLOAT = re.compile(r"(-?\d+)\.0?")  # as pandas and NumPy write integers with a gap among them
_QUOTED_ITEM = re.compile(_QUOTED, re.DOTALL)
_ABRIDGED = re.compile(r"[\s,]\.\.\.[\s,\]]|\d\.\d*e\+\d")  # NumPy leaves out items of a long array, and rounds
_SIMPLE_ITEM = r"""(-?\d+|'[^\s,'"\\][^,'"\\]*'|"[^\s,'"\\][^,'"\\]*")"""
_SIMPLE_LIST = rf"^([\[{{]({_SIMPLE_ITEM}(, ?{_SIMPLE_ITEM})*)?[\]}}])?$"  # Arrow can split these at their commas
_ASIDE = re.compile(r"""\((?!u?['"]|np\.|None|-?\d|\))""")  # prose in round brackets, and no tuple
_NESTED = re.compile(r"""\s*\[\s*[\[{(]\s*(?:['"]|-?\d+\s*[,\s]\s*[-\d'"]).*[\]})]\s*\]\s*""", re.DOTALL)


def holds_lists(sample: Sequence[str]) -> bool:
    """Whether most rows of `sample` are lists. A remark in brackets, such as `[deleted]`, proves nothing."""
    texts = [text for text in map(str.strip, sample) if text not in _EMPTY]
    if 2 * sum(text[-1] in "]})" for text in texts) <= len(texts):
        return False
    if 2 * sum(bool(_NESTED.fullmatch(text)) for text in texts) > len(texts):
        return True
    lists = {text: items for text in texts if (items := list_items(text)) is not None}
    words = [len(item.split()) for found in lists.values() for item in found if item]
    return (
        2 * sum(text in lists for text in texts) > len(texts)
        and any(len(found) > 1 or text[1] in "'\"" for text, found in lists.items())
        and sum(words) <= MOST_WORDS_IN_ITEM * len(words)
    )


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
                "integers: save the lists as arrays in Parquet or JSON Lines, say what a token is with --pattern, "
                "or drop such rows with --skip-malformed"
            )
    return pa.array(lists, pa.large_list(pa.large_string()))


def _split_simple_lists(texts: pa.Array) -> pa.Array:
    insides = pc.ascii_trim(texts, "[]{}")
    lists = pc.split_pattern(pc.if_else(pc.equal(insides, ""), None, insides), ",")
    return pa.ListArray.from_arrays(lists.offsets, pc.utf8_trim_whitespace(pc.ascii_trim(lists.values, " '\"")))


def list_items(text: str) -> list[str | None] | None:
    """None if `text` is no flat list."""
    if (text := text.strip()) in _EMPTY:
        return []
    if call := _CONSTRUCTOR.fullmatch(text):
        text = call[1] or call[2] or call[3]
    elif _ASIDE.match(text):
        return None
    if text[0] + text[-1] not in ("[]", "()", "{}"):
        return None
    inside = text[1:-1].strip()
    if _SPACED_NUMBERS.fullmatch(inside):
        return [_bare(number) for number in inside.split()]
    items, position = [], 0
    while position < len(inside):
        if not (found := _ITEM.match(inside, position)) or inside.startswith(":", found.end()):  # a dictionary
            return None
        quoted = found[1] or found[2]
        try:
            items.append(_unquoted(quoted).strip() or None if quoted else _bare((found[3] or found[4] or "").strip()))
        except (ValueError, SyntaxError):
            return None
        position = found.end()
    return items


def _bare(item: str) -> str | None:
    if item in _MISSING or not item:
        return None
    return whole[1] if (whole := _WHOLE_FLOAT.fullmatch(item)) else item


def _unquoted(literal: str) -> str:
    if "\\" not in literal:
        return literal[1:-1]
    # Python writes \x and \U escapes. JSON writes \/, and a character past U+FFFF as two escapes.
    is_python = literal[0] == "'" or re.search(r"\\[xU]", literal)
    item: str = ast.literal_eval(literal) if is_python else json.loads(literal, strict=False)
    item.encode()  # refuses half of a character
    return item
