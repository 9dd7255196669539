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
from sgspark.model import means
from sgspark.model.embeddings import Embeddings
from sgspark.model.formats import as_lists

GROUP_BYTES = 48 << 20  # of the rows that are averaged at once, and their means


def mean_vectors(model: Embeddings, rows: pa.Array) -> np.ndarray:
    """Zeros for a row with no known word."""
    return means.mean_vectors(model, rows, _sparse_product)[0]


def _sparse_product(matrix: np.ndarray, offsets: np.ndarray, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Faster than NumPy alone, which is all that an install for serving has."""
    shape = len(offsets) - 1, len(matrix)
    return csr_array((weights, rows.astype(np.int32, copy=False), offsets.astype(np.int32)), shape=shape) @ matrix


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
