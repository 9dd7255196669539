"""Which columns of a table to read."""

import unicodedata
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

import pyarrow as pa

from sgspark.config import Config
from sgspark.errors import InputError, printable, without_secrets

# A field is CSV's: text that looks like a number or a date, and so is read only on request.
Kind = Literal["text", "tokens", "field", "number", "time", "other"]


class Column(NamedTuple):
    name: str
    type: str  # as the table's own tools call it
    kind: Kind


ColumnRoles: TypeAlias = Mapping[str, Column]  # by role: `corpus`, or `user`, `item` and perhaps `time`
TEXT: ColumnRoles = {"corpus": Column("text", "string", "text")}

_ROLES: dict[str, tuple[str, str, tuple[Kind, ...]]] = {
    "corpus": ("--column", "text, or arrays of strings or integers", ("text", "tokens", "field")),
    "user": ("--user", "strings or numbers", ("text", "field", "number")),
    "item": ("--item", "strings or integers", ("text", "field", "number")),
    "time": ("--time", "times or numbers", ("text", "field", "number", "time")),
}


def names_given(config: Config) -> dict[str, str | None]:
    """The roles to fill, each with the user's name for its column. Refuses settings that do not go together."""
    events = config.events
    if events == Config().events:
        return {"corpus": config.input.column}
    if not events.user or not events.item or config.input.column:
        raise InputError("a table of events needs --user and --item, and takes no --column: name those two columns")
    if not events.time and not config.sampling.baskets:
        raise InputError("events need --time to put them in order, or --baskets if they have none")
    return {role: name for role in ("user", "item", "time") if (name := getattr(events, role))}


def plain(name: str) -> str:
    """What the spellings of one name have in common: `User ID`, `user_id` and `userId`."""
    return "".join(c for c in unicodedata.normalize("NFKC", name).casefold() if not c.isspace() and c not in "_-")


def choose(columns: Sequence[Column], names: Mapping[str, str | None], table: object) -> dict[str, Column]:
    return {role: _choose(columns, role, name, table) for role, name in names.items()}


def find_again(columns: Sequence[Column], wanted: ColumnRoles, table: object) -> dict[str, Column]:
    """The columns that were chosen in the first file, in another."""
    found = choose(columns, {role: column.name for role, column in wanted.items()}, table)
    if any((found[role].kind == "tokens") != (column.kind == "tokens") for role, column in wanted.items()):
        raise mixed_kinds(table)
    return found


def mixed_kinds(table: object) -> InputError:
    return InputError(f"{table} is unlike the other files, which must all hold text, all arrays or all events")


def _choose(columns: Sequence[Column], role: str, name: str | None, table: object) -> Column:
    flag, holding, kinds = _ROLES[role]
    if name:
        named = [c for c in columns if c.name == name] or [c for c in columns if plain(c.name) == plain(name)]
        found = [column for column in named if column.kind in kinds]
        cause = without_secrets(f"no usable column {name!r}" if named else f"no column {name!r}")
    else:
        found = [column for column in columns if column.kind in ("text", "tokens")]
        if all(column.kind == "text" for column in found):
            found = [column for column in found if plain(column.name) == "text"] or found
        cause = "no column of text or tokens"
    if len(found) == 1:
        return found[0]
    listed = ", ".join(map(described, columns[:50])) or "none"
    events = "; for a table of events, give --user, --time and --item; for a basket on each line, --format text"
    raise InputError(
        f"{table} has {'several columns that could be meant' if found else cause}: give {flag} the name of one that "
        f"holds {holding}{'' if name else events}. Its columns are: {listed}{', ...' * (len(columns) > 50)}"
    )


def described(column: Column) -> str:
    """For a message. A name may hold a terminal's escape codes, and so may a struct's type."""
    return f"{printable(column.name[:40] or 'unnamed')} ({printable(column.type[:40])})"


def arrow_columns(schema: pa.Schema) -> list[Column]:
    return [Column(field.name, str(field.type), _kind(field.type)) for field in schema]


def _kind(type: pa.DataType) -> Kind:
    types = pa.types
    if types.is_dictionary(type):
        return _kind(type.value_type)
    if type in (pa.string(), pa.large_string(), pa.string_view()):
        return "text"
    if types.is_list(type) or types.is_large_list(type) or types.is_fixed_size_list(type):
        return "tokens" if types.is_integer(type.value_type) or _kind(type.value_type) == "text" else "other"
    if types.is_integer(type) or types.is_floating(type) or types.is_decimal(type):
        return "number"
    return "time" if types.is_timestamp(type) or types.is_date(type) else "other"
