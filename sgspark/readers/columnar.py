"""Parquet and ORC files. A split takes the share of the rows that it has of the bytes."""

import contextlib
import math
import shutil
import tempfile
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from sgspark.config import InputConfig
from sgspark.io.location import Location
from sgspark.readers.columns import Column, ColumnRoles, arrow_columns, find_again
from sgspark.readers.filetypes import codec_of, format_of
from sgspark.readers.lines import BLOCK_BYTES, Split, open_decompressed, reading
from sgspark.text.ledger import Ledger

MOST_ROWS = 1 << 14  # in a batch: a dictionary can make the values far larger than the file says


class _Parquet:
    def __init__(self, stream: pa.NativeFile) -> None:
        self.file = pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True)
        self.schema, self.groups = self.file.schema_arrow, self.file.num_row_groups
        self.rows = self.file.metadata.num_rows

    def group(self, number: int, names: list[str]) -> tuple[int, Any]:
        about = self.file.metadata.row_group(number)
        rows = min(1 + BLOCK_BYTES * about.num_rows // max(1, about.total_byte_size), MOST_ROWS)
        return about.num_rows, self.file.iter_batches(rows, [number], names, use_threads=False)


class _Orc:
    def __init__(self, stream: pa.NativeFile) -> None:
        from pyarrow import orc

        self.file = orc.ORCFile(stream)
        self.schema, self.groups = self.file.schema, self.file.nstripes
        self.rows = self.file.nrows

    def group(self, number: int, names: list[str]) -> tuple[int, Any]:
        stripe = self.file.read_stripe(number, names)
        return len(stripe), [stripe]


def columns(file: Location, config: InputConfig, names: list[str]) -> list[Column]:
    with _open(file, config) as (table, _):
        return arrow_columns(table.schema) if table.rows else []  # pandas gives empty columns no type


def read(split: Split, config: InputConfig, wanted: ColumnRoles, ledger: Ledger) -> Iterator[pa.Table]:
    with _open(split.file, config) as (table, size):
        if not table.rows:
            return
        names = [column.name for column in find_again(arrow_columns(table.schema), wanted, split.file).values()]
        # In row groups, and parts of one: pandas writes a million rows as a single group.
        start, stop = (Fraction(int(min(byte, size)) * table.groups, size) for byte in (split.start, split.stop))
        for number in range(math.floor(start), math.ceil(stop)):
            rows, batches = table.group(number, sorted(set(names)))
            first, last = (math.floor((end - number) * rows) for end in (start, stop))
            for batch in batches:
                if first < len(batch):
                    yield pa.table([batch[name] for name in names], list(wanted))[max(first, 0) : last]
                first, last = first - len(batch), last - len(batch)
                if last <= 0:
                    break


@contextlib.contextmanager
def _open(file: Location, config: InputConfig) -> Iterator[tuple[_Parquet | _Orc, int]]:
    with reading(file), contextlib.ExitStack() as stack:
        stream = stack.enter_context(file.open())
        # In a.parquet.gzip, as pandas' manual names it, only the pages inside are compressed.
        if codec_of(file) and stream.read(3) not in (b"PAR", b"ORC"):
            copy = stack.enter_context(tempfile.TemporaryFile())
            with open_decompressed(file) as content:
                shutil.copyfileobj(content, copy, BLOCK_BYTES)
            stream = pa.PythonFile(copy, "r")
        yield (_Orc if format_of(file, config) == "orc" else _Parquet)(stream), stream.size()
