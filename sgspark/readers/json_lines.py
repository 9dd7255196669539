"""JSON Lines: an object on each line. No type is inferred, so a number keeps every digit."""

import contextlib
import functools
import json
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from sgspark.config import InputConfig
from sgspark.errors import InputError
from sgspark.io.location import Location
from sgspark.readers.columns import Column, ColumnRoles, Kind, described, plain
from sgspark.readers.lines import Split, decodable_lines, read_blocks
from sgspark.text.ledger import Ledger

SKIP = "repair it, or drop such rows with --skip-malformed"
# pandas and Python write a missing value as NaN.
_TYPED = json.JSONDecoder(parse_constant=lambda _: None, strict=False)
_AS_TEXT = json.JSONDecoder(
    parse_constant=lambda _: None, strict=False, parse_int=str, parse_float=lambda number: number.removesuffix(".0")
)
_TYPES: dict[type, tuple[str, Kind]] = {
    str: ("string", "text"),
    int: ("number", "number"),
    float: ("number", "number"),
    bool: ("boolean", "other"),
    dict: ("object", "other"),
}
_plain_key = functools.lru_cache(1 << 12)(plain)


def columns(file: Location, config: InputConfig, names: list[str]) -> list[Column]:
    """The keys in the file's first block, each typed by its first value. Goes on to find the `names`."""
    found: dict[str, Column] = {}
    with contextlib.closing(_records(Split(file), config, _TYPED, Ledger())) as blocks:
        for _, records in zip(range(16), blocks, strict=False):
            for record in records:
                for key, value in record.items():
                    if _plain_key(key) not in found and (typed := _type_of(value)):
                        found[plain(key)] = Column(key, *typed)
            if found and all(plain(name) in found for name in names):
                break
    return list(found.values())


def _type_of(value: Any) -> tuple[str, Kind] | None:
    if not isinstance(value, list):
        return _TYPES.get(type(value))
    types = set(map(type, value)) - {type(None)}
    return ("array", "tokens" if types <= {str, int} else "other") if types else None


def read(split: Split, config: InputConfig, wanted: ColumnRoles, ledger: Ledger) -> Iterator[pa.Table]:
    rows, unseen = 0, {plain(column.name): column.name for column in wanted.values()}
    for records in _records(split, config, _AS_TEXT, ledger):
        rows += len(records)
        unseen = {key: name for key, name in unseen.items() if not any(key in map(_plain_key, r) for r in records)}
        try:
            table = _table(records, wanted)
        except (ValueError, TypeError):
            table = _table([r for r in records if _is_usable(r, wanted, split.file, config, ledger)], wanted)
        yield table
    # Spark leaves null values out, so a record may lack a key. If a whole file does, it has another name for it.
    if rows and unseen and not split.start and not config.skip_malformed:
        raise InputError(f"no record of {split.file} has the key {min(unseen.values())!r}: {SKIP}")


def _table(records: list[dict[str, Any]], wanted: ColumnRoles) -> pa.Table:
    arrays = {}
    for role, (name, _, kind) in wanted.items():
        values = [record[name] if name in record else _respelt(record, name) for record in records]
        if kind == "tokens" and str in set(map(type, values)):
            raise TypeError("a string is not an array")  # Arrow would take it as one of characters
        arrays[role] = pa.array(values, pa.list_(pa.string()) if kind == "tokens" else pa.string())
    return pa.table(arrays)


def _respelt(record: dict[str, Any], name: str) -> Any:
    return next((value for key, value in record.items() if _plain_key(key) == _plain_key(name)), None)


def _is_usable(
    record: dict[str, Any], wanted: ColumnRoles, file: Location, config: InputConfig, ledger: Ledger
) -> bool:
    try:
        _table([record], wanted)
    except UnicodeError:
        if not config.skip_undecodable:
            raise InputError(
                f"{file} has half of a character's \\u escape in {record!a:.100}: "
                "repair it, or drop such rows with --skip-undecodable"
            ) from None
        ledger.skip("undecodable")
    except (ValueError, TypeError):
        if not config.skip_malformed:
            types = " and ".join(map(described, wanted.values()))
            raise InputError(f"{file} has a record whose types are not {types}, {record!r:.100}: {SKIP}") from None
        ledger.skip("malformed")
    else:
        return True
    return False


def _records(split: Split, config: InputConfig, decoder: json.JSONDecoder, ledger: Ledger) -> Any:
    """Lists of a block's objects."""
    is_first = not split.start
    for block in read_blocks(split, config.encoding, config.skip_undecodable):
        records = []
        for line in map(bytes.decode, decodable_lines(block, ledger).splitlines()):
            if not (line := line.strip(" \t\ufeff")):
                continue
            if is_first and (line[0] == "[" or line == "{"):
                raise InputError(
                    f"{split.file} is a JSON array or document, not an object on each line: convert it with "
                    "`jq -c '.[]'`, or pass the DataFrame from spark.read.json(path, multiLine=True)"
                )
            is_first = False
            try:
                record, end = decoder.raw_decode(line)
                if end < len(line) or type(record) is not dict:
                    raise ValueError("it must hold one object")
                records.append(record)
            except (ValueError, RecursionError) as error:
                if not config.skip_malformed:
                    cause = getattr(error, "msg", error)
                    raise InputError(
                        f"{split.file} has a line that is not JSON ({cause}), {line[:80]!r}: {SKIP}"
                    ) from None
                ledger.skip("malformed")
        yield records
