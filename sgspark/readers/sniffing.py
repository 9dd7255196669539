"""Refusing files that are named like a corpus but are not one: records with no extension, and sgspark's own output."""

import csv
import posixpath
import re
import statistics
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from sgspark.config import Config
from sgspark.errors import InputError
from sgspark.io.compression import codec_of, open_decompressed
from sgspark.io.listing import InputFile
from sgspark.io.location import Location
from sgspark.option_names import option
from sgspark.readers import columnar
from sgspark.readers.columns import normalized_name
from sgspark.readers.csv_layout import SEPARATORS
from sgspark.readers.filetypes import COLUMNAR, format_of
from sgspark.readers.lines import reading
from sgspark.text.item_lines import is_inside_ids

MAX_FILES = 200
HEAD_BYTES = 1 << 16
HEAD_LINES = 200
THREADS = 16
NEARLY_ALL = 0.9
MIN_RECORDS = 3
MIN_RATINGS = 20  # fewer rows of small numbers may be ids
PROSE_WORDS = 4  # in a field, on average

_OWN_MANIFESTS = ("model.json", "prepared.json", "store.json", "projector_config.pbtxt")
_OWN_TABLES = (
    ["word", "count"],
    ["word", "vector"],
    ["word", "count", "vector"],
    ["word", "rank", "neighbor", "similarity"],
)
_OWN_PAGE = re.compile(r"\s*<!doctype html>.{,1000}sgspark", re.IGNORECASE | re.DOTALL)
_COLUMN_NAME = re.compile(r"(user|item|order|session|product|customer|movie)?id|user|item|text|label|timestamp|rating")
_JSON_OBJECT = re.compile(r"""\s*\[?\s*\{\s*(["'])[^"'\n]*\1\s*:""")
_DECIMAL = r"-?\d+(?:\.\d+)?(?:e[+-]?\d+)?"
_VECTOR = re.compile(rf"\S+(?:[ \t]{_DECIMAL})++\s*")
_KINDS = {
    # Dates, and Unix times from 1995 to 2033 in seconds or milliseconds.
    "time": re.compile(
        r"(\d{4}-\d\d-\d\d|\d\d?[/.]\d\d?[/.]\d{4})([T ][\d:.+Z-]+)?|([89]\d{8}|1\d{9})(\d{3})?(\.\d+)?"
    ),
    "number": re.compile(_DECIMAL),
}
_RATING = re.compile(r"[0-5](\.[05])?")


def check_contents(files: Sequence[InputFile], config: Config) -> None:
    """Looks at the start of up to `MAX_FILES` files. If the user set the format to text, nothing is checked."""
    if config.input.format == "text":
        return
    suspects = _likeliest_strays([file for file in files if file.size])
    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(lambda file: _check(file.location, config), suspects))


def _likeliest_strays(files: list[InputFile]) -> list[InputFile]:
    """The files with the rarest extensions and the rarest names, digits aside."""

    def extension(file: InputFile) -> str:
        return posixpath.splitext(file.location.name)[1]

    def without_digits(file: InputFile) -> str:
        return re.sub(r"\d+", "", file.location.name)

    extensions, names = Counter(map(extension, files)), Counter(map(without_digits, files))
    by_rarity = sorted(files, key=lambda file: (extensions[extension(file)], names[without_digits(file)], -file.size))
    return by_rarity[:MAX_FILES]


def _check(file: Location, config: Config) -> None:
    format = format_of(file, config.input)
    has_named_columns = config.is_graph or (format != "text" and (config.input.column or config.events.item))
    if has_named_columns and file.name not in _OWN_MANIFESTS:
        return  # its reader will insist on those columns
    if format in COLUMNAR:
        if not codec_of(file) and [column.name for column in columnar.columns(file, config.input, [])] in _OWN_TABLES:
            raise _not_a_corpus(file, "a model's words or vectors")
        return
    head, lines = _read_head(file, config.input.encoding)
    is_manifest = (file.name in _OWN_MANIFESTS or head.startswith('{"class"')) and '"sgspark_version"' in head
    if is_manifest or _OWN_PAGE.match(head):
        raise _not_a_corpus(file, "a part of sgspark's own output")
    if lines and _are_vectors(lines):
        raise _not_a_corpus(file, "word vectors")
    # A user's function may be there to parse the records.
    if lines and format == "text" and not config.tokenizer.function and (found := _records_in(lines)):
        what, remedy = found
        raise InputError(
            f"{file} is plain text by its name, but holds {what}, as in {lines[0][:60]!r}: give {remedy}, "
            f"leave it out, or give {option('format', 'text')} to read it as text all the same"
        )


def _read_head(file: Location, encoding: str) -> tuple[str, list[str]]:
    """The start of a file, and the whole lines in it that are not blank."""
    with reading(file), open_decompressed(file) as stream:
        content = stream.read(HEAD_BYTES)
    head = content.decode(encoding, errors="replace").removeprefix("\ufeff")
    lines = [line for line in re.split(r"[\r\n]+", head) if line.strip()]
    if len(content) == HEAD_BYTES and len(lines) > 1:
        lines.pop()  # it is cut short
    return head, lines[:HEAD_LINES]


