"""What executors do with a shipped model: the mean vector of each row, and the table of all vectors."""

import uuid
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.ml.functions import array_to_vector
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame, functions
from scipy.sparse import csr_array

from sgspark.batching import batches
from sgspark.engines.protocol import Shared
from sgspark.model.embeddings import Embeddings
from sgspark.model.formats import as_lists
from sgspark.text.tokenizer import ready_tokens, tokenize

GROUP_BYTES = 48 << 20  # of the rows that are averaged at once, and their means


def mean_vectors(model: Embeddings, rows: pa.Array) -> np.ndarray:
    """For each row of text or tokens, the mean of its known words' vectors, or zeros if it has none."""
    is_text = pa.types.is_string(rows.type) or pa.types.is_large_string(rows.type)
    tokens = tokenize(rows, model.card.tokenizer) if is_text and model.card.tokenizer else ready_tokens(rows)
    if not is_text and model.card.tokenizer:  # as in `embed`, the item `Bag!` is the word `bag`
        tokens = tokens._replace(words=pa.array(_respelled(model, tokens.words.to_pylist()), pa.large_string()))
    tokens = model.with_phrases(tokens)
    ids = model.rows_of(tokens.words.to_pylist())[tokens.ids]
    unknown_before = np.searchsorted(np.flatnonzero(ids < 0), tokens.offsets)  # each row's start
    offsets = (tokens.offsets - unknown_before).astype(np.int32)
    known = ids[ids >= 0]
    occurrences = csr_array((np.ones(len(known), np.float32), known, offsets), shape=(len(rows), len(model)))
    sums = occurrences @ model.vectors
    sums /= np.diff(offsets).clip(min=1).astype(np.float32)[:, None]
    return sums


def _respelled(model: Embeddings, words: list[str]) -> list[str]:
    """Each word as the vocabulary spells it, or unchanged if it is unknown."""
    rows = [model.get_index(word, default=-1) for word in words]
    return [word if row < 0 else model.words[row] for word, row in zip(words, rows, strict=True)]


def means_of(column: Column, is_text: bool, shared: Shared[Embeddings]) -> Column:
    """A column of Spark's vectors. No other column leaves the JVM."""
    column = column if is_text else column.cast("array<string>")  # pandas would turn ids beside a null into floats

    def by_arrow(arrays: Iterator[pa.Array]) -> Iterator[pa.Array]:
        """A distinct word is looked up once for each group of Spark's batches, so larger groups are faster."""
        model = shared.value
        for group in batches(arrays, GROUP_BYTES, lambda rows: rows.nbytes + len(rows) * model.dim * 8):
            yield _as_spark_vectors(mean_vectors(model, pa.concat_arrays(group)))

    def by_pandas(rows: pd.Series) -> pd.Series:
        rows = pa.array(list(rows), pa.string() if is_text else pa.list_(pa.string()), from_pandas=True)
        return as_lists(mean_vectors(shared.value, rows)).to_pandas()

    udfs: Any = functions
    if hasattr(udfs, "arrow_udf"):  # since Spark 4.1
        return udfs.arrow_udf(by_arrow, VectorUDT())(column)
    return array_to_vector(udfs.pandas_udf(by_pandas, "array<float>")(column))


def _as_spark_vectors(matrix: np.ndarray) -> pa.Array:
    """In Spark's own layout, which spares the JVM a pass over them."""
    is_dense = np.ones(len(matrix), np.int8)
    sparse_size = pa.nulls(len(matrix), pa.int32())
    sparse_indices = pa.nulls(len(matrix), pa.list_(pa.int32()))
    values = as_lists(matrix.astype(np.float64))
    return pa.StructArray.from_arrays([is_dense, sparse_size, sparse_indices, values], VectorUDT.sqlType().names)


def row_by_row(dataset: DataFrame) -> DataFrame:
    """The same rows, in the same order and partitions, but no longer straight from a scan of columns.

    On such a scan, Spark 4.3 turns a UDF's rows back into columns, which is slow, and fails if any holds vectors.
    """
    name = f"_{uuid.uuid4().hex}"
    return dataset.select("*", functions.explode(functions.array(functions.lit(0))).alias(name)).drop(name)


def vector_rows(shared: Shared[Embeddings], numbers: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for rows in (batch.column(0).to_numpy() for batch in numbers):
        words = shared.value.vocabulary["word"].take(rows).combine_chunks()
        yield pa.record_batch({"word": words, "vector": as_lists(shared.value.vectors[rows])})
