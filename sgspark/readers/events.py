"""Sessions from a table of events. They depend on the events alone, never on the order in which those arrive."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sgspark.config import Config
from sgspark.config.values import seconds
from sgspark.errors import InputError
from sgspark.hashing import hash_words, mix_each
from sgspark.readers.rows import Rows, exact_tokens, finished
from sgspark.readers.times import UNITS, Clues, Readings, find_clues, nanoseconds
from sgspark.text.ledger import Ledger, RowLoss
from sgspark.text.tokenizer import Tokens

NO_EVENTS = pa.schema([("user", pa.large_string()), ("time", pa.int64()), ("item", pa.large_string())]).empty_table()
MOST_EVENTS = 25_000_000  # in one task's memory. A task's usual share is far less, so only a single user comes near
_STRINGS, _ROUNDED = (pa.string(), pa.large_string()), r"^\d[.,]\d+[eE]\+\d+$"
_MISSING: dict[str, RowLoss] = {"user": "no_user", "time": "no_time", "item": "no_item"}


class Summary(NamedTuple):
    events: int
    clues: Clues | None
    ledger: Ledger


class Events(NamedTuple):
    """A block of events. Only the whole input can say whether its dates have the day or the month first."""

    table: pa.Table  # in the types of `NO_EVENTS`, with the day first
    month_first: np.ndarray | None  # the times under the other reading, if that differs
    summary: Summary

    def settled(self, month_first: bool) -> pa.Table:
        if month_first and self.month_first is not None:
            return self.table.set_column(1, "time", pa.array(self.month_first))
        return self.table


class Sessions(NamedTuple):
    tokens: Tokens
    accompanied: int  # the events whose user has others
    alone: int  # those of them that are a whole session


def to_events(rows: Rows, config: Config) -> Iterator[Events]:
    """The complete events among `rows`."""
    table, ledger = NO_EVENTS if rows.table is None else rows.table, rows.ledger
    for role in (role for role in _MISSING if role in table.column_names):
        kept = table.filter(_is_filled(table[role]))
        ledger.dropped_rows[_MISSING[role]] += len(table) - len(kept)
        table = kept
    no_times = np.zeros(len(table), np.int64)
    times, clues = Readings(no_times, no_times), None
    if config.events.time and len(table):
        written = table["time"].combine_chunks()
        times = nanoseconds(written, config.events.time_format)
        clues = find_clues(written, times)
    readable = times.readable
    if len(unreadable := np.flatnonzero(~readable)) and not config.input.skip_malformed:
        raise InputError(
            f"cannot read {table['time'].take(unreadable[:1]).cast(pa.string())[0].as_py()!r:.60} in the column "
            f"{config.events.time} as a time: give --time-format, or drop such rows with --skip-malformed"
        )
    ledger.dropped_rows["malformed"] += len(unreadable)
    users, items = _names(table["user"], "--user"), _names(table["item"], "--item")
    events = pa.table([users, times.day_first, items], NO_EVENTS.schema).filter(readable)
    month_first = None if np.array_equal(*times) else times.month_first[readable]
    yield Events(events, month_first, Summary(len(events), clues, ledger))


def _is_filled(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if column.type in _STRINGS:
        return pc.not_equal(column, "")
    return pc.invert(column.is_null(nan_is_null=True))


def _names(ids: pa.ChunkedArray, flag: str) -> pa.ChunkedArray:
    """Refuses ids that have lost digits, since several would have become one."""
    if pa.types.is_floating(ids.type):  # as pandas makes of integers with a gap among them
        numbers = ids.to_numpy()
        lossy = ids.filter(~((np.floor(numbers) == numbers) & (np.spacing(np.abs(numbers)) <= 1)))
        ids = ids if len(lossy) else ids.cast(pa.int64())
    else:  # as Excel makes of long numbers
        lossy = ids.filter(pc.match_substring_regex(ids, _ROUNDED)) if ids.type in _STRINGS else []
    if len(lossy):
        raise InputError(
            f"the column for {flag} holds floating-point numbers, such as {lossy[0]}, which are not exact ids: "
            "export them as integers or strings"
        )
    return ids.cast(pa.large_string())


def user_keys(events: pa.Table) -> np.ndarray:
    return hash_words(events["user"].combine_chunks())


def to_sessions(tables: Iterable[pa.Table], config: Config) -> Sessions:
    """Given all the events of some users, a sentence for each of their sessions."""
    ledger, cap = Ledger(), config.events.max_per_user
    events, room = NO_EVENTS, MOST_EVENTS // 8
    for table in tables:
        events = pa.concat_tables([events, table])
        if cap and len(events) > room:  # as they come, so that a bot's events are never all in memory
            events = events.take(_in_order(events, cap, ledger)[0])
            room = max(room, 2 * len(events))
        if not cap and len(events) > MOST_EVENTS:
            raise InputError(
                f"one user has about {MOST_EVENTS:,} events or more, which is the limit: give --max-per-user"
            )
    order, starts = _in_order(events, cap, ledger)
    items = events["item"].take(order).combine_chunks()
    only_events = _count_singles(starts)
    if gap := seconds(config.events.gap):
        starts[1:] |= np.diff(events["time"].to_numpy()[order]).view(np.uint64) > round(gap * UNITS["s"])
    accompanied, alone = len(starts) - only_events, _count_singles(starts) - only_events
    if config.events.collapse_repeats and len(items):
        kept = starts | np.append(True, pc.not_equal(items[1:], items[:-1]).to_numpy(zero_copy_only=False))
        ledger.dropped_tokens["repeat"] += len(kept) - int(kept.sum())
        items, starts = items.filter(kept), starts[kept]
    sessions = pa.LargeListArray.from_arrays(np.append(np.flatnonzero(starts), len(items)), items)
    tokens = finished(exact_tokens(sessions, config, ledger), config, ledger)
    return Sessions(tokens, accompanied=accompanied, alone=alone)


def _count_singles(starts: np.ndarray) -> int:
    """The groups of one event, given which events start a group."""
    return int(np.count_nonzero(starts & np.append(starts[1:], True)))


def _in_order(events: pa.Table, cap: int | None, ledger: Ledger) -> tuple[np.ndarray, np.ndarray]:
    """The rows of each user's latest `cap` events, by user and time, and which of those are a user's first.

    A hash orders events of the same instant. Ordered by item, those with like ids would always be neighbours.
    """
    if not len(events):
        return np.empty(0, np.int64), np.empty(0, bool)
    user = events["user"].combine_chunks().dictionary_encode().indices.to_numpy()
    tie = mix_each(user_keys(events), hash_words(events["item"].combine_chunks()))
    order = np.lexsort((tie, events["time"].to_numpy(), user))
    if cap and len(order) > cap:
        kept = np.append(user[order[:-cap]] != user[order[cap:]], np.ones(cap, bool))
        ledger.dropped_tokens["over_max_per_user"] += len(order) - int(kept.sum())
        order = order[kept]
    return order, np.diff(user[order], prepend=-1) != 0
