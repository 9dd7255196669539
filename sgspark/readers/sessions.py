"""From events to sessions. They depend on the events alone, never on the order in which those arrive."""

import functools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sgspark.batching import batches
from sgspark.config import Config
from sgspark.config.values import seconds
from sgspark.engines.protocol import Dataset, Engine
from sgspark.errors import InputError
from sgspark.hashing import hash_words, mix_each
from sgspark.option_names import option
from sgspark.readers.events import NO_EVENTS, Events
from sgspark.readers.rows import check_limits, exact_tokens
from sgspark.readers.times import UNITS, check_are_seconds, is_month_first
from sgspark.text.accounts import Accounts
from sgspark.text.tokenizer import Tokens

EVENTS_PER_TASK = 1 << 21
MIN_EVENTS_PER_TASK = 1 << 16  # fewer are not worth a slot
MAX_EVENTS_IN_MEMORY = 25_000_000  # a task's usual share is far less, so only a single user's events come near
MAX_ISOLATED_SHARE = 0.5  # of the events of users who have several


class Sessions(NamedTuple):
    tokens: Tokens
    repeat_user_events: int  # events of users who have several
    isolated_events: int  # those of them that are alone in their session


def make_sessions(engine: Engine, events: Dataset, config: Config) -> tuple[Dataset, Accounts]:
    """Blocks of tokens from blocks of `Events`, and the accounts of the rows that were read."""
    by_user, accounts = group_by_user(engine, events, config)
    return sessions_of(engine, by_user, config), accounts


