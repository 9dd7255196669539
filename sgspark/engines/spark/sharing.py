"""Values too large to broadcast. Spark would give each Python worker its own copy; here they all map one file."""

import fcntl
import functools
import itertools
import os
import pickle
import shutil
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pyspark import SparkFiles, cloudpickle

from sgspark.io.location import Location

LEAST_BYTES = 16 << 20  # of a value's arrays
ALIGNMENT = 64


@dataclass(eq=False)
class MappedValue:
    """The file holds the raw bytes of the value's arrays, and the rest of it travels with each task."""

    file: Location
    rest: bytes
    spans: list[tuple[int, int]]  # each array's start and size

    @classmethod
    def of(cls, value: Any, folder: Location) -> "MappedValue | None":
        """None for a value that is small, or that is not mostly arrays."""
        buffers: list[pickle.PickleBuffer] = []
        rest = cloudpickle.dumps(value, protocol=5, buffer_callback=buffers.append)
        sizes = [buffer.raw().nbytes for buffer in buffers]
        if sum(sizes) < LEAST_BYTES or len(rest) > LEAST_BYTES:
            return None
        starts = list(itertools.accumulate((size + -size % ALIGNMENT for size in sizes[:-1]), initial=0))
        with (file := folder / f"shared-{uuid.uuid4().hex}").writing() as stream:
            for buffer, start in zip(buffers, starts, strict=True):
                stream.write(bytes(start - stream.tell()))
                stream.write(buffer.raw())
        return cls(file, rest, list(zip(starts, sizes, strict=True)))

    @functools.cached_property
    def value(self) -> Any:
        content = (self.file if self.file.is_local else self._executors_copy()).read(mapped=True)
        return pickle.loads(self.rest, buffers=[content.slice(*span) for span in self.spans])

    def _executors_copy(self) -> Location:
        """The first task to ask fetches it, into a folder that Spark deletes with the executor."""
        copy = Path(SparkFiles.getRootDirectory(), self.file.name)
        with copy.open("ab") as local, self.file.open() as remote:
            fcntl.flock(local, fcntl.LOCK_EX)
            remote.seek(local.seek(0, os.SEEK_END))  # a task that died may have fetched a part
            shutil.copyfileobj(remote, local, LEAST_BYTES)
        return Location.of(copy.absolute())
