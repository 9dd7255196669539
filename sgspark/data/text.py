"""Text files as blocks of lines, in bounded memory whatever the size of a file or a line."""

import contextlib
import io
import lzma
import math
import posixpath
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from sgspark.config import InputConfig
from sgspark.data.paths import InputFile
from sgspark.errors import InputError
from sgspark.storage import Location, size_text

BLOCK_BYTES = 4 << 20
TASK_BYTES = 128 << 20
OPEN_COST = 32 << 10  # opening a file takes about as long as tokenizing this many bytes
CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4", ".xz": "xz"}
TABLES = {".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".orc", ".avro", ".xlsx"}


class Split(NamedTuple):
    """The lines of a file that start at byte `start` or later, and before `stop`."""

    file: Location
    start: int = 0
    stop: float = math.inf


def check_files(files: Sequence[InputFile], config: InputConfig) -> None:
    """Refuse what the files' names and sizes already show to be wrong."""
    for file in files:
        stem, extension = posixpath.splitext(file.location.name.lower())
        extension = posixpath.splitext(stem)[1] if extension in CODECS else extension
        if config.format == "auto" and extension in TABLES:
            raise InputError(
                f"{file.location} is a {extension} file, not plain text: read it with Spark and pass the DataFrame "
                "to sgspark.train, or give --format text to train on its lines as they are"
            )
    if not any(file.size for file in files):
        what = files[0].location if len(files) == 1 else f"each of the {len(files)} input files"
        raise InputError(f"{what} is empty (0 bytes): check the job that wrote it")


def plan_splits(files: Sequence[InputFile], config: InputConfig, slots: int) -> list[list[Split]]:
    """The work of each task: large files are divided and small ones go together."""
    total = sum(file.size + OPEN_COST for file in files)
    target = min(max(total // slots + 1, BLOCK_BYTES // 4), TASK_BYTES)
    tasks: list[list[Split]] = []
    room = 0
    for file in (file for file in files if file.size):
        divisible = config.encoding == "utf-8" and not _codec(file.location)
        for start in range(0, file.size, target if divisible else file.size):
            if room <= 0:
                tasks.append([])
                room = target
            tasks[-1].append(Split(file.location, start, start + target) if divisible else Split(file.location))
            room -= min(target, file.size - start) + OPEN_COST
    return tasks


def read_lines(splits: Iterable[Split], encoding: str) -> Iterator[pa.Array]:
    """Arrays of about `BLOCK_BYTES` of lines. LF, CRLF and CR all end a line."""
    held: list[bytes] = []
    size = 0
    for split in splits:
        for block in _checked_blocks(split, encoding):
            held.append(block)
            size += len(block)
            if size > BLOCK_BYTES // 2:
                yield _lines(held)
                held, size = [], 0
    if held:
        yield _lines(held)


def _lines(blocks: list[bytes]) -> pa.Array:
    text = pa.array([b"\n".join(blocks).replace(b"\r", b"\n")], pa.binary()).view(pa.string())
    return pc.split_pattern(text, "\n").flatten()


def _codec(file: Location) -> str | None:
    return CODECS.get(posixpath.splitext(file.name.lower())[1])


def _checked_blocks(split: Split, encoding: str) -> Iterator[bytes]:
    remedy = "name its encoding with --encoding (such as cp1252 or utf-16)"
    try:
        with _open(split.file, encoding) as stream:
            for block in _blocks(stream, split):
                block.decode()  # Arrow would pass invalid bytes on without a word
                if b"\0" in block:
                    raise InputError(f"{split.file} holds NUL bytes: if it is text at all, {remedy}")
                yield block
    except UnicodeError:
        raise InputError(f"{split.file} is not {encoding} text: {remedy}") from None
    except (OSError, EOFError, lzma.LZMAError) as error:
        if not split.file.is_local and not _codec(split.file):
            raise  # the network may be at fault, and Spark retries the task
        raise InputError(f"cannot read {split.file}: {error}; repair it or leave it out") from None


@contextlib.contextmanager
def _open(file: Location, encoding: str) -> Iterator[Any]:
    """The file's content as UTF-8."""
    with contextlib.ExitStack() as stack:
        stream = stack.enter_context(file.open())
        if (codec := _codec(file)) == "xz":  # the one that Arrow lacks
            stream = pa.input_stream(stack.enter_context(lzma.LZMAFile(stream)))
        elif codec:
            stream = pa.input_stream(stream, codec)
        if encoding != "utf-8":
            stream = io.BufferedReader(pa.transcoding_input_stream(stream, encoding, "utf-8"))
        yield stream


def _blocks(stream: Any, split: Split) -> Iterator[bytes]:
    """Whole lines. A line longer than a block is cut at spaces, in places that depend on that line alone."""
    position, buffer = 0, b""  # `buffer` starts at byte `position`
    if split.start:
        position = stream.seek(split.start - 1)
        while (skip := _first_break(buffer)) < 0:
            position += len(buffer)
            if position >= split.stop or not (buffer := stream.read(BLOCK_BYTES)):
                return
        position, buffer = position + skip + 1, buffer[skip + 1 :]
    inside_line = False
    while position < split.stop or inside_line:
        buffer += stream.read(BLOCK_BYTES - len(buffer))
        if position + len(buffer) >= split.stop and (end := _first_break(buffer, split.stop - 1 - position)) >= 0:
            yield buffer[:end]
            return
        if len(buffer) < BLOCK_BYTES:
            yield buffer
            return
        cut = max(buffer.rfind(b"\n"), buffer.rfind(b"\r"))
        if inside_line := cut < 0:
            cut = max(buffer.rfind(b" "), buffer.rfind(b"\t"))
        if cut < 0:
            raise InputError(
                f"{split.file} has {size_text(BLOCK_BYTES)} with no space or line break: put spaces between its words"
            )
        yield buffer[:cut]
        position, buffer = position + cut + 1, buffer[cut + 1 :]


def _first_break(buffer: bytes, start: float = 0) -> int:
    found = (buffer.find(end, max(0, int(start))) for end in (b"\n", b"\r"))
    return min((index for index in found if index >= 0), default=-1)
