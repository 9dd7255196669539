"""From blocks of edges to blocks of walks, on an engine.

edges ─ by node's hash ─► nodes ─ shared ─► arcs ─ by source ─► adjacency ─ shared ─► walks
"""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from sgspark.batching import batches
from sgspark.config import Config
from sgspark.data.corpus import by_reason
from sgspark.engines.protocol import Dataset, Engine, Shared, Task
from sgspark.errors import EmptyInputError, InputError
from sgspark.graphs.adjacency import Adjacency, arcs_in, join_lists, neighbor_lists, source_keys
from sgspark.graphs.nodes import Nodes, in_order, merge_nodes, node_keys, nodes_in
from sgspark.graphs.walks import Graph, draw_walks
from sgspark.io.arrow_bytes import pack, unpack
from sgspark.io.folders import check_room
from sgspark.io.location import Location
from sgspark.readers.edges import Edges, check_edge_count
from sgspark.text.accounts import Accounts, GraphAccounts
from sgspark.text.tokenizer import Tokens, drop_stop_words

MAX_NODES = 10**9  # their numbers are 32-bit
EDGES_PER_TASK = 1 << 22
MIN_EDGES_PER_TASK = 1 << 16  # fewer are not worth a slot
BLOCK_TOKENS = 1 << 23  # each block spells out its own nodes, so on a large graph, small blocks would be mostly ids
MIN_BLOCK_TOKENS = 1 << 16
BLOCKS_PER_TASK = 4


def make_walks(engine: Engine, edges: Dataset, config: Config, work: Location) -> tuple[Dataset, Accounts]:
    """Blocks of `Tokens` from blocks of `Edges`, and the graph's accounts. `work` is the run's work folder."""
    edges = engine.persist(edges)
    accounts = sum(
        engine.gather(engine.map(edges, lambda blocks: (block.ends.accounts for block in blocks))), Accounts()
    )
    rows = accounts.rows - accounts.dropped_rows.total()
    _check_size(rows, accounts, config, work)
    parts = max(min(engine.slots, rows // MIN_EDGES_PER_TASK), 1 + rows // EDGES_PER_TASK)

    nodes, isolated_nodes = _find_nodes(engine, edges, parts, config.graph.directed, work)
    shared_nodes = engine.share(nodes)
    adjacency = _build_adjacency(engine, edges, parts, shared_nodes, nodes.words.size, config.graph.directed, work)
    engine.release(edges)

    degrees = np.diff(adjacency.offsets)
    distinct = int(degrees[~nodes.is_dead_end].sum()) if config.graph.directed else len(adjacency.targets) // 2
    graph = GraphAccounts(
        nodes=nodes.words.size,
        edges=distinct,
        repeated_edges=rows - distinct,
        dead_ends=int(nodes.is_dead_end.sum()),
        isolated_nodes=isolated_nodes,
    )
    walks = _walk_from_all(engine, shared_nodes, engine.share(adjacency), graph.nodes, config)
    return walks, replace(accounts, graph=graph)


def _check_size(rows: int, accounts: Accounts, config: Config, work: Location) -> None:
    if accounts.rows == accounts.dropped_rows["comment"]:
        raise EmptyInputError("the input has no edges: check the job that wrote it")
    if not rows:
        dropped = {str(reason): count for reason, count in accounts.dropped_rows.items() if count}
        raise InputError(f"the graph has no edges after dropping {by_reason(dropped, 'row')}; check its columns")
    check_edge_count(rows)
    arc_bytes = 12 if config.graph.weight else 4
    check_room(work, rows * arc_bytes * (1 if config.graph.directed else 2), "free some space, or keep fewer edges")


def _find_nodes(engine: Engine, edges: Dataset, parts: int, directed: bool, work: Location) -> tuple[Nodes, int]:
    """The nodes that have an edge, and the number of the others."""

    def distinct_nodes(blocks: Iterable[Edges]) -> Iterator[pa.Table]:
        return map(merge_nodes, batches(nodes_in(block, directed) for block in blocks))

    ordered = engine.map(engine.shuffle(engine.map(edges, distinct_nodes), node_keys, parts), in_order)
    tables, named = [], 0
    for table in _fetch(engine, ordered, work):
        tables.append(table)
        if (named := named + len(table)) > MAX_NODES:
            raise InputError(f"the graph has over {MAX_NODES:,} nodes, which is the limit: leave out the least linked")
    nodes = Nodes.of(pa.concat_tables(tables))
    return nodes, named - nodes.words.size


def _build_adjacency(
    engine: Engine, edges: Dataset, parts: int, nodes: Shared[Nodes], size: int, directed: bool, work: Location
) -> Adjacency:
    def arcs(blocks: Iterable[Edges]) -> Iterator[pa.Table]:
        for batch in batches(blocks, size_of=lambda block: block.ends.nbytes):
            yield arcs_in(batch, nodes.value, directed)

    by_source = engine.shuffle(engine.map(edges, arcs), functools.partial(source_keys, nodes=size), parts)
    return join_lists(_fetch(engine, engine.map(by_source, neighbor_lists), work))


def _fetch(engine: Engine, tables: Dataset, work: Location) -> Iterator[pa.Table]:
    """The one table of each partition that has any, by way of files, so that the driver holds only one at a time."""
    folder = work / "graph"

    def save(task: Task, own: Iterable[pa.Table]) -> Iterator[int]:
        for table in own:
            (folder / str(task.number)).write(pack(table))
            yield task.number

    folder.make_folder()
    try:
        for number in engine.gather(engine.map_tasks(tables, save)):
            yield unpack((folder / str(number)).read())
    finally:
        folder.remove()


def _walk_from_all(
    engine: Engine, nodes: Shared[Nodes], adjacency: Shared[Adjacency], size: int, config: Config
) -> Dataset:
    settings, seed, stop_words = config.graph, config.sampling.seed, config.tokenizer.stop_words
    walks = size * settings.walks
    tokens = walks * settings.walk_length
    tasks = max(min(engine.slots, tokens // MIN_BLOCK_TOKENS), 1 + tokens // (BLOCKS_PER_TASK * BLOCK_TOKENS))
    block_walks = BLOCK_TOKENS // settings.walk_length

    def walk(shares: Iterable[range]) -> Iterator[Tokens]:
        graph = Graph(nodes.value, adjacency.value)
        for numbers in shares:
            for start in range(0, len(numbers), block_walks):
                accounts = Accounts()
                block = draw_walks(graph, numbers[start : start + block_walks], settings, seed)
                yield drop_stop_words(block, stop_words, accounts)._replace(accounts=accounts)

    ranges = [range(walks * task // tasks, walks * (task + 1) // tasks) for task in range(tasks)]
    return engine.map(engine.distribute(ranges, tasks), walk)
