"""From all the blocks of events to sessions, with the decisions that no block can make alone."""

import functools
from collections.abc import Iterable, Iterator

import pyarrow as pa

from sgspark.batching import batches
from sgspark.config import Config
from sgspark.config.values import seconds
from sgspark.engines.protocol import Dataset, Engine
from sgspark.errors import InputError
from sgspark.readers.events import Events, Sessions, to_sessions, user_keys
from sgspark.readers.times import check_span, is_month_first
from sgspark.text.ledger import Ledger

EVENTS_PER_TASK = 1 << 21
FEWEST_EVENTS_PER_TASK = 1 << 16  # fewer are not worth a slot
MOST_ALONE = 0.5  # the share of events that the gap may part from all the others of their user


def make_sessions(engine: Engine, events: Dataset, config: Config) -> tuple[Dataset, Ledger]:
    """Blocks of tokens from blocks of `Events`, and the ledger of the rows that were read."""
    events = engine.persist(events)
    summaries = engine.gather(engine.map(events, lambda blocks: (block.summary for block in blocks)))
    clues = [summary.clues for summary in summaries if summary.clues]
    month_first, has_gap = is_month_first(clues), bool(config.events.time and seconds(config.events.gap))
    if has_gap and not config.events.time_format:
        check_span(clues)

    tables = engine.map(events, functools.partial(_settled, month_first=month_first))
    total = sum(summary.events for summary in summaries)
    parts = max(min(engine.slots, total // FEWEST_EVENTS_PER_TASK), 1 + total // EVENTS_PER_TASK)
    by_user = engine.shuffle(engine.map(tables, _in_batches), user_keys, parts)
    sessions = engine.map(by_user, functools.partial(_sessions, config=config))
    if has_gap:
        sessions = engine.persist(sessions)
        counts = engine.gather(engine.map(sessions, lambda parts: ((p.alone, p.accompanied) for p in parts)))
        check_gap(sum(alone for alone, _ in counts), sum(accompanied for _, accompanied in counts), config)
    blocks = engine.map(sessions, lambda parts: (part.tokens for part in parts))
    return blocks, sum((summary.ledger for summary in summaries), Ledger())


def check_gap(alone: int, accompanied: int, config: Config) -> None:
    """A user with one event is no evidence, since no gap would give that event a neighbour."""
    if alone > MOST_ALONE * accompanied:
        raise InputError(
            f"a gap of {config.events.gap} leaves {alone:,} of the {accompanied:,} events of users who have several "
            f"alone in their sessions, where they teach nothing: if the column {config.events.time} is in another "
            "unit, name it with --time-format (such as ms); if not, give a longer --gap, or --gap 0"
        )


def _settled(blocks: Iterable[Events], month_first: bool) -> Iterator[pa.Table]:
    return (block.settled(month_first) for block in blocks)


def _sessions(tables: Iterable[pa.Table], config: Config) -> Iterator[Sessions]:
    yield to_sessions(_in_batches(tables), config)


def _in_batches(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    return map(pa.concat_tables, batches(filter(len, tables)))
