"""Opening a file that may be compressed. Its name gives the codec."""

import contextlib
import lzma
import posixpath
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from sgspark.io.location import Location

CODECS = {".gz": "gzip", ".gzip": "gzip", ".bz2": "bz2", ".zst": "zstd", ".zstd": "zstd", ".lz4": "lz4", ".xz": "xz"}


def codec_of(file: Location) -> str | None:
    return CODECS.get(posixpath.splitext(file.name.lower())[1])


@contextlib.contextmanager
def open_decompressed(file: Location) -> Iterator[Any]:
    """A damaged xz file raises `LZMAError` or `EOFError` as it is read, and the other codecs raise `OSError`."""
    with contextlib.ExitStack() as stack:
        stream = stack.enter_context(file.open())
        codec = codec_of(file)
        if codec == "xz":  # the one that Arrow lacks
            stream = pa.input_stream(stack.enter_context(lzma.LZMAFile(stream)))
        elif codec:
            stream = pa.input_stream(stream, codec)
        yield stream
