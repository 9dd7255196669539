"""The Spark jobs that bring each user's events together, and make sessions of them."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyspark import RDD, StorageLevel

from sgspark.config import Config
from sgspark.data.events import to_events, to_sessions, user_keys
from sgspark.data.ledger import Ledger
from sgspark.data.rows import Rows
from sgspark.data.times import check_span
from sgspark.data.tokenizer import Tokens
from sgspark.progress import Update
from sgspark.spark.exchange import batches, exchange
from sgspark.spark.jobs import Jobs
from sgspark.values import seconds

EVENTS_PER_TASK = 1 << 21


def sessions(
    jobs: Jobs, each: Callable[[Any], RDD[Rows]], config: Config, held: contextlib.ExitStack, update: Update
) -> tuple[RDD[Tokens], Ledger]:
    """`each` runs a step on every block of rows. The events are counted first, so that no task gets too many."""

    def summary(rows: Any) -> tuple[Ledger, int, dict[str, int]]:
        return rows.ledger, len(rows.table), pc.min_max(rows.table["time"]).as_py()

    def joined(tables: Iterable[Any]) -> Iterator[pa.Table]:
        return map(pa.concat_tables, batches(filter(len, tables)))

    events = each(functools.partial(to_events, config=config)).persist(StorageLevel.DISK_ONLY)
    held.callback(events.unpersist)
    summaries = jobs.collect(events.map(summary), update)
    spans = [span for _, size, span in summaries if size]
    if spans and config.events.time and not config.events.time_format and seconds(config.events.gap):
        check_span(min(span["min"] for span in spans), max(span["max"] for span in spans))
    total = sum(size for _, size, _ in summaries)
    parts = max(min(jobs.context.defaultParallelism, total >> 16), 1 + total // EVENTS_PER_TASK)
    by_user = exchange(events.map(lambda rows: rows.table).mapPartitions(joined), user_keys, parts)
    blocks = by_user.mapPartitions(jobs.reporting(lambda tables: [to_sessions(joined(tables), config)]))
    return blocks, sum((ledger for ledger, _, _ in summaries), Ledger())
