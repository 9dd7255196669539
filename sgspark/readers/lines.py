"""Files as blocks of lines, in bounded memory whatever the size of a file or a line."""

import codecs
import contextlib
import io
import lzma
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from sgspark.batching import batches
from sgspark.config import InputConfig
from sgspark.errors import EmptyInputError, InputError
from sgspark.io.compression import codec_of, open_decompressed
from sgspark.io.listing import InputFile
from sgspark.io.location import Location
from sgspark.option_names import option
from sgspark.readers.filetypes import is_divisible
from sgspark.text.accounts import Accounts

BLOCK_BYTES = 4 << 20  # also the longest token
RECORD_BYTES = 256 << 20  # the longest record of a table; a line of plain text may be any length
TASK_BYTES = 128 << 20
OPEN_COST = 32 << 10  # opening a file takes about as long as tokenizing this many bytes
T = TypeVar("T")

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
    for file in files:
        if not file.size:
            continue
        divisible = is_divisible(file.location, config)
        for start in range(0, file.size, target if divisible else file.size):
            if room <= 0:
                tasks.append([])
                room = target
            stop = start + target if divisible else math.inf
            tasks[-1].append(Split(file.location, start, stop, listed=file))
            room -= min(target, file.size - start) + OPEN_COST
    return tasks


