"""From rows to edges: two nodes, and perhaps a weight. Rows that link nothing are counted and dropped."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sgspark.config import Config
from sgspark.errors import InputError
from sgspark.option_names import option
from sgspark.readers.columns import normalized_name
from sgspark.readers.events import complete_rows, exact_ids, is_filled
from sgspark.readers.rows import Rows, check_limits
from sgspark.text.accounts import Accounts
from sgspark.text.tokenizer import SAMPLE_ROWS, Tokens

MAX_EDGES = 10**11  # rows. Undirected and with no weights, their adjacency is 800 GB.
MAX_WEIGHT = 1e100  # so that no sum of weights overflows
_NO_ROWS = pa.schema([(role, pa.string()) for role in ("source", "target", "weight")]).empty_table()
_DECIMAL = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_USUAL_HEADERS = (["source", "target"], ["src", "dst"], ["from", "to"], ["node1", "node2"], ["node", "label"])


class Edges(NamedTuple):
    """A block of edges."""

    ends: Tokens  # each edge as a sentence: its source, then its target. `words` also has the nodes of dropped edges.
    weights: np.ndarray | None  # float64, above zero


def to_edges(rows: Rows, config: Config) -> Edges:
    accounts = rows.accounts
    table, weights = complete_rows(_NO_ROWS if rows.table is None else rows.table, accounts), None
    if config.graph.weight:
        table, weights = _with_usable_weights(table, config, accounts)
    ids = [chunk for role in ("source", "target") for chunk in exact_ids(table[role], role).chunks]
    nodes = pa.chunked_array(ids, pa.large_string()).combine_chunks().dictionary_encode()
    sources, targets = nodes.indices.to_numpy().reshape(2, -1)

    is_link = sources != targets
    accounts.dropped_rows["self_loop"] += int((~is_link).sum())
    if weights is not None:
        accounts.dropped_rows["zero_weight"] += int((is_link & (weights == 0)).sum())
        is_link &= weights > 0
        weights = weights[is_link]
    pairs = np.column_stack([sources[is_link], targets[is_link]]).ravel()
    ends = Tokens(nodes.dictionary, pairs, np.arange(0, len(pairs) + 1, 2), accounts)
    check_limits(ends, config)
    return Edges(ends, weights)


def _with_usable_weights(table: pa.Table, config: Config, accounts: Accounts) -> tuple[pa.Table, np.ndarray]:
    written = numbers = table["weight"]
    if written.type in (pa.string(), pa.large_string()):
        numbers = pc.if_else(pc.match_substring_regex(written, _DECIMAL), written, None)
    weights = numbers.cast(pa.float64(), safe=False).to_numpy()  # with NaN for a null
    is_missing = ~is_filled(written).fill_null(False).to_numpy()
    is_usable = (weights >= 0) & (weights <= MAX_WEIGHT)
    if not is_usable.all() and not config.input.skip_malformed:
        row = int(is_usable.argmin())
        source, target, weight = (table[role][row].as_py() for role in ("source", "target", "weight"))
        found = "no weight" if is_missing[row] else f"the weight {weight!r:.40}"
        raise InputError(
            f"the edge from {source!r:.40} to {target!r:.40} has {found} in the column {config.graph.weight}: give "
            f"each a number from 0 to {MAX_WEIGHT:g}, drop such rows with {option('skip_malformed', True)}, "
            f"or leave out {option('weight')}"
        )
    accounts.dropped_rows["no_weight"] += int(is_missing.sum())
    accounts.dropped_rows["bad_weight"] += int((~is_usable & ~is_missing).sum())
    return table.filter(is_usable), weights[is_usable]


def check_edge_count(edges: int) -> None:
    if edges > MAX_EDGES:
        raise InputError(
            f"the input has about {edges:,} edges, and the limit is {MAX_EDGES:,}: "
            "merge repeated edges, or keep only each node's strongest"
        )


def has_numbered_columns(config: Config) -> bool:
    """Whether a graph's columns are given by number, which says that there is no header. pandas' header starts at 0."""
    names = [name for name in (config.graph.source, config.graph.target, config.graph.weight) if name]
    return config.input.header and bool(names) and all(name.isdecimal() and int(name) for name in names)


def check_has_no_header(table: pa.Table) -> None:
    """Refuse a first row that names the columns, since it would become an edge."""
    rows = table[:SAMPLE_ROWS]
    first, *others = [[str(row["source"]), str(row["target"])] for row in rows.to_pylist()]
    is_unlike_others = others and not any(map(str.isdigit, first)) and all("".join(row).isdigit() for row in others)
    if is_unlike_others or list(map(normalized_name, first)) in _USUAL_HEADERS:
        raise InputError(
            f"the input starts with {first[0]!r:.40} and {first[1]!r:.40}, which look like a header: name the columns "
            f"instead of numbering them, or if that row is data, give {option('input.header', False)}"
        )
