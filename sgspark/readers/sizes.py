"""Estimates of files' sizes after decompression, which decide how the work is spread."""

from collections.abc import Iterator, Sequence

from sgspark.config import InputConfig
from sgspark.io.compression import codec_of, open_decompressed
from sgspark.io.listing import InputFile
from sgspark.readers import columnar
from sgspark.readers.columns import ColumnRoles
from sgspark.readers.filetypes import COLUMNAR, format_of
from sgspark.readers.lines import BLOCK_BYTES, Split, reading
from sgspark.readers.tables import read_tables
from sgspark.text.accounts import Accounts

EXPANSION = 4  # the usual compression ratio of text
MEASURED_BYTES = 48 << 20  # the most that is decompressed only to measure it
MEASURED_FILES = 100


def unpacked_sizes(files: Sequence[InputFile], config: InputConfig, roles: ColumnRoles) -> list[int]:
    """Input that looks small is measured, within a budget, since repetitive text compresses a thousandfold."""
    looks_small = sum(file.size for file in files) * EXPANSION <= MEASURED_BYTES and len(files) <= MEASURED_FILES
    if not looks_small and len(files) == 1 and (stated := _stated_size(files[0], config, roles)):
        return [stated]
    budget = MEASURED_BYTES if looks_small else 0
    sizes = []
    for file in files:
        size = file.size
        if size and (codec_of(file.location) or format_of(file.location, config) in COLUMNAR):
            measured = _measure(file, config, roles, budget) if budget > 0 else 0
            budget -= measured
            size = measured if budget > 0 else EXPANSION * max(size, measured)
        sizes.append(size)
    return sizes


def estimate_rows(files: Sequence[InputFile], config: InputConfig) -> int:
    """From the footer or the first block of the largest file, as if the others were like it."""
    largest = max(files, key=lambda file: file.size)
    if format_of(largest.location, config) in COLUMNAR:
        rows_per_byte = columnar.count_rows(largest.location, config) / largest.size
    else:
        with reading(largest.location), open_decompressed(largest.location) as stream:
            head = stream.read(BLOCK_BYTES)
        unpacked_size = len(head)
        if len(head) == BLOCK_BYTES:
            unpacked_size = largest.size * (EXPANSION if codec_of(largest.location) else 1)
        rows_per_byte = head.count(b"\n") / max(1, len(head)) * unpacked_size / largest.size
    return round(rows_per_byte * sum(file.size for file in files))


def _stated_size(file: InputFile, config: InputConfig, roles: ColumnRoles) -> int:
    if "corpus" not in roles or codec_of(file.location) or format_of(file.location, config) != "parquet":
        return 0
    stated = columnar.stated_text_bytes(file.location, roles["corpus"].name)
    return stated and max(stated, file.size)


def _measure(file: InputFile, config: InputConfig, roles: ColumnRoles, budget: int) -> int:
    """The file's decompressed size, counted only until it reaches `budget`."""
    measured = 0
    for size in _block_sizes(file, config, roles):
        measured += size
        if measured >= budget:
            break
    return measured


def _block_sizes(file: InputFile, config: InputConfig, roles: ColumnRoles) -> Iterator[int]:
    if format_of(file.location, config) in COLUMNAR:
        yield from (table.nbytes for table in read_tables([Split(file.location)], config, roles, Accounts()))
    else:
        with reading(file.location), open_decompressed(file.location) as stream:
            while block := stream.read(BLOCK_BYTES):
                yield len(block)