def _not_a_corpus(file: Location, what: str) -> InputError:
    return InputError(
        f"{file} holds {what}, not a corpus: move it out of the input, "
        f"or give {option('format', 'text')} if it is plain text"
    )


def _are_vectors(lines: list[str]) -> bool:
    """word2vec's text and binary formats, which start with their shape, and GloVe's, which does not."""
    shape = re.fullmatch(r"\d+ (\d+) ?", lines[0])
    rows = lines[1:] if shape else lines
    if shape and rows and re.search(r"[\x00-\x08]", "".join(rows)):
        return True
    widths = {len(row.split()) - 1 for row in rows}
    if len(widths) != 1 or not all(map(_VECTOR.fullmatch, rows)):
        return False
    values = [value for row in rows for value in row.split()[1:]]
    if shape and widths == {int(shape[1])}:
        return any("." in value for value in values)
    return any(value.startswith("-0.") for value in values)  # ids may be decimals, but are not negative


def _records_in(lines: list[str]) -> tuple[str, str] | None:
    """What the lines hold and the options that read it, or None for prose and for lines of items."""
    if re.match(r"PAR1[\x00-\x1f]", lines[0]):
        return "Parquet", option("format", "parquet")
    is_document = lines[0].strip() in ("{", "[", "[{") and _JSON_OBJECT.match("".join(lines[:3]))
    if is_document or 2 * sum(bool(_JSON_OBJECT.match(line)) for line in lines) > len(lines):
        return "JSON", option("format", "jsonl")
    lines = [line for line in lines if not line.startswith(("# ", "% "))]
    present = [separator for separator in SEPARATORS if any(separator in line for line in lines)]
    for separator in present or [" "]:
        if _are_delimited(lines, separator):
            settings = option("format", "csv")
            if separator == " ":
                settings += f", {option('input.separator', ' ')}"
            remedy = f"{settings} and the columns to read (with no header, {option('input.header', False)})"
            return f"records with {separator!r} between their fields", remedy
    return None


def _are_delimited(lines: list[str], separator: str) -> bool:
    """Whether the lines are records. Baskets of one size have a fixed width too, but their columns are all alike."""
    if not lines or sum(separator in line for line in lines) < NEARLY_ALL * len(lines):
        return False
    if separator == "::":
        rows = [line.split(separator) for line in lines]
    else:
        rows = [next(csv.reader([line], delimiter=separator)) for line in lines]
    width = statistics.mode(map(len, rows))
    rows = [[field.strip() for field in row] for row in rows if len(row) == width]
    if width < 2 or len(rows) < NEARLY_ALL * len(lines) or is_inside_ids(separator, lines):
        return False
    if separator == "\x01" or (separator == "::" and all(row[0].isdigit() for row in rows)):  # Hive, MovieLens
        return True
    if len(rows) < MIN_RECORDS:
        return False
    columns = list(zip(*rows[1:], strict=True))  # the first row may be a header
    kinds = [_kind(column) for column in columns]
    if _has_ratings(columns) or _has_times(columns, kinds):
        return True
    if separator == " ":
        return False
    if _is_header(rows[0], rows[1:]):
        return True
    has_numbers = "number" in kinds or "time" in kinds
    has_labels = separator not in ",;" and "prose" in kinds and "word" in kinds  # prose has commas of its own
    return has_labels or (has_numbers and not {"word", "name", "prose"}.isdisjoint(kinds))


def _kind(column: Sequence[str]) -> str:
    """time, number, word, name or prose, if nearly all the values agree; otherwise mixed."""
    values = [value for value in column if value]
    for kind, pattern in _KINDS.items():
        if values and sum(bool(pattern.fullmatch(value)) for value in values) >= NEARLY_ALL * len(values):
            return kind
    if not values or any(map(_KINDS["number"].fullmatch, values)):
        return "mixed"
    words = statistics.fmean(len(value.split()) for value in values)
    if words >= PROSE_WORDS:
        return "prose"
    return "word" if words == 1 else "name"


def _has_times(columns: Sequence[Sequence[str]], kinds: list[str]) -> bool:
    """Whether one column has times and another has none. Long ids look like Unix times too, but in every column."""
    return "time" in kinds and any(not any(map(_KINDS["time"].fullmatch, column)) for column in columns)


def _has_ratings(columns: Sequence[Sequence[str]]) -> bool:
    """A user, an item, and a rating from 0 to 5."""
    if len(columns) not in (3, 4) or len(columns[0]) < MIN_RATINGS:
        return False
    items, ratings = columns[1:3]
    is_rating = _RATING.fullmatch
    return all(map(is_rating, ratings)) and 2 * sum(not is_rating(item) for item in items) > len(items)


def _is_header(first: list[str], others: list[list[str]]) -> bool:
    is_repeated = any(field in first for row in others for field in row if field)
    return not is_repeated and any(_COLUMN_NAME.fullmatch(normalized_name(name)) for name in first)
