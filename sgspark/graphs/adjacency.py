"""Each node's neighbours, in flat arrays that many processes can share as one memory map.

An arc is one direction of an edge. An undirected edge has both. So has a directed edge into a dead end, whose reverse
arc serves only the walks that belong to that dead end.
"""

import contextlib
import mmap
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa

from sgspark.graphs.nodes import Nodes
from sgspark.hashing import u64
from sgspark.jit import jit
from sgspark.readers.edges import Edges


class Adjacency(NamedTuple):
    offsets: np.ndarray  # int64 [nodes + 1]: node n has the arcs from offsets[n] to offsets[n + 1]
    targets: np.ndarray  # int32 [arcs], rising within a node
    shares: np.ndarray  # float64 [arcs]: the node's running share of weight, which ends at 1. Empty if unweighted.


def arcs_in(blocks: Sequence[Edges], nodes: Nodes, directed: bool) -> pa.Table:
    """Columns `arc`, with the source in its high 32 bits and the target in the low, and perhaps `weight`."""
    tables = []
    for ends, weights in blocks:
        sources, targets = nodes.words.find(ends.words)[ends.ids].astype(u64).reshape(-1, 2).T
        back = nodes.is_dead_end[targets] if directed else slice(None)
        columns = {"arc": np.append(sources << u64(32) | targets, targets[back] << u64(32) | sources[back])}
        if weights is not None:
            columns["weight"] = np.append(weights, weights[back])
        tables.append(pa.table(columns))
    return pa.concat_tables(tables).combine_chunks()


def source_keys(arcs: pa.Table, nodes: int) -> np.ndarray:
    """Keys that rise with the source, and fill the 64 bits."""
    return (arcs["arc"].to_numpy() >> u64(32)) * u64(2**64 // nodes)


def neighbor_lists(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Given all the arcs of some nodes, a row for each node, with its `targets` and perhaps their `shares`.

    Repeated arcs become one, and their weights add up.
    """
    if not (received := list(tables)):
        return
    table = pa.concat_tables(received)
    arcs = table["arc"].to_numpy()
    weights = None
    if "weight" in table.column_names:
        weights = table["weight"].to_numpy()
        order = np.lexsort((weights, arcs))  # by weight too, since the last bits of a sum depend on its order
        arcs, weights = arcs[order], weights[order]
    else:
        arcs = np.sort(arcs)
    firsts = _run_starts(arcs)
    arcs = arcs[firsts]
    offsets = np.append(_run_starts(arcs >> u64(32)), len(arcs))
    columns = {"targets": arcs.astype(np.int32)}
    if weights is not None:
        columns["shares"] = _running_shares(np.add.reduceat(weights, firsts), offsets)
    yield pa.table({name: pa.LargeListArray.from_arrays(offsets, values) for name, values in columns.items()})


def _run_starts(values: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.append(True, values[1:] != values[:-1]))


@jit
def _running_shares(weights: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    shares = np.empty_like(weights)
    for node in range(len(offsets) - 1):
        total = 0.0
        for arc in range(offsets[node], offsets[node + 1]):
            total += weights[arc]
            shares[arc] = total
        for arc in range(offsets[node], offsets[node + 1]):
            shares[arc] /= total
    return shares


def join_lists(parts: Iterable[pa.Table]) -> Adjacency:
    """From the `neighbor_lists` of all nodes, in order. The arcs go to temporary files, and not into memory."""
    degrees = [np.zeros(1, np.int64)]
    with contextlib.ExitStack() as stack:
        files = {name: stack.enter_context(tempfile.TemporaryFile()) for name in ("targets", "shares")}
        for part in parts:
            degrees.append(np.diff(part["targets"].combine_chunks().offsets.to_numpy()))
            for name in part.column_names:
                files[name].write(part[name].combine_chunks().flatten().to_numpy())
        offsets = np.concatenate(degrees).cumsum()
        return Adjacency(offsets, _mapped(files["targets"], np.int32), _mapped(files["shares"], np.float64))


def _mapped(file: IO[bytes], dtype: type) -> np.ndarray:
    file.flush()
    return np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if file.tell() else b"", dtype)
