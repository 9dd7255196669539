"""What executors do with a broadcast model: the mean vector of each row, and the table of all vectors."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark import Broadcast
from pyspark.sql import Column, functions
from scipy.sparse import csr_array

from sgspark.data.tokenizer import ready_tokens, tokenize
from sgspark.model.embeddings import Embeddings
from sgspark.model.formats import as_lists


def mean_vectors(model: Embeddings, rows: pa.Array) -> np.ndarray:
    """For each row of text or tokens, the mean of its known words' vectors, or zeros if it has none."""
    is_text = pa.types.is_string(rows.type) or pa.types.is_large_string(rows.type)
    tokens = tokenize(rows, model.card.tokenizer) if is_text and model.card.tokenizer else ready_tokens(rows)
    ids = model.rows_of(tokens.words.to_pylist())[tokens.ids]
    offsets = (tokens.offsets - np.searchsorted(np.flatnonzero(ids < 0), tokens.offsets)).astype(np.int32)
    known = ids[ids >= 0]
    uses = csr_array((np.ones(len(known), np.float32), known, offsets), shape=(len(rows), len(model)))
    sums = uses @ model.vectors
    sums /= np.diff(offsets).clip(min=1).astype(np.float32)[:, None]
    return sums


def means_of(column: Column, is_text: bool, shared: "Broadcast[Embeddings]") -> Column:
    """A column of arrays. No other column leaves the JVM."""

    column = column if is_text else column.cast("array<string>")  # pandas would turn ids beside a null into floats

    def means(rows: pa.Array) -> pa.Array:
        return as_lists(mean_vectors(shared.value, rows))

    def by_pandas(rows: Any) -> Any:
        return means(
            pa.array(list(rows), pa.string() if is_text else pa.list_(pa.string()), from_pandas=True)
        ).to_pandas()

    udfs: Any = functions  # before Spark 4.1, Arrow batches reach a function of one column only by way of pandas
    udf, function = (udfs.arrow_udf, means) if hasattr(udfs, "arrow_udf") else (udfs.pandas_udf, by_pandas)
    return udf(function, "array<float>")(column)


def vector_rows(shared: "Broadcast[Embeddings]", batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for rows in (batch.column(0).to_numpy() for batch in batches):
        words = shared.value.vocabulary["word"].take(rows).combine_chunks()
        yield pa.record_batch({"word": words, "vector": as_lists(shared.value.vectors[rows])})
