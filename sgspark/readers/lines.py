"""Files as blocks of lines, in bounded memory whatever the size of a file or a line."""

import codecs
import contextlib
import io
import lzma
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from sgspark.config import InputConfig
from sgspark.errors import EmptyInputError, InputError
from sgspark.io.listing import InputFile
from sgspark.io.location import Location
from sgspark.readers.filetypes import codec_of, is_divisible
from sgspark.text.ledger import Ledger

BLOCK_BYTES = 4 << 20  # also the longest token
RECORD_BYTES = 256 << 20  # the longest record of a table; a line of plain text may be any length
TASK_BYTES = 128 << 20
OPEN_COST = 32 << 10  # opening a file takes about as long as tokenizing this many bytes

# Text holds no NUL, so one can stand for bytes that did not decode until the record around them is known.
UNDECODABLE = "\0"
codecs.register_error("sgspark.mark", lambda error: (UNDECODABLE, error.end))  # type: ignore[attr-defined]


class Split(NamedTuple):
    """The lines of a file that start at byte `start` or later, and before `stop`."""

    file: Location
    start: int = 0
    stop: float = math.inf
    listed: InputFile | None = None  # the file as it was when the splits were planned


def check_not_empty(files: Sequence[InputFile]) -> None:
    if not any(file.size for file in files):
        what = files[0].location if len(files) == 1 else f"each of the {len(files)} input files"
        raise EmptyInputError(f"{what} is empty (0 bytes): check the job that wrote it")


