"""A model's plain counts: for each item, the items that were most often found with it."""

import functools

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sgspark.ragged import Lists, list_numbers, offsets_of, take_lists


class Companions:
    def __init__(self, content: pa.Buffer) -> None:
        self.content = content  # of the file, which is parsed only if it is needed

    @functools.cached_property
    def table(self) -> pa.Table:
        """`row`, `companion` and `weight`, in order of row."""
        return pq.ParquetFile(self.content).read().combine_chunks()

    @functools.cached_property
    def _arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rows, companions, weights = (np.from_dlpack(column.combine_chunks()) for column in self.table.columns)
        return offsets_of(rows, int(rows.max(initial=0)) + 2), companions, weights  # the last list is empty

    def of(self, queries: Lists, weights: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The companions of each query's rows, as rising keys `query * words + companion`, and their weighted shares.

        `counts` are the vocabulary's.
        """
        offsets, companions, found = self._arrays
        taken, places = take_lists(offsets, None, np.minimum(queries.values, len(offsets) - 2))
        term = list_numbers(taken)
        keys = list_numbers(queries.offsets)[term] * len(counts) + companions[places]
        keys, inverse = np.unique(keys, return_inverse=True)
        return keys, np.bincount(inverse, weights[term] * found[places] / counts[queries.values[term]], len(keys))
