"""Shuffles of Arrow tables. Spark moves one block of bytes for each task and partition, and never sees a row."""

import functools
import gc
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from pyspark import RDD, TaskContext

from sgspark.data.hashing import hash_words, split_by_key

BATCH_BYTES = 32 << 20
T = TypeVar("T")


def exchange(tables: RDD[pa.Table], keys_of: Callable[[pa.Table], np.ndarray], parts: int) -> RDD[pa.Table]:
    """The same rows, with partition i holding those in range i of their 64-bit keys."""

    def send(table: pa.Table) -> Iterator[tuple[int, bytes]]:
        if TaskContext.get():  # in a worker of Spark's. On threads this is the caller's own process
            _spare_imports()
        return ((part, pack(rows)) for part, rows in split_by_key(table, keys_of(table), parts))

    return tables.flatMap(send).partitionBy(parts, int).map(lambda item: unpack(item[1]))


def by_word(tables: RDD[pa.Table], parts: int) -> RDD[pa.Table]:
    """The same rows, with all those of one `word` in one partition."""
    return exchange(tables, lambda table: hash_words(table["word"].combine_chunks()), parts)


def counters(tokens: int, slots: int, tokens_each: int) -> int:
    """The partitions for counting: enough to keep each within `tokens_each`, and to fill the `slots` if that pays."""
    return max(min(slots, tokens >> 20), 1 + tokens // tokens_each)


def spread(items: RDD[T], parts: int) -> RDD[T]:
    """`items` dealt out in turn, by the JVM. PySpark's own shuffles would gather ten to a thousand of them first."""
    if not isinstance(items, RDD):  # on threads
        return items.mapPartitions(enumerate).partitionBy(parts, int).map(lambda item: item[1])
    return RDD(items._jrdd.repartition(parts), items.context, items._jrdd_deserializer)


def pack(table: pa.Table) -> bytes:
    """Arrow's own format. Pickling a slice would send the whole table."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def unpack(packed: bytes | pa.Buffer) -> pa.Table:
    return pa.ipc.open_stream(packed).read_all()


@functools.cache
def _spare_imports() -> None:
    """Spark collects garbage after every task, and walking the objects of Numba and pandas takes it 0.1 s."""
    gc.freeze()


def batches(items: Iterable[T], limit: int = BATCH_BYTES) -> Iterator[list[T]]:
    """Runs of `items` whose `nbytes` add up to about `limit`, so that no task holds a partition of any size."""
    held: list[Any] = []
    size = 0
    for item in items:
        held.append(item)
        size += held[-1].nbytes
        if size >= limit:
            yield held
            held, size = [], 0
    if held:
        yield held
