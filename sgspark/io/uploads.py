"""Writing to a remote file in bounded memory. pyarrow queues whatever it is given, however slow the network is."""

from typing import Any

import pyarrow as pa

QUEUED_BYTES = 160 << 20  # two parts for each of pyarrow's 8 I/O threads


def paced(stream: pa.NativeFile) -> pa.NativeFile:
    """A stream that writes to `stream`, and waits whenever its queue is full. Closing it leaves `stream` open."""
    return pa.PythonFile(_Paced(stream), mode="w")


class _Paced:
    def __init__(self, stream: pa.NativeFile) -> None:
        self._stream, self._room, self.closed = stream, QUEUED_BYTES, False

    def write(self, data: Any) -> None:
        rest = pa.py_buffer(data)
        while rest.size >= self._room:
            self._stream.write(rest[: self._room])
            self._stream.flush()
            rest, self._room = rest[self._room :], QUEUED_BYTES
        self._stream.write(rest)
        self._room -= rest.size

    def flush(self) -> None:
        """Nobody can read the file before it is complete, so there is no need to wait."""

    def close(self) -> None:
        self.closed = True