def block_sized_batches(items: Iterable[T], size_of: Callable[[T], int]) -> Iterator[list[T]]:
    """Lists that end once they exceed half a block, so that small items are joined and two full blocks never are."""
    return batches(items, BLOCK_BYTES // 2 + 1, size_of)


def read_lines(
    splits: Iterable[Split], encoding: str, skip_undecodable: bool = False, accounts: Accounts | None = None
) -> Iterator[pa.Array]:
    """Arrays of about `BLOCK_BYTES` of lines, leaving out empty ones. LF, CRLF and CR all end a line."""
    accounts = accounts or Accounts()
    blocks = (block for split in splits for block in read_blocks(split, encoding, skip_undecodable, cuts=accounts))
    for batch in block_sized_batches(blocks, len):
        yield to_lines([decodable_lines(block, accounts) for block in batch] if skip_undecodable else batch)


def to_lines(blocks: list[bytes]) -> pa.Array:
    text = pa.array([b"\n".join(blocks).replace(b"\r", b"\n")], pa.binary()).view(pa.string())
    lines = pc.split_pattern(text, "\n").flatten()
    return lines.filter(pc.binary_length(lines).cast(pa.bool_()))


def decodable_lines(block: bytes, accounts: Accounts) -> bytes:
    """`block` without the lines that hold `UNDECODABLE`, which are counted in `accounts`."""
    mark = UNDECODABLE.encode()
    if mark not in block:
        return block
    lines = block.splitlines()
    kept = [line for line in lines if mark not in line]
    accounts.skip("undecodable", len(lines) - len(kept))
    return b"\n".join(kept)


def read_blocks(split: Split, encoding: str, skip_undecodable: bool, cuts: Accounts | None = None) -> Iterator[bytes]:
    """Whole lines of valid UTF-8. If `skip_undecodable`, bytes that do not decode become `UNDECODABLE`.

    If `cuts` is given, a line longer than a block is cut at spaces, and each cut is counted there.
    """
    errors = "sgspark.mark" if skip_undecodable else "strict"
    remedy = (
        f"name its encoding with {option('encoding')} (such as cp1252 or utf-16), "
        f"or drop such rows with {option('skip_undecodable', True)}"
    )
    try:
        with reading(split.file), _open_as_utf8(split.file, encoding, errors) as stream:
            for block in _cut_into_blocks(stream, split, str(split.file), cuts):
                if not block.isascii():  # Arrow would accept invalid UTF-8 silently
                    text = block.decode(errors=errors)
                    block = (text.encode() if skip_undecodable else block).removeprefix(codecs.BOM_UTF8)
                if b"\0" in block and not skip_undecodable:
                    raise InputError(
                        f"{split.file} holds NUL bytes: if it is text, {remedy}; if not, give {option('format')}"
                    )
                yield block
    except UnicodeError as error:
        where = ""
        if isinstance(error, UnicodeDecodeError):
            where = f" (at {error.object[max(0, error.start - 20) : error.end + 20]!r})"
        raise InputError(f"{split.file} is not {encoding} text{where}: {remedy}") from None


def cut_at_spaces(text: pa.Buffer, cuts: Accounts) -> Iterator[bytes]:
    """A very long value of a table, in the pieces that it would have as a line of a file."""
    line = text.to_pybytes().replace(b"\n", b" ").replace(b"\r", b" ")
    return _cut_into_blocks(io.BytesIO(line), Split(Location(None, "")), "a row", cuts)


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
def _open_as_utf8(file: Location, encoding: str, errors: str) -> Iterator[Any]:
    with open_decompressed(file) as stream:
        if encoding != "utf-8":
            decode = codecs.getincrementaldecoder(encoding)(errors).decode
            recoded = pa.TransformInputStream(stream, lambda data: decode(data.to_pybytes(), not data.size).encode())
            stream = io.BufferedReader(recoded)
        yield stream


def _cut_into_blocks(stream: Any, split: Split, name: str, cuts: Accounts | None) -> Iterator[bytes]:
    """Blocks of whole lines. Where a long line is cut depends on that line alone, and not on the splits."""
    start = _find_first_line(stream, split)
    if start is None:
        return
    position, buffer = start  # `buffer` holds the file's bytes from `position` on
    inside_line = False  # whether the last block ended at a cut in a long line
    size = BLOCK_BYTES
    while position < split.stop or inside_line:
        buffer += stream.read(size - len(buffer))
        if position + len(buffer) >= split.stop:
            end = _first_break(buffer, split.stop - 1 - position)
            if end >= 0:  # the split's last line ends here
                yield buffer[:end]
                return
        if len(buffer) < size:  # the file ends here
            yield buffer.removesuffix(b"\n")
            return

        end = max(buffer.rfind(b"\n"), buffer.rfind(b"\r"))
        inside_line = False
        if end < 0:
            if cuts is None:  # a record must stay whole, so the buffer grows
                if size >= RECORD_BYTES:
                    raise record_too_long(name)
                size = min(2 * size, RECORD_BYTES)
                continue
            end = max(buffer.rfind(b" "), buffer.rfind(b"\t"))
            if end <= 0:
                raise token_too_long(name)
            inside_line = True
            cuts.cut()
        yield buffer[:end]
        consumed = end if inside_line else end + 1  # the space at a cut stays, so that the next piece is not empty
        position, buffer = position + consumed, buffer[consumed:]
        size = BLOCK_BYTES if cuts is not None else min(len(buffer) + BLOCK_BYTES, RECORD_BYTES)


def _find_first_line(stream: Any, split: Split) -> tuple[int, bytes] | None:
    """The position of the first line that starts in `split`, and the bytes already read from there. None if none."""
    if not split.start:
        return 0, b""
    position = stream.seek(split.start - 1)
    while position < split.stop and (buffer := stream.read(BLOCK_BYTES)):
        line_break = _first_break(buffer)
        if line_break >= 0:
            return position + line_break + 1, buffer[line_break + 1 :]
        position += len(buffer)
    return None


def record_too_long(name: object) -> InputError:
    return InputError(f"{name} has a record of over {RECORD_BYTES >> 20} MiB: divide it, or save it as plain text")


def token_too_long(name: object) -> InputError:
    return InputError(f"{name} has {BLOCK_BYTES >> 20} MiB with no space or line break: put spaces between its words")


def _first_break(buffer: bytes, start: float = 0) -> int:
    found = (buffer.find(end, max(0, int(start))) for end in (b"\n", b"\r"))
    return min((index for index in found if index >= 0), default=-1)
