"""A table with a row for each item, and its attributes in the other columns."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from sgspark.config import InputConfig, PartsConfig
from sgspark.errors import InputError
from sgspark.io.arrow_bytes import pack
from sgspark.io.listing import find_files
from sgspark.option_names import option
from sgspark.readers.columns import Column, arrow_columns, choose, normalized_name
from sgspark.readers.events import exact_ids
from sgspark.readers.filetypes import format_of
from sgspark.readers.in_memory import as_arrow_table
from sgspark.readers.lines import Split
from sgspark.readers.tables import FORMAT_MODULES, validated
from sgspark.text.accounts import Accounts
from sgspark.text.list_text import holds_lists, parse_lists
from sgspark.text.tokenizer import sample_of

TITLE_NAMES = ("title", "name", "description")  # alone, or after product or item
DATE_FORMATS = ("%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y")


class Attributes(NamedTuple):
    items: pa.Array  # distinct ids
    values: pa.Table  # a list of strings in each cell, under its column's normalized name
    titles: pa.Array | None
    key: str  # the name of the column of ids

    @property
    def checksum(self) -> str:
        return xxhash.xxh3_64_hexdigest(pack(self.values.append_column("", self.items)))

    def take(self, rows: np.ndarray) -> "Attributes":
        titles = self.titles and self.titles.take(rows)
        return Attributes(self.items.take(rows), self.values.take(rows), titles, self.key)


def read_attributes(source: Any, config: PartsConfig, item_column: str | None, encoding: str = "utf-8") -> Attributes:
    """`source` is a path or a table in memory. With no other name for it, the key is the first column."""
    key = config.key or item_column
    if isinstance(source, (str, os.PathLike)):
        name, (roles, table) = str(source), _read_files(source, config, key, encoding)
    else:
        name, whole = "the table of attributes", as_arrow_table(source)
        roles = _choose_roles(arrow_columns(whole.schema), config, key, name)
        table = pa.table({role: whole[column.name] for role, column in roles.items()})
        table = validated(table, name, InputConfig(), Accounts())
    table = table.filter(pc.invert(table["item"].is_null(nan_is_null=True)))
    table = table.set_column(0, "item", exact_ids(table["item"], "item"))
    table = table.filter(pc.not_equal(table["item"], "")).combine_chunks()
    if not len(table):
        raise InputError(f"{name} has no row with an item's id: check the job that wrote it")
    values = {
        normalized_name(roles[role].name): _as_lists(_with_iso_dates(table[role].chunk(0), roles[role].name))
        for role in table.column_names[1:]
    }
    title = _title_column(list(values), config, name)
    titles = _joined(values[title]) if title else None
    return _without_repeats(Attributes(table["item"].chunk(0), pa.table(values), titles, roles["item"].name), name)


def _read_files(path: Any, config: PartsConfig, key: str | None, encoding: str) -> tuple[dict[str, Column], pa.Table]:
    roles: dict[str, Column] = {}
    tables = []
    for file in (file.location for file in find_files([path]) if file.size):
        format = format_of(file, InputConfig())
        reading = InputConfig(format="csv" if format == "text" else format, encoding=encoding)  # type: ignore[arg-type]
        module = FORMAT_MODULES[reading.format]
        if columns := module.columns(file, reading, [key or ""]):
            roles = roles or _choose_roles(columns, config, key, file)
            parts = module.read(Split(file), reading, roles, Accounts())
            tables += [validated(part, file, reading, Accounts()) for part in parts]
    if not tables:
        raise InputError(f"the table of attributes {path} has no rows: check the job that wrote it")
    try:
        return roles, pa.concat_tables(tables, promote_options="permissive")
    except pa.ArrowException as error:
        raise InputError(f"the files of {path} have columns of different types ({error}): write them alike") from None


def _choose_roles(columns: Sequence[Column], config: PartsConfig, key: str | None, table: object) -> dict[str, Column]:
    """The key's role is `item`. Columns that hold structures, and pandas' row numbers, are passed over."""
    columns = [column for column in columns if column.name and not column.name.startswith("__index_level_")]
    found = choose(columns, {"key": key or next((column.name for column in columns), "item")}, table)["key"]
    usable = [column.name for column in columns if column.kind != "other" or column.type.startswith("bool")]
    names = [*config.columns, *filter(None, [config.title])] if config.columns else usable
    chosen = choose(columns, {f"attribute {number}": name for number, name in enumerate(names)}, table)
    roles = {column: role for role, column in chosen.items() if column != found}
    if not roles:
        raise InputError(f"{table} has no column but {found.name}: add a category, a title or other attributes")
    return {"item": found} | {role: column for column, role in roles.items()}


def _with_iso_dates(column: pa.Array, name: str) -> pa.Array:
    if column.type not in (pa.string(), pa.large_string()):
        return column
    is_date = pc.match_substring_regex(column, r"^(\d{4}/\d\d?/\d\d?|\d\d?[-./]\d\d?[-./]\d{4})$")
    dates = column.filter(is_date)
    readings = [pc.strptime(dates, format, "s", error_is_null=True) for format in DATE_FORMATS]
    readings = [reading for reading in readings if len(reading) and not reading.null_count]
    if not readings:
        return column
    if not readings[0].equals(readings[-1]):
        raise InputError(
            f"the dates in the column {name} could have their day or month first: write them as 2026-03-02"
        )
    return pc.replace_with_mask(column, is_date, pc.strftime(readings[0], "%Y-%m-%d").cast(column.type))


def _as_lists(column: pa.Array) -> pa.Array:
    if column.type in (pa.string(), pa.large_string()) and holds_lists(sample_of(column)):
        column = parse_lists(column, skip_malformed=False)
    rows, values = np.arange(len(column)), column
    if pa.types.is_nested(column.type):
        rows, values = pc.list_parent_indices(column).to_numpy(), column.flatten()
    is_filled = pc.invert(values.is_null(nan_is_null=True)).to_numpy(zero_copy_only=False)
    offsets = np.searchsorted(rows[is_filled], np.arange(len(column) + 1))
    return pa.LargeListArray.from_arrays(offsets, values.filter(is_filled).cast(pa.large_string()))


def _joined(lists: pa.Array) -> pa.Array:
    return pc.utf8_trim_whitespace(pc.binary_join(lists, pa.scalar(", ", pa.large_string())))


def _title_column(names: Sequence[str], config: PartsConfig, table: str) -> str | None:
    if not config.title:
        exact = (name for wanted in TITLE_NAMES for name in names if name == wanted)
        prefixed = (prefix + wanted for wanted in TITLE_NAMES for prefix in ("product", "item", "prod"))
        return next(exact, None) or next((name for name in prefixed if name in names), None)
    if normalized_name(config.title) not in names:
        raise InputError(f"{table} has no column {config.title!r}: give {option('parts.title')} the name of one")
    return normalized_name(config.title)


def _without_repeats(attributes: Attributes, table: str) -> Attributes:
    """In order of id, so that the order of the rows changes nothing."""
    attributes = attributes.take(pc.sort_indices(attributes.items).to_numpy())
    items = attributes.items
    repeats = 1 + np.flatnonzero(pc.equal(items[1:], items[:-1]).to_numpy(zero_copy_only=False))
    cells: Mapping[str, Any] = dict(zip(attributes.values.column_names, attributes.values.columns, strict=True))
    for name, column in cells.items():
        first, second = (_joined(column.take(rows).combine_chunks()) for rows in (repeats - 1, repeats))
        if differing := items.take(repeats).filter(pc.not_equal(first, second)):
            raise InputError(
                f"{table} has rows that differ in {name} for the item {differing[0].as_py()!r}: "
                "keep one row for each item, with several values as a list"
            )
    return attributes.take(np.delete(np.arange(len(items)), repeats))
