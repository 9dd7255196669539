"""JSON Lines: an object on each line. No type is inferred, so a number keeps every digit."""

import contextlib
import functools
import itertools
import json
from collections.abc import Generator, Iterator
from typing import Any

import pyarrow as pa

from sgspark.config import InputConfig
from sgspark.errors import InputError
from sgspark.io.location import Location
from sgspark.option_names import option
from sgspark.readers.columns import Column, ColumnRoles, Kind, described, normalized_name
from sgspark.readers.lines import Split, decodable_lines, read_blocks
from sgspark.text.accounts import Accounts

MAX_SAMPLED_BLOCKS = 16  # searched for a key that the user named
_REMEDY = f"repair it, or drop such rows with {option('skip_malformed', True)}"
# pandas and Python write a missing value as NaN.
_TYPED_DECODER = json.JSONDecoder(parse_constant=lambda _: None, strict=False)
_NUMBERS_AS_TEXT_DECODER = json.JSONDecoder(
    parse_constant=lambda _: None, strict=False, parse_int=str, parse_float=lambda number: number.removesuffix(".0")
)
_TYPES: dict[type, tuple[str, Kind]] = {
    str: ("string", "text"),
    int: ("number", "number"),
    float: ("number", "number"),
    bool: ("boolean", "other"),
    dict: ("object", "other"),
}
_normalized_key = functools.lru_cache(1 << 12)(normalized_name)


def columns(file: Location, config: InputConfig, names: list[str]) -> list[Column]:
    """The keys in the file's first block, each typed by its first value. Later blocks are searched for `names`."""
    found: dict[str, Column] = {}
    with contextlib.closing(_read_records(Split(file), config, _TYPED_DECODER, Accounts())) as blocks:
        for records in itertools.islice(blocks, MAX_SAMPLED_BLOCKS):
            for record in records:
                for key, value in record.items():
                    if _normalized_key(key) not in found and (typed := _type_of(value)):
                        found[normalized_name(key)] = Column(key, *typed)
            if found and all(normalized_name(name) in found for name in names):
                break
    return list(found.values())


def _type_of(value: Any) -> tuple[str, Kind] | None:
    if not isinstance(value, list):
        return _TYPES.get(type(value))
    types = set(map(type, value)) - {type(None)}
    if not types:
        return None
    return "array", "tokens" if types <= {str, int} else "other"


def read(split: Split, config: InputConfig, roles: ColumnRoles, accounts: Accounts) -> Iterator[pa.Table]:
    rows = 0
    unseen = {normalized_name(column.name): column.name for column in roles.values()}
    for records in _read_records(split, config, _NUMBERS_AS_TEXT_DECODER, accounts):
        rows += len(records)
        unseen = {key: name for key, name in unseen.items() if not any(key in map(_normalized_key, r) for r in records)}
        try:
            table = _to_table(records, roles)
        except (ValueError, TypeError):
            usable = [record for record in records if _is_usable(record, roles, split.file, config, accounts)]
            table = _to_table(usable, roles)
        yield table
    # Spark leaves null values out, so a record may lack a key. A file that never has it must call it otherwise.
    if rows and unseen and not split.start and not config.skip_malformed:
        raise InputError(f"no record of {split.file} has the key {min(unseen.values())!r}: {_REMEDY}")


def _to_table(records: list[dict[str, Any]], roles: ColumnRoles) -> pa.Table:
    arrays = {}
    for role, (name, type_name, kind) in roles.items():
        values = [record[name] if name in record else _value_by_normalized_key(record, name) for record in records]
        if type_name == "boolean":
            values = [value if value is None else str(value).lower() for value in values]
        if kind == "tokens" and str in set(map(type, values)):
            raise TypeError("a string is not an array")  # Arrow would take it as one of characters
        arrays[role] = pa.array(values, pa.list_(pa.string()) if kind == "tokens" else pa.string())
    return pa.table(arrays)


def _value_by_normalized_key(record: dict[str, Any], name: str) -> Any:
    return next((value for key, value in record.items() if _normalized_key(key) == _normalized_key(name)), None)


def _is_usable(
    record: dict[str, Any], roles: ColumnRoles, file: Location, config: InputConfig, accounts: Accounts
) -> bool:
    try:
        _to_table([record], roles)
    except UnicodeError:
        if not config.skip_undecodable:
            raise InputError(
                f"{file} has half of a character's \\u escape in {record!a:.100}: "
                f"repair it, or drop such rows with {option('skip_undecodable', True)}"
            ) from None
        accounts.skip("undecodable")
    except (ValueError, TypeError):
        if not config.skip_malformed:
            types = " and ".join(map(described, roles.values()))
            raise InputError(f"{file} has a record whose types are not {types}, {record!r:.100}: {_REMEDY}") from None
        accounts.skip("malformed")
    else:
        return True
    return False


def _read_records(
    split: Split, config: InputConfig, decoder: json.JSONDecoder, accounts: Accounts
) -> Generator[list[dict[str, Any]], None, None]:
    """A list of objects for each block of lines."""
    is_first = not split.start
    for block in read_blocks(split, config.encoding, config.skip_undecodable):
        records = []
        for line in map(bytes.decode, decodable_lines(block, accounts).splitlines()):
            line = line.strip(" \t\ufeff")
            if not line:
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
                        f"{split.file} has a line that is not JSON ({cause}), {line[:80]!r}: {_REMEDY}"
                    ) from None
                accounts.skip("malformed")
        yield records
