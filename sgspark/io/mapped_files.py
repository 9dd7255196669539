"""Files as memory maps, so that a process can work through one that is larger than its memory.

A page of a map stays in the process once it has been read. So code that passes over a whole map calls `let_go`.
"""

import mmap
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from sgspark.io.location import Location

LARGE_BYTES = 256 << 20  # a smaller file may stay in memory whole
BLOCK_BYTES = 4 << 20
SCATTERED_ROWS = 2048  # read between two calls of `let_go`: each can bring in 64 kB or more of its neighbours

_large_maps: weakref.WeakKeyDictionary[mmap.mmap, int] = weakref.WeakKeyDictionary()  # with their addresses


def map_file(file: Location) -> pa.Buffer:
    """The content of `file`. A large one that is not local is first copied to a temporary file."""
    with file.open() as stream:
        if stream.size() < LARGE_BYTES:
            return file.read(mapped=True)
        with Path(file.path).open("rb") if file.is_local else _temporary_copy(stream) as local:
            mapping = mmap.mmap(local.fileno(), 0, access=mmap.ACCESS_READ)
    content = pa.py_buffer(mapping)
    _large_maps[mapping] = content.address
    return content


def let_go(array: np.ndarray) -> None:
    """If `array` lies in a large map, leave the pages that have been read to the system's cache. They stay readable."""
    for mapping, address in list(_large_maps.items()):
        if address <= array.ctypes.data < address + len(mapping):
            mapping.madvise(mmap.MADV_DONTNEED)


def row_blocks(array: np.ndarray) -> Iterator[slice]:
    """All the rows of `array`, a few megabytes at a time, of which only the latest stay in memory."""
    rows = max(1, BLOCK_BYTES // max(1, array[:1].nbytes))
    for number, start in enumerate(range(0, len(array), rows), 1):
        yield slice(start, start + rows)
        if number % 16 == 0 or start + rows >= len(array):
            let_go(array)


def take_rows(matrix: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`matrix[rows]`, leaving none of a large map in memory."""
    if not _large_maps:
        return matrix[rows]
    taken = np.empty((rows.size, matrix.shape[1]), matrix.dtype)
    for start in range(0, rows.size, SCATTERED_ROWS):
        taken[start : start + SCATTERED_ROWS] = matrix[rows.flat[start : start + SCATTERED_ROWS]]
        let_go(matrix)
    return taken.reshape(*rows.shape, matrix.shape[1])


def _temporary_copy(stream: pa.NativeFile) -> BinaryIO:
    copy = tempfile.TemporaryFile()  # noqa: SIM115 (the caller closes it)
    shutil.copyfileobj(stream, copy, 16 * BLOCK_BYTES)
    copy.flush()
    return copy
