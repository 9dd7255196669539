"""Tables and sentences that the caller holds in Python. A corpus of them is written as Parquet, and read as a file."""

import itertools
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from sgspark.errors import EmptyInputError, InputError
from sgspark.io.location import Location
from sgspark.text.keys import as_text, is_collection, is_missing

BLOCK_ROWS = 1 << 14
LOOKED_AT = 100  # strings, to tell paths from sentences
_LIKE_A_PATH = re.compile(r"(\w+:/|[/~]|\.\.?/)\S.*|.*\.(txt|text|csv|tsv|jsonl?|parquet|orc|gz|bz2|xz|zst)|.*/.*\*.*")


def paths_or_tables(corpus: Any) -> list[Any] | Iterator[pa.Table]:
    """A list of paths, or else the corpus a table at a time. A generator is read only once."""
    if isinstance(corpus, (str, os.PathLike)):
        return [corpus]
    if hasattr(corpus, "to_frame"):  # a series
        corpus = corpus.to_frame("text")
    if isinstance(corpus, (pa.Array, pa.ChunkedArray)):
        corpus = {"text": corpus}
    if isinstance(corpus, Mapping) or hasattr(corpus, "__arrow_c_stream__") or hasattr(corpus, "columns"):
        return iter([as_arrow_table(corpus)])
    if not is_collection(corpus):
        raise InputError(f"the corpus must be paths, a table or sentences, and {type(corpus).__name__} is none of them")
    rows = iter(corpus)
    head = list(itertools.islice(rows, LOOKED_AT))
    rows = itertools.chain(head, rows)
    if any(isinstance(row, Mapping) for row in head):
        return iter([as_arrow_table(list(rows))])
    if any(map(is_collection, head)):
        return _tables(rows, are_tokens=True)
    if _are_sentences(head):
        return _tables(rows, are_tokens=False)
    for path in (paths := list(rows)):
        if not isinstance(path, (str, os.PathLike)):
            raise InputError(f"the corpus holds {path!r:.60}: give paths, texts, or a list of tokens for each sentence")
    return paths


def write_corpus(tables: Iterator[pa.Table], file: Location) -> None:
    if not len(first := next(tables)):
        raise EmptyInputError("the corpus has no rows: check the code that made it")
    with file.writing() as stream, pq.ParquetWriter(stream, first.schema, compression="lz4") as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(table, row_group_size=8 * BLOCK_ROWS)


def as_arrow_table(table: Any) -> pa.Table:
    """Of a pandas, Polars or Spark frame, an Arrow table, a mapping of columns or a list of rows."""
    try:
        if hasattr(table, "toPandas"):
            table = table.toArrow() if hasattr(table, "toArrow") else table.toPandas()
        if hasattr(table, "reset_index"):
            frame = table.reset_index(drop=not any(name and name not in table.columns for name in table.index.names))
            return pa.table({str(name): _from_pandas(column) for name, column in frame.items()})
        if isinstance(table, (list, tuple)) and all(isinstance(row, Mapping) for row in table):
            return pa.Table.from_struct_array(pa.array(table))
        return table.to_arrow() if hasattr(table, "to_arrow") else pa.table(table)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise InputError(
            f"cannot read the {type(table).__name__} as a table ({error}): give each column values of one type"
        ) from None


def _from_pandas(column: Any) -> pa.Array:
    """pandas lets a column mix numbers and strings, as ids often do. They become text, as in a CSV file."""
    try:
        return pa.array(column, from_pandas=True)
    except pa.ArrowException:
        return pa.array([list(map(as_text, cell)) if is_collection(cell) else as_text(cell) for cell in column])


def _are_sentences(rows: list[Any]) -> bool:
    """Whether any of them is several words, and is neither a file nor spelled like one."""
    texts = (row for row in rows if isinstance(row, str) and re.search(r"[\s,;|]", row))
    return any(not _LIKE_A_PATH.fullmatch(text) and not os.path.lexists(text) for text in texts)


def _tables(rows: Iterator[Any], are_tokens: bool) -> Iterator[pa.Table]:
    kind = pa.list_(pa.string()) if are_tokens else pa.string()
    while block := list(itertools.islice(rows, BLOCK_ROWS)):
        for row in block:
            if is_collection(row) != are_tokens and not is_missing(row):
                raise InputError(f"the corpus mixes texts and lists of tokens, as in {row!r:.60}: make them all alike")
        block = [list(row) if are_tokens and isinstance(row, (Iterator, set)) else row for row in block]
        try:
            column = pa.array(block, kind, from_pandas=True)
        except (pa.ArrowException, TypeError):  # ids that are numbers
            column = pa.array([list(map(as_text, row)) if is_collection(row) else as_text(row) for row in block], kind)
        yield pa.table({"text": column})
