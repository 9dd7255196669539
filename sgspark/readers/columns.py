"""Which columns of a table to read, and the kind of corpus that they make."""

import enum
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

import pyarrow as pa

from sgspark.config import Config
from sgspark.errors import InputError, printable, without_secrets
from sgspark.option_names import option

MAX_LISTED_COLUMNS = 50  # in a message

# What a column holds. "field" is a CSV column of numbers or dates, which is read as text only if the user names it.
Kind = Literal["text", "tokens", "field", "number", "time", "other"]


class Column(NamedTuple):
    name: str
    type: str  # as the table's own tools call it
    kind: Kind


# By role: `corpus`; or `user`, `item` and perhaps `time` and `order`; or `source`, `target` and perhaps `weight`.
ColumnRoles: TypeAlias = Mapping[str, Column]
TEXT: ColumnRoles = {"corpus": Column("text", "string", "text")}


class CorpusKind(enum.Enum):
    TEXT = "text"  # a row is a sentence, which a tokenizer splits
    TOKENS = "tokens"  # a row is an array of ready tokens
    EVENTS = "events"  # a row is one item of one user, and a session is a sentence
    EDGES = "edges"  # a row links two nodes, and a random walk is a sentence


class _Role(NamedTuple):
    setting: str  # the one that names its column
    contents: str  # `kinds`, in words
    kinds: tuple[Kind, ...]


_ROLES = {
    "corpus": _Role("column", "text, or arrays of strings or integers", ("text", "tokens", "field")),
    "user": _Role("user", "strings or numbers", ("text", "field", "number")),
    "item": _Role("item", "strings or integers", ("text", "field", "number")),
    "time": _Role("time", "times or numbers", ("text", "field", "number", "time")),
    "key": _Role("parts.key", "the items' ids", ("text", "field", "number")),
    "attribute": _Role(
        "parts.columns", "text, numbers or lists", ("text", "tokens", "field", "number", "time", "other")
    ),
    "order": _Role("order_by", "whole numbers", ("text", "field", "number")),
    "source": _Role("source", "strings or integers", ("text", "field", "number")),
    "target": _Role("target", "strings or integers", ("text", "field", "number")),
    "weight": _Role("weight", "numbers", ("text", "field", "number")),
}


def corpus_kind(roles: ColumnRoles) -> CorpusKind:
    """The chosen columns alone decide the kind of corpus. No later step infers it from the settings."""
    if "source" in roles:
        return CorpusKind.EDGES
    if "corpus" not in roles:
        return CorpusKind.EVENTS
    return CorpusKind.TOKENS if roles["corpus"].kind == "tokens" else CorpusKind.TEXT


def column_names_by_role(config: Config) -> dict[str, str | None]:
    """The roles to fill, each with the user's name for its column. Refuses settings that do not go together."""
    if config.graph != Config().graph:
        return _edge_column_names(config)
    events = config.events
    if events == Config().events:
        return {"corpus": config.input.column}
    if not events.user or not events.item or config.input.column:
        raise InputError(
            f"a table of events needs {option('user')} and {option('item')}, and takes no {option('column')}: "
            "name those two columns"
        )
    if not events.time and not events.order_by and not config.sampling.baskets:
        raise InputError(
            f"events need {option('time')} to put them in order, or {option('baskets', True)} if they have none"
        )
    names = {"user": events.user, "item": events.item, "time": events.time, "order": events.order_by}
    return {role: name for role, name in names.items() if name}


def _edge_column_names(config: Config) -> dict[str, str | None]:
    graph = config.graph
    if not graph.source or not graph.target or graph.source == graph.target:
        raise InputError(
            f"a graph needs {option('source')} and {option('target')}: name two different columns, "
            f"or in a list with no header give {option('source', '1')} and {option('target', '2')}"
        )
    if config.input.column or config.events != Config().events:
        raise InputError(
            f"an edge list is neither text nor events: leave out {option('column')}, {option('user')}, "
            f"{option('item')} and the other options for events"
        )
    names = {"source": graph.source, "target": graph.target, "weight": graph.weight}
    return {role: name for role, name in names.items() if name}


def normalized_name(name: str) -> str:
    """A column's name without case, spaces, `_` or `-`, so that `User ID`, `user_id` and `userId` are equal."""
    return "".join(c for c in unicodedata.normalize("NFKC", name).casefold() if not c.isspace() and c not in "_-")


def choose(columns: Sequence[Column], names: Mapping[str, str | None], table: object) -> dict[str, Column]:
    """The column for each role in `names`. `table` is what errors call the table."""
    return {role: _choose(columns, role, name, table) for role, name in names.items()}


def match_columns(columns: Sequence[Column], roles: ColumnRoles, table: object) -> dict[str, Column]:
    """Find, among another file's `columns`, those that were chosen in the first file."""
    found = choose(columns, {role: column.name for role, column in roles.items()}, table)
    if corpus_kind(found) is not corpus_kind(roles):
        raise mixed_kinds(table)
    return found


def mixed_kinds(table: object) -> InputError:
    return InputError(
        f"{table} is unlike the other files, which must all hold text, all arrays, all events or all edges"
    )


def _choose(columns: Sequence[Column], role: str, name: str | None, table: object) -> Column:
    setting, contents, kinds = _ROLES[role.partition(" ")[0]]  # attributes are numbered
    if name:
        named = [column for column in columns if column.name == name]
        named = named or [column for column in columns if normalized_name(column.name) == normalized_name(name)]
        found = [column for column in named if column.kind in kinds]
        cause = without_secrets(f"no usable column {name!r}" if named else f"no column {name!r}")
    else:
        found = [column for column in columns if column.kind in ("text", "tokens")]
        if all(column.kind == "text" for column in found):
            found = [column for column in found if normalized_name(column.name) == "text"] or found
        cause = "no column of text or tokens"
    if len(found) == 1:
        return found[0]

    if found:
        cause = "several columns that could be meant"
    remedy = f"give {option(setting)} the name of one that holds {contents}"
    if not name:
        remedy += f"; for a table of events, give {option('user')}, {option('time')} and {option('item')}"
        remedy += f"; for a graph's edges, {option('source')} and {option('target')}"
        remedy += f"; for a basket on each line, {option('format', 'text')}"
    listed = ", ".join(map(described, columns[:MAX_LISTED_COLUMNS])) or "none"
    if len(columns) > MAX_LISTED_COLUMNS:
        listed += ", ..."
    raise InputError(f"{table} has {cause}: {remedy}. Its columns are: {listed}")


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