def group_by_user(engine: Engine, events: Dataset, config: Config) -> tuple[Dataset, Accounts]:
    """Tables of events from blocks of `Events`, with all those of one user in one partition."""
    events = engine.persist(events)
    summaries = engine.gather(engine.map(events, lambda blocks: (block.summary for block in blocks)))
    clues = [summary.clues for summary in summaries if summary.clues]
    month_first = is_month_first(clues)
    if _has_gap(config) and not config.events.time_format:  # with no gap, any unit gives the same order
        check_are_seconds(clues)

    total = sum(summary.events for summary in summaries)
    parts = max(min(engine.slots, total // MIN_EVENTS_PER_TASK), 1 + total // EVENTS_PER_TASK)
    tables = engine.map(events, functools.partial(_with_date_order, month_first=month_first))
    return engine.shuffle(tables, _user_keys, parts), sum((summary.accounts for summary in summaries), Accounts())


def sessions_of(engine: Engine, by_user: Dataset, config: Config) -> Dataset:
    """Blocks of tokens."""
    sessions = engine.map(by_user, lambda tables: [to_sessions(tables, config)])
    if _has_gap(config):
        sessions = engine.persist(sessions)
        _check_gap(engine, sessions, config)
    return engine.map(sessions, lambda parts: (part.tokens for part in parts))


def in_order(tables: Iterable[pa.Table], config: Config, accounts: Accounts) -> tuple[pa.Table, np.ndarray]:
    """Given all the events of some users, those that count, by user and time, and which of them are a user's first."""
    events = _collect(_in_batches(tables), config.events.max_per_user, accounts)
    order, starts_user = _sort_and_cap(events, config.events.max_per_user, accounts)
    return events.take(order).combine_chunks(), starts_user


def starts_of_instants(events: pa.Table, starts_user: np.ndarray, columns: Iterable[str]) -> np.ndarray:
    """Which of the sorted `events` differ from the one before in their user or in one of `columns`."""
    starts = starts_user.copy()
    for values in (events[name].to_numpy() for name in columns):
        starts[1:] |= values[1:] != values[:-1]
    return starts


def to_sessions(tables: Iterable[pa.Table], config: Config) -> Sessions:
    """Given all the events of some users, a sentence for each of their sessions."""
    accounts = Accounts()
    events, starts_user = in_order(tables, config, accounts)
    items = events["item"].combine_chunks()
    if not config.sampling.baskets:
        accounts.tied_events, accounts.unordered_events = (
            len(events) - _count_singles(starts_of_instants(events, starts_user, columns))
            for columns in (["time"], ["time", "order"])
        )

    starts_session = starts_user.copy()
    if gap := seconds(config.events.gap):
        pauses = np.diff(events["time"].to_numpy()).view(np.uint64)  # centuries would overflow int64
        starts_session[1:] |= pauses > round(gap * UNITS["s"])
    one_event_users = _count_singles(starts_user)
    isolated_events = _count_singles(starts_session) - one_event_users

    if config.events.collapse_repeats and len(items):
        differs_from_previous = np.append(True, pc.not_equal(items[1:], items[:-1]).to_numpy(zero_copy_only=False))
        kept = starts_session | differs_from_previous
        accounts.dropped_tokens["repeat"] += len(kept) - int(kept.sum())
        items, starts_session = items.filter(kept), starts_session[kept]
    offsets = np.append(np.flatnonzero(starts_session), len(items))
    tokens = exact_tokens(pa.LargeListArray.from_arrays(offsets, items), config, accounts)
    check_limits(tokens, config)
    return Sessions(
        tokens._replace(accounts=accounts.take()),
        repeat_user_events=len(events) - one_event_users,
        isolated_events=isolated_events,
    )


def _collect(tables: Iterable[pa.Table], max_per_user: int | None, accounts: Accounts) -> pa.Table:
    """All of `tables` as one. The cap is applied as they arrive, so that a bot's events are never all in memory."""
    events = NO_EVENTS
    cap_above = MAX_EVENTS_IN_MEMORY // 8
    for table in tables:
        events = pa.concat_tables([events, table])
        if max_per_user and len(events) > cap_above:
            kept, _ = _sort_and_cap(events, max_per_user, accounts)
            events = events.take(kept)
            cap_above = max(cap_above, 2 * len(events))
        if not max_per_user and len(events) > MAX_EVENTS_IN_MEMORY:
            raise InputError(
                f"one user has about {MAX_EVENTS_IN_MEMORY:,} events or more, which is the limit: "
                f"give {option('max_per_user')}"
            )
    return events


def _sort_and_cap(events: pa.Table, cap: int | None, accounts: Accounts) -> tuple[np.ndarray, np.ndarray]:
    """The rows of each user's latest `cap` events, sorted by user and time, and which of them are a user's first.

    A hash breaks any ties that remain. If the item's id broke them, items with similar ids would always be neighbours.
    """
    if not len(events):
        return np.empty(0, np.int64), np.empty(0, bool)
    user = events["user"].combine_chunks().dictionary_encode().indices.to_numpy()
    tie_breaker = mix_each(_user_keys(events), hash_words(events["item"].combine_chunks()))
    order = np.lexsort((tie_breaker, events["order"].to_numpy(), events["time"].to_numpy(), user))
    if cap and len(order) > cap:
        # An event is among its user's latest if the event `cap` places later is another user's.
        kept = np.append(user[order[:-cap]] != user[order[cap:]], np.ones(cap, bool))
        accounts.dropped_tokens["over_max_per_user"] += len(order) - int(kept.sum())
        order = order[kept]
    return order, np.diff(user[order], prepend=-1) != 0


def _check_gap(engine: Engine, sessions: Dataset, config: Config) -> None:
    """Refuse a gap that isolates most events. Users with one event are ignored, since no gap would help them."""
    counts = engine.gather(
        engine.map(sessions, lambda parts: ((part.isolated_events, part.repeat_user_events) for part in parts))
    )
    isolated, total = sum(isolated for isolated, _ in counts), sum(total for _, total in counts)
    if isolated > MAX_ISOLATED_SHARE * total:
        raise InputError(
            f"a gap of {config.events.gap} leaves {isolated:,} of the {total:,} events of users who have several "
            f"alone in their sessions, where they teach nothing: if the column {config.events.time} is in another "
            f"unit, name it with {option('time_format')} (such as ms); if not, give a longer {option('gap')}, "
            f"or {option('gap', '0')}"
        )


def _has_gap(config: Config) -> bool:
    return bool(config.events.time and seconds(config.events.gap))


def _count_singles(starts: np.ndarray) -> int:
    """The number of groups of one event, given which events start a group."""
    return int(np.count_nonzero(starts & np.append(starts[1:], True)[: len(starts)]))


def _user_keys(events: pa.Table) -> np.ndarray:
    return hash_words(events["user"].combine_chunks())


def _with_date_order(blocks: Iterable[Events], month_first: bool) -> Iterator[pa.Table]:
    return _in_batches(block.with_date_order(month_first) for block in blocks)


def _in_batches(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    return map(pa.concat_tables, batches(filter(len, tables)))
