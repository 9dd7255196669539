"""Spark's jobs, or the threads that stand for them, as the engine on which the reader makes sessions of events."""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from pyspark import RDD, StorageLevel

from sgspark.data.engine import ROWS_PER_PARTITION, Keys, Step
from sgspark.progress import Update
from sgspark.spark.exchange import batches, exchange
from sgspark.spark.jobs import Jobs

EVENTS_PER_TASK = ROWS_PER_PARTITION
LEAST_EVENTS_PER_TASK = 1 << 16  # fewer are not worth a slot


@dataclass(frozen=True)
class JobsEngine:
    jobs: Jobs
    held: contextlib.ExitStack  # frees what is persisted
    update: Update

    def map(self, items: RDD[Any], step: Step) -> RDD[Any]:
        return items.mapPartitions(self.jobs.reporting(step))

    def persist(self, items: RDD[Any]) -> RDD[Any]:
        items = items.persist(StorageLevel.DISK_ONLY)
        self.held.callback(items.unpersist)
        return items

    def shuffle(self, tables: RDD[pa.Table], keys_of: Keys, rows: int) -> RDD[pa.Table]:
        slots = self.jobs.context.defaultParallelism
        parts = max(min(slots, rows // LEAST_EVENTS_PER_TASK), 1 + rows // EVENTS_PER_TASK)
        return exchange(tables.mapPartitions(_joined), keys_of, parts).mapPartitions(_joined)

    def gather(self, items: RDD[Any]) -> list[Any]:
        return self.jobs.collect(items, self.update)


def _joined(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    return map(pa.concat_tables, batches(filter(len, tables)))
