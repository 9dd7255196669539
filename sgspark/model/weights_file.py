"""The weights file: safetensors with two float32 matrices, `input` and `output`, each [words, dim].

An imported model has `input` alone.

The safetensors library writes only whole, contiguous arrays, and only to local disk. A worker's matrices are padded,
may be on a GPU and may fill half its memory, so they are streamed out in blocks here.
"""

import contextlib
import itertools
import json
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import xxhash

from sgspark.io.checksums import FileDigest
from sgspark.io.location import Location

WEIGHTS = "weights.safetensors"
NAMES = ("input", "output")


def write_weights(
    folder: Location,
    words: int,
    dim: int,
    blocks: Iterable[np.ndarray],
    names: Sequence[str] = NAMES,
    file: str = WEIGHTS,
) -> FileDigest:
    """`blocks` are consecutive rows: all the input vectors, then all the output vectors."""
    size = 4 * words * dim
    entries = {
        name: {"dtype": "F32", "shape": [words, dim], "data_offsets": [i * size, (i + 1) * size]}
        for i, name in enumerate(names)
    }
    header = json.dumps(entries).encode()
    header += b" " * (-(8 + len(header)) % 64)  # so that a memory map is aligned
    digest = xxhash.xxh3_64()
    with (folder / file).writing() as stream:
        rows = (np.ascontiguousarray(block, "<f4").ravel().view(np.uint8).data for block in blocks)
        for part in itertools.chain([len(header).to_bytes(8, "little"), header], rows):
            stream.write(part)
            digest.update(part)  # type: ignore[arg-type]
        return FileDigest(stream.tell(), digest.hexdigest())


@contextlib.contextmanager
def reading_weights(folder: Location, expected: FileDigest) -> Iterator[Callable[[int], np.ndarray]]:
    """A function that reads the next n values. Once all are read, leaving the block checks the checksum."""
    digest = xxhash.xxh3_64()
    with (folder / WEIGHTS).open() as stream:

        def read(size: int) -> bytes:
            if stream.size() != expected.bytes or size > stream.size() - stream.tell():
                raise ValueError(f"{folder / WEIGHTS} has the wrong size")
            data = stream.read(size)
            digest.update(data)
            return data

        header_bytes = int.from_bytes(read(8), "little")
        read(header_bytes)
        yield lambda values: np.frombuffer(read(4 * values), "<f4")
    if digest.hexdigest() != expected.xxh3:
        raise ValueError(f"{folder / WEIGHTS} fails its checksum")


def parse_weights(content: pa.Buffer) -> list[np.ndarray]:
    """The matrices, as read-only views of a file's `content`."""
    start = 8 + int.from_bytes(content[:8].to_pybytes(), "little")
    header = json.loads(content[8:start].to_pybytes())
    matrices = []
    for entry in (header[name] for name in NAMES if name in header):
        begin, end = entry["data_offsets"]
        matrices.append(np.frombuffer(content[start + begin : start + end], "<f4").reshape(entry["shape"]))
    return matrices
