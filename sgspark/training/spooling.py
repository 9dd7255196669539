"""Writing to remote storage while training goes on.

The weights keep changing, and a worker has no memory for a second copy. So they go to a spool file on a local disk,
which another thread uploads.
"""

import contextlib
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor

import numpy as np
import pyarrow as pa

from sgspark.io.checksums import FileDigest
from sgspark.io.location import Location
from sgspark.model.weights_file import WEIGHTS, write_weights
from sgspark.training.mounts import is_remote, scratch_disk

BLOCK_BYTES = 16 << 20
SPARE_ROOM = 2  # a spool file may take half of the free space

Blocks = Callable[[], Iterator[np.ndarray]]


class Uploader:
    """Runs writes in the order given. To a local disk, they run at once."""

    def __init__(self, folder: Location) -> None:
        self._pool = ThreadPoolExecutor(1) if is_remote(folder) else None
        self._pending: list[Future[None]] = []
        self._closing = threading.Event()

    def is_busy(self) -> bool:
        """It raises the error of any write that has failed."""
        while self._pending and self._pending[0].done():
            self._pending.pop(0).result()
        return bool(self._pending)

    def run(self, write: Callable[[], None]) -> None:
        """`write` is left out if the one before it fails."""
        if not self._pool:
            return write()
        before = self._pending[-1:]

        def in_turn() -> None:
            for future in before:
                future.result()
            write()

        self._pending.append(self._pool.submit(in_turn))

    def write_weights(self, folder: Location, rows: int, dim: int, blocks: Blocks) -> FileDigest:
        """Once it returns, the rows may change. With no room to spool them, it waits for the storage."""
        if self._pool and (spooled := _spool(rows, dim, blocks)):
            spool, digest = spooled
            self.run(lambda: self._upload(spool, folder))
            return digest
        folder.make_folder()
        return write_weights(folder, rows, dim, blocks())

    def close(self) -> None:
        """Finish the small writes, and give up a large one. Their errors no longer matter."""
        self._closing.set()
        if self._pool:
            self._pool.shutdown()

    def _upload(self, spool: pa.NativeFile, folder: Location) -> None:
        folder.make_folder()
        with spool, (folder / WEIGHTS).writing() as stream:
            while block := spool.read_buffer(BLOCK_BYTES):
                stream.write(block)
                if self._closing.is_set() and spool.tell() < spool.size():
                    raise CancelledError


def _spool(rows: int, dim: int, blocks: Blocks) -> tuple[pa.NativeFile, FileDigest] | None:
    """An open file of the weights. It has no name, so it vanishes with this process."""
    disk = scratch_disk()
    with contextlib.suppress(OSError):  # another worker may have filled the disk meanwhile
        if disk and shutil.disk_usage(disk).free > SPARE_ROOM * 8 * rows * dim:
            with tempfile.TemporaryDirectory(prefix="sgspark-spool-", dir=disk) as name:
                digest = write_weights(folder := Location.of(name), rows, dim, blocks())
                return (folder / WEIGHTS).open(), digest
    return None