def plan_splits(files: Sequence[InputFile], config: InputConfig, slots: int) -> list[list[Split]]:
    """The work of each task: large files are divided and small ones go together."""
    total = sum(file.size + OPEN_COST for file in files)
    target = min(max(total // slots + 1, BLOCK_BYTES // 4), TASK_BYTES)
    tasks: list[list[Split]] = []
    room = 0
    for file in (file for file in files if file.size):
        divisible = is_divisible(file.location, config)
        for start in range(0, file.size, target if divisible else file.size):
            if room <= 0:
                tasks.append([])
                room = target
            tasks[-1].append(Split(file.location, start, start + target if divisible else math.inf, file))
            room -= min(target, file.size - start) + OPEN_COST
    return tasks


def read_lines(
    splits: Iterable[Split], encoding: str, skip_undecodable: bool = False, ledger: Ledger | None = None
) -> Iterator[pa.Array]:
    """Arrays of about `BLOCK_BYTES` of lines, leaving out empty ones. LF, CRLF and CR all end a line."""
    ledger = ledger or Ledger()
    held: list[bytes] = []
    size = 0
    for split in splits:
        for block in read_blocks(split, encoding, skip_undecodable, cuts=ledger):
            held.append(decodable_lines(block, ledger) if skip_undecodable else block)
            size += len(block)
            if size > BLOCK_BYTES // 2:
                yield _lines(held)
                held, size = [], 0
    if held:
        yield _lines(held)


def _lines(blocks: list[bytes]) -> pa.Array:
    text = pa.array([b"\n".join(blocks).replace(b"\r", b"\n")], pa.binary()).view(pa.string())
    lines = pc.split_pattern(text, "\n").flatten()
    return lines.filter(pc.binary_length(lines).cast(pa.bool_()))


def decodable_lines(block: bytes, ledger: Ledger) -> bytes:
    if (mark := UNDECODABLE.encode()) not in block:
        return block
    lines = block.splitlines()
    kept = [line for line in lines if mark not in line]
    ledger.skip("undecodable", len(lines) - len(kept))
    return b"\n".join(kept)


def read_blocks(split: Split, encoding: str, lenient: bool, cuts: Ledger | None = None) -> Iterator[bytes]:
    """Whole lines of valid UTF-8. If `lenient`, bytes that do not decode become `UNDECODABLE`.

    Given a ledger for the `cuts`, it cuts very long lines at spaces.
    """
    errors = "sgspark.mark" if lenient else "strict"
    remedy = "name its encoding with --encoding (such as cp1252 or utf-16), or drop such rows with --skip-undecodable"
    try:
        with reading(split.file), _open_as_utf8(split.file, encoding, errors) as stream:
            for block in _blocks(stream, split, str(split.file), cuts):
                if not block.isascii():  # Arrow would pass invalid bytes on without a word
                    text = block.decode(errors=errors)
                    block = (text.encode() if lenient else block).removeprefix(codecs.BOM_UTF8)
                if b"\0" in block and not lenient:
                    raise InputError(f"{split.file} holds NUL bytes: if it is text, {remedy}; if not, give --format")
                yield block
    except UnicodeError as error:
        near = error.object[max(0, error.start - 20) : error.end + 20] if isinstance(error, UnicodeDecodeError) else ""
        raise InputError(f"{split.file} is not {encoding} text{f' (at {near!r})' if near else ''}: {remedy}") from None


def cut_at_spaces(text: pa.Buffer, cuts: Ledger) -> Iterator[bytes]:
    """A very long value of a table, in the pieces that it would have as a line of a file."""
    line = text.to_pybytes().replace(b"\n", b" ").replace(b"\r", b" ")
    return _blocks(io.BytesIO(line), Split(Location(None, "")), "a row", cuts)


@contextlib.contextmanager
def reading(file: Location) -> Iterator[None]:
    """Names the file in any failure to read it."""
    try:
        yield
    except (OSError, EOFError, lzma.LZMAError, pa.ArrowInvalid) as error:
        if isinstance(error, OSError) and not file.is_local and not codec_of(file):
            raise  # the network may be at fault, and Spark retries the task
        raise InputError(f"cannot read {file}: {error}; repair it or leave it out") from None


@contextlib.contextmanager
def open_decompressed(file: Location) -> Iterator[Any]:
    with contextlib.ExitStack() as stack:
        stream = stack.enter_context(file.open())
        if (codec := codec_of(file)) == "xz":  # the one that Arrow lacks
            stream = pa.input_stream(stack.enter_context(lzma.LZMAFile(stream)))
        elif codec:
            stream = pa.input_stream(stream, codec)
        yield stream


@contextlib.contextmanager
def _open_as_utf8(file: Location, encoding: str, errors: str) -> Iterator[Any]:
    with open_decompressed(file) as stream:
        if encoding != "utf-8":
            decode = codecs.getincrementaldecoder(encoding)(errors).decode
            recoded = pa.TransformInputStream(stream, lambda data: decode(data.to_pybytes(), not data.size).encode())
            stream = io.BufferedReader(recoded)
        yield stream


def _blocks(stream: Any, split: Split, name: str, cuts: Ledger | None) -> Iterator[bytes]:
    """Whole lines. One that is longer than a block is cut, if at all, in places that depend on that line alone."""
    position, buffer = 0, b""  # `buffer` starts at byte `position`
    if split.start:
        position = stream.seek(split.start - 1)
        while (skip := _first_break(buffer)) < 0:
            position += len(buffer)
            if position >= split.stop or not (buffer := stream.read(BLOCK_BYTES)):
                return
        position, buffer = position + skip + 1, buffer[skip + 1 :]
    inside_line, size = False, BLOCK_BYTES
    while position < split.stop or inside_line:
        buffer += stream.read(size - len(buffer))
        if position + len(buffer) >= split.stop and (end := _first_break(buffer, split.stop - 1 - position)) >= 0:
            yield buffer[:end]
            return
        if len(buffer) < size:
            yield buffer.removesuffix(b"\n")
            return
        cut = max(buffer.rfind(b"\n"), buffer.rfind(b"\r"))
        if cut < 0 and cuts is None:
            if size >= RECORD_BYTES:
                raise record_too_long(name)
            size = min(2 * size, RECORD_BYTES)
            continue
        if cuts is not None and (inside_line := cut < 0):
            if (cut := max(buffer.rfind(b" "), buffer.rfind(b"\t"))) <= 0:
                raise token_too_long(name)
            cuts.cut()
        yield buffer[:cut]
        cut += not inside_line  # the space stays, so that no piece is empty
        position, buffer = position + cut, buffer[cut:]
        size = BLOCK_BYTES if cuts is not None else min(len(buffer) + BLOCK_BYTES, RECORD_BYTES)


def record_too_long(name: object) -> InputError:
    return InputError(f"{name} has a record of over {RECORD_BYTES >> 20} MiB: divide it, or save it as plain text")


def token_too_long(name: object) -> InputError:
    return InputError(f"{name} has {BLOCK_BYTES >> 20} MiB with no space or line break: put spaces between its words")


def _first_break(buffer: bytes, start: float = 0) -> int:
    found = (buffer.find(end, max(0, int(start))) for end in (b"\n", b"\r"))
    return min((index for index in found if index >= 0), default=-1)
