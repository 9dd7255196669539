"""Lines of items: what separates the items, and how such lines differ from prose."""

import csv
import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

SEPARATORS = ("\t", "|", ";", ",")  # a tie goes to the first, since a name is likelier to hold the last
# With more lines like `whole milk` than this for each like `whole milk,bread`, spaces are the separator.
MAX_LONE_ITEMS_PER_BASKET = 10
MIN_IDS_WITHOUT_DIGITS = 100  # a few ids with no digit, such as `red-wine`, may be hyphenated words
_COMPOUND_ID = re.compile(r"\w++(?:[-./:#+@=~|]++\w++)++")  # what the tokenizer for words would cut up


def separator_of(lines: Sequence[str]) -> str | None:
    """What stands between the items of these lines, or None for any white space."""
    lines = [line.strip() for line in lines]
    lines_with = {separator: sum(separator in line for line in lines) for separator in SEPARATORS}
    lines_with = {
        separator: count for separator, count in lines_with.items() if count and not is_inside_ids(separator, lines)
    }
    if not lines_with:
        return None
    separator = max(lines_with, key=lines_with.__getitem__)
    spaced = sum(" " in line and separator not in line for line in lines)
    return separator if spaced <= MAX_LONE_ITEMS_PER_BASKET * lines_with[separator] else None


def is_inside_ids(separator: str, lines: Sequence[str]) -> bool:
    """Whether `separator` is part of the ids, as in `shop|1 shop|2`: every id holds it equally often."""
    between = re.compile(r"[ ,]+" if separator in ("|", "::") else " +")
    ids = [piece for line in lines for piece in between.split(line) if piece]
    counts = {piece.strip(separator).count(separator) for piece in ids}
    return separator != "\t" and len(ids) > len(lines) and len(counts) == 1 and counts != {0}


def split_items(lines: pa.Array, sample: Sequence[str]) -> pa.Array:
    """Each line's items, without the spaces around them. An empty item is null."""
    separator = separator_of(sample)
    if not separator:
        lists = pc.utf8_split_whitespace(lines)
    elif pc.any(pc.match_substring(lines, '"')).as_py():
        lists = pa.array([_quoted_items(line or "", separator) for line in lines.to_pylist()], pa.list_(pa.string()))
    else:
        lists = pc.split_pattern(pc.replace_substring(lines, "\n", separator), separator)
    items = pc.utf8_trim_whitespace(lists.values)
    return pa.ListArray.from_arrays(lists.offsets, pc.if_else(pc.equal(items, ""), None, items))


def items_of(line: str) -> list[str]:
    """`split_items` for a single line."""
    separator = separator_of([line])
    if not separator:
        return line.split()
    return [item for item in map(str.strip, _quoted_items(line, separator)) if item]


def _quoted_items(line: str, separator: str) -> list[str]:
    """As a spreadsheet saves them: `"milk, whole",bread`."""
    try:
        rows = csv.reader(line.split("\n"), delimiter=separator, skipinitialspace=True, strict=True)
        return [item for row in rows for item in row]
    except csv.Error:  # the quote is part of a name
        return line.split(separator)


def holds_ids(sample: Sequence[str]) -> bool:
    """Whether over a third of the items are like `SKU-A-12`. Prose has few such words."""
    items = split_items(pa.array(sample, pa.string()), sample).flatten().drop_null().to_pylist()
    compound = [item for item in items if _COMPOUND_ID.fullmatch(item)]
    if len(compound) < MIN_IDS_WITHOUT_DIGITS:
        compound = [item for item in compound if re.search(r"\d", item)]
    return 3 * len(compound) > sum(len(item.split()) for item in items)
