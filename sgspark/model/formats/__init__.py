"""Other tools' files of vectors, a module for each family, and the pieces that their writers share."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def as_lists(vectors: np.ndarray) -> pa.Array:
    return pa.ListArray.from_arrays(np.arange(0, vectors.size + 1, vectors.shape[1]), vectors.ravel())


def decimal_rows(vectors: np.ndarray, separator: str) -> pa.Array:
    """Each vector as the shortest digits that read back as the same float32 values."""
    return pc.binary_join(as_lists(vectors).cast(pa.list_(pa.string())), separator)


def write_lines(stream: pa.NativeFile, *columns: pa.Array | bytes) -> None:
    """A line for each row, of the `columns` end to end."""
    parts = (column if isinstance(column, bytes) else column.cast("binary") for column in columns)
    lines = pc.binary_join_element_wise(*parts, b"\n", b"")
    stream.write(lines.buffers()[2][: lines.total_values_length])
