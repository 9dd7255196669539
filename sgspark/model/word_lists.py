"""Small text files that users write by hand or save from a spreadsheet."""

import csv

import pyarrow as pa
import pyarrow.parquet as pq

from sgspark.errors import InputError
from sgspark.io.listing import check_not_a_pipe, find_files
from sgspark.io.location import Location, PathLike
from sgspark.text.keys import texts_of


def read_lines(path: PathLike) -> list[tuple[int, str]]:
    """The number and the trimmed text of each line that is not blank."""
    check_not_a_pipe(path)
    file = Location.of(path)
    if not file.info().is_file:
        raise InputError(f"{file} is not a file: check the path")
    try:
        lines = [line.decode("utf-8-sig").strip() for line in file.read().to_pybytes().splitlines()]
    except UnicodeError:
        raise InputError(f"{file} is not UTF-8 text: save it as that") from None
    return [(number, line) for number, line in enumerate(lines, 1) if line]


def read_words(path: PathLike, may_be_empty: bool = False) -> list[str]:
    """A word on each line of a text file, or the one column of a Parquet file or folder."""
    place = Location.of(path)
    if place.is_folder() or place.name.lower().endswith(".parquet"):
        words = [word for file in find_files([path]) for word in _read_column(file.location)]
    else:
        words = [_unquoted(line) for _, line in read_lines(path)]
    if not words and not may_be_empty:
        raise InputError(f"{place} is empty: give it a word on each line")
    return words


def _unquoted(line: str) -> str:
    """A spreadsheet quotes a word that holds a comma or a quote."""
    is_quoted = len(line) > 2 and line[0] == line[-1] == '"'
    return next(csv.reader([line]))[0] if is_quoted else line


def _read_column(file: Location) -> list[str]:
    try:
        table = pq.ParquetFile(file.open()).read()
        if table.num_columns > 1 and "word" not in table.column_names:
            raise InputError(f"{file} has the columns {', '.join(table.column_names)}: keep one, or call one `word`")
        words = table["word" if table.num_columns > 1 else 0].drop_null()
        return texts_of(words.to_numpy()) if pa.types.is_floating(words.type) else words.cast(pa.string()).to_pylist()
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{file} is not a Parquet table of words ({error}): check the file") from None
