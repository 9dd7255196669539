"""From rows to events: a user, a time and an item. Incomplete rows are counted and dropped."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sgspark.config import Config
from sgspark.errors import InputError
from sgspark.option_names import option
from sgspark.readers.rows import Rows
from sgspark.readers.times import Readings, TimeClues, find_clues, nanoseconds
from sgspark.text.accounts import Accounts, RowLoss

NO_EVENTS = pa.schema(
    [("user", pa.large_string()), ("time", pa.int64()), ("item", pa.large_string()), ("order", pa.int64())]
).empty_table()
_STRINGS = (pa.string(), pa.large_string())
_SCIENTIFIC_NOTATION = r"^\d[.,]\d+[eE]\+\d+$"
_LOSS_IF_MISSING: dict[str, RowLoss] = {
    "user": "no_user",
    "time": "no_time",
    "item": "no_item",
    "source": "no_source",
    "target": "no_target",
}


class BlockSummary(NamedTuple):
    events: int
    clues: TimeClues | None
    accounts: Accounts


class Events(NamedTuple):
    """A block of events. Only the whole input can say whether its dates have the day or the month first."""

    table: pa.Table  # in the types of `NO_EVENTS`, with dates read day first
    month_first: np.ndarray | None  # the times with dates read month first, if that differs
    summary: BlockSummary

    def with_date_order(self, month_first: bool) -> pa.Table:
        if month_first and self.month_first is not None:
            return self.table.set_column(1, "time", pa.array(self.month_first))
        return self.table


def to_events(rows: Rows, config: Config) -> Events:
    accounts = rows.accounts
    table = complete_rows(NO_EVENTS if rows.table is None else rows.table, accounts)
    no_times = np.zeros(len(table), np.int64)
    times, clues = Readings(no_times, no_times), None
    if config.events.time and len(table):
        written = table["time"].combine_chunks()
        times = nanoseconds(written, config.events.time_format)
        clues = find_clues(written, times)
    readable = times.readable
    unreadable = np.flatnonzero(~readable)
    if len(unreadable) and not config.input.skip_malformed:
        example = table["time"].take(unreadable[:1]).cast(pa.string())[0].as_py()
        raise InputError(
            f"cannot read {example!r:.60} in the column {config.events.time} as a time: "
            f"give {option('time_format')}, or drop such rows with {option('skip_malformed', True)}"
        )
    accounts.dropped_rows["malformed"] += len(unreadable)

    users, items = exact_ids(table["user"], "user"), exact_ids(table["item"], "item")
    order = _whole_numbers(table["order"], config) if config.events.order_by else no_times
    events = pa.table([users, times.day_first, items, order], NO_EVENTS.schema).filter(readable)
    month_first = None if np.array_equal(times.day_first, times.month_first) else times.month_first[readable]
    return Events(events, month_first, BlockSummary(events=len(events), clues=clues, accounts=accounts))


def complete_rows(table: pa.Table, accounts: Accounts) -> pa.Table:
    for role, reason in _LOSS_IF_MISSING.items():
        if role in table.column_names:
            kept = table.filter(is_filled(table[role]))
            accounts.dropped_rows[reason] += len(table) - len(kept)
            table = kept
    return table


def is_filled(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if column.type in _STRINGS:
        return pc.not_equal(column, "")
    return pc.invert(column.is_null(nan_is_null=True))


def _whole_numbers(column: pa.ChunkedArray, config: Config) -> pa.ChunkedArray:
    """An event with none comes last."""
    try:
        if column.type in _STRINGS:
            column = pc.if_else(pc.equal(column, ""), None, pc.replace_substring_regex(column, r"\.0*$", ""))
        return pc.if_else(column.is_null(nan_is_null=True), None, column).cast(pa.int64()).fill_null(2**63 - 1)
    except pa.ArrowInvalid as error:
        raise InputError(
            f"{option('order_by')} needs whole numbers, and the column {config.events.order_by} has others ({error}): "
            "name a line number or an event's serial number"
        ) from None


def exact_ids(ids: pa.ChunkedArray, role: str) -> pa.ChunkedArray:
    """A column's ids as strings. Refuses ids that have lost digits, since several would have become one."""
    if pa.types.is_floating(ids.type):  # pandas makes floats of integers if any is missing
        numbers = ids.to_numpy()
        is_exact = (np.floor(numbers) == numbers) & (np.spacing(np.abs(numbers)) <= 1)
        _refuse_rounded(ids.filter(~is_exact), role)
        ids = ids.cast(pa.int64())
    elif ids.type in _STRINGS:  # Excel writes long numbers as 1.23457E+11
        _refuse_rounded(ids.filter(pc.match_substring_regex(ids, _SCIENTIFIC_NOTATION)), role)
    return ids.cast(pa.large_string())


def _refuse_rounded(ids: pa.ChunkedArray, role: str) -> None:
    if len(ids):
        raise InputError(
            f"the column for {option(role)} holds floating-point numbers, such as {ids[0]}, which are not exact ids: "
            "export them as integers or strings"
        )
