"""Parquet and ORC files. A split that covers a fraction of a file's bytes reads that fraction of its row groups."""

import contextlib
import math
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from fractions import Fraction

import pyarrow as pa
import pyarrow.parquet as pq

from sgspark.config import InputConfig
from sgspark.io.compression import codec_of, open_decompressed
from sgspark.io.location import Location
from sgspark.readers.columns import Column, ColumnRoles, arrow_columns, match_columns
from sgspark.readers.filetypes import format_of
from sgspark.readers.lines import BLOCK_BYTES, Split, reading
from sgspark.text.accounts import Accounts

MAX_BATCH_ROWS = 1 << 14  # dictionary encoding can make a batch far larger than the file's metadata says
TOKEN_BYTES = 6  # as text


class _Parquet:
    def __init__(self, stream: pa.NativeFile) -> None:
        self.file = pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True)
        self.schema, self.groups = self.file.schema_arrow, self.file.num_row_groups
        self.rows = self.file.metadata.num_rows

    def read_group(self, number: int, names: list[str]) -> tuple[int, Iterable[pa.RecordBatch]]:
        """The number of rows in a row group, and its batches."""
        metadata = self.file.metadata.row_group(number)
        batch_rows = min(1 + BLOCK_BYTES * metadata.num_rows // max(1, metadata.total_byte_size), MAX_BATCH_ROWS)
        batches = self.file.iter_batches(batch_rows, row_groups=[number], columns=names, use_threads=False)
        return metadata.num_rows, batches


class _Orc:
    def __init__(self, stream: pa.NativeFile) -> None:
        from pyarrow import orc

        self.file = orc.ORCFile(stream)
        self.schema, self.groups = self.file.schema, self.file.nstripes
        self.rows = self.file.nrows

    def read_group(self, number: int, names: list[str]) -> tuple[int, Iterable[pa.RecordBatch]]:
        stripe = self.file.read_stripe(number, names)
        return len(stripe), [stripe]


def columns(file: Location, config: InputConfig, names: list[str]) -> list[Column]:
    with _open(file, config) as (table, _):
        return arrow_columns(table.schema) if table.rows else []  # pandas gives empty columns no type


def count_rows(file: Location, config: InputConfig) -> int:
    with _open(file, config) as (table, _):
        return table.rows


def stated_text_bytes(file: Location, column: str) -> int:
    """The size of a Parquet column of texts or of tokens, by the footer. It is 0 if the file names it otherwise."""
    with reading(file), file.open() as stream:
        footer = pq.read_metadata(stream)
    chunks = (footer.row_group(g).column(c) for g in range(footer.num_row_groups) for c in range(footer.num_columns))
    return sum(
        max(chunk.total_uncompressed_size, TOKEN_BYTES * chunk.num_values)
        for chunk in chunks
        if f"{chunk.path_in_schema}.".startswith(f"{column}.")
    )


def read(split: Split, config: InputConfig, roles: ColumnRoles, accounts: Accounts) -> Iterator[pa.Table]:
    with _open(split.file, config) as (table, size):
        if not table.rows:
            return
        found = match_columns(arrow_columns(table.schema), roles, split.file)
        names = [column.name for column in found.values()]
        # These count row groups, and may fall inside one, since pandas writes a million rows as a single group.
        start, stop = (Fraction(int(min(byte, size)) * table.groups, size) for byte in (split.start, split.stop))
        for number in range(math.floor(start), math.ceil(stop)):
            rows, batches = table.read_group(number, sorted(set(names)))
            first, last = (math.floor((end - number) * rows) for end in (start, stop))
            for batch in batches:  # `first` and `last` count rows from the start of this batch
                if first < len(batch):
                    yield pa.table([batch[name] for name in names], list(roles))[max(first, 0) : last]
                first, last = first - len(batch), last - len(batch)
                if last <= 0:
                    break


@contextlib.contextmanager
def _open(file: Location, config: InputConfig) -> Iterator[tuple[_Parquet | _Orc, int]]:
    """The file, and its size in bytes once it is decompressed."""
    with reading(file), contextlib.ExitStack() as stack:
        stream = stack.enter_context(file.open())
        # In a.parquet.gzip, as pandas' manual names it, only the pages inside are compressed.
        if codec_of(file) and stream.read(3) not in (b"PAR", b"ORC"):
            copy = stack.enter_context(tempfile.TemporaryFile())
            with open_decompressed(file) as content:
                shutil.copyfileobj(content, copy, BLOCK_BYTES)
            stream = pa.PythonFile(copy, "r")
        table = _Orc(stream) if format_of(file, config) == "orc" else _Parquet(stream)
        yield table, stream.size()
