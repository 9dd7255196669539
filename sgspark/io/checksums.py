"""Files that are checked, when they are read, against the size and checksum that they were written with."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from sgspark.errors import InputError
from sgspark.io.location import Location
from sgspark.io.mapped_files import map_file, row_blocks


@dataclass(frozen=True)
class FileDigest:
    bytes: int
    xxh3: str


def read_checked(file: Location, digest: FileDigest) -> pa.Buffer:
    remedy = f"restore {file.parent} from a copy, or make it again"
    if not file.exists():
        raise InputError(f"{file} is missing: {remedy}")
    content = map_file(file)
    if content.size != digest.bytes:
        raise InputError(f"{file} has {content.size:,} bytes where {digest.bytes:,} were written: {remedy}")
    checksum, data = xxhash.xxh3_64(), np.frombuffer(content, np.uint8)
    for block in row_blocks(data):
        checksum.update(data[block].data)
    if checksum.hexdigest() != digest.xxh3:
        raise InputError(f"{file} fails its checksum: {remedy}")
    return content


def read_table(file: Location, digest: FileDigest) -> pa.Table:
    return pq.ParquetFile(read_checked(file, digest)).read()


def write_table(file: Location, table: pa.Table) -> FileDigest:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, use_dictionary=False, store_schema=False)
    return write_checked(file, sink.getvalue())


def write_checked(file: Location, content: pa.Buffer) -> FileDigest:
    file.write(content)
    return FileDigest(content.size, xxhash.xxh3_64_hexdigest(content))
