"""Walks follow node2vec's chances, and depend only on the graph and the seed."""

import collections
import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest

from sgspark.engines.local import LocalEngine
from sgspark.graphs import corpus
from sgspark.text.accounts import GraphAccounts
from tests.graphs.edge_lists import communities, steps_of, walk, write_edges

# Triangles, a leaf, a repeated edge, an edge in both directions and, if it is directed, the dead end f.
EDGES = [tuple(edge) for edge in ["ab1", "ac2", "ad5", "bc3", "cd1", "da2", "de4", "ea1", "ef2", "ab2", "ca7", "be1"]]


def weights_of(edges, directed, weighted):
    weights = collections.defaultdict(collections.Counter)
    for source, target, weight in edges:
        for start, end in [(source, target)] if directed else [(source, target), (target, source)]:
            weights[start][end] = weights[start][end] + int(weight) if weighted else 1
    return weights


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("p", "q"), [(1, 1), (0.25, 4), (4, 0.25), (0.1, 0.5), (500, 100), (2, 0.01)])
def test_steps_have_the_exact_chances(directed, weighted, p, q):
    columns = {"weight": "3"} if weighted else {}
    walks, _ = walk(write_edges(EDGES), directed=directed, p=p, q=q, walks=2000, walk_length=8, **columns)
    weights, seen = weights_of(EDGES, directed, weighted), collections.defaultdict(collections.Counter)
    for nodes in walks:
        for previous, here, node in zip(nodes, nodes[1:], nodes[2:], strict=False):
            seen[previous, here][node] += 1
    if not directed:
        for first, second, *_ in walks:
            seen[None, first][second] += 1

    assert len(seen) >= 10
    for (previous, here), counts in seen.items():
        biases = {node: 1 / p if node == previous else 1 if node in weights[previous] else 1 / q for node in "abcdef"}
        chances = {node: weight * biases[node] for node, weight in weights[here].items()}
        assert set(counts) <= set(chances)
        for node, chance in chances.items():
            assert binomtest(counts[node], counts.total(), chance / sum(chances.values())).pvalue > 1e-5


def test_a_walk_stops_at_a_dead_end_whose_own_walks_lead_into_it():
    edges = write_edges([("a", "b", 1), ("b", "end", 1), ("c", "end", 3)])
    walks, accounts = walk(edges, directed=True, weight="3", walks=4000)
    counts = collections.Counter(walks)
    assert set(counts) == {("a", "b", "end"), ("b", "end"), ("c", "end")}
    assert counts["a", "b", "end"] == 4000
    assert binomtest(counts["c", "end"] - 4000, 4000, 3 / 4).pvalue > 1e-5
    assert accounts.graph == GraphAccounts(nodes=4, edges=3, repeated_edges=0, dead_ends=1, isolated_nodes=0)


@pytest.mark.parametrize("directed", [False, True])
def test_walks_owe_nothing_to_files_order_or_tasks(directed, monkeypatch):
    edges = [(*edge, 0.1 * (number % 7 + 1)) for number, edge in enumerate(communities(0, edges=900))]
    options = {"weight": "3", "directed": directed, "p": 0.5, "q": 2, "walks": 3, "walk_length": 10}
    expected = walk(write_edges(edges), **options)
    assert walk("edges.txt", seed=2, **options)[0] != expected[0]

    random.Random(0).shuffle(edges)
    files = [write_edges(edges[part::3], f"part-{part}.txt") for part in range(3)]
    for name, size in {"EDGES_PER_TASK": 70, "BLOCK_TOKENS": 170}.items():
        monkeypatch.setattr(corpus, name, size)
    assert walk(files, LocalEngine(3), **options) == expected


def test_a_nodes_walks_do_not_change_with_a_distant_part_of_the_graph():
    near, _ = walk(write_edges(EDGES))
    both, _ = walk(write_edges([*EDGES, *((number, number + 1, 1) for number in range(50))]))
    assert [nodes for nodes in both if nodes[0].isalpha()] == near


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=40)
@given(st.lists(st.tuples(*[st.sampled_from("abcdefg")] * 2, st.sampled_from("012")), max_size=12), st.booleans())
def test_the_accounts_add_up_and_every_node_with_an_edge_is_walked(edges, directed):
    edges = [("a", "b", "1"), *edges]
    walks, accounts = walk(write_edges(edges), weight="3", directed=directed, walks=1, q=2)
    arcs = {(source, target) for source, target, weight in edges if source != target and weight != "0"}
    nodes, graph = {node for arc in arcs for node in arc}, accounts.graph
    assert steps_of(walks) <= (arcs if directed else arcs | {arc[::-1] for arc in arcs})
    assert {node for nodes in walks for node in nodes} == nodes
    assert len(walks) == graph.nodes == len(nodes)
    assert graph.edges == len(arcs if directed else set(map(frozenset, arcs)))
    assert graph.dead_ends == (len(nodes - {source for source, _ in arcs}) if directed else 0)
    assert graph.isolated_nodes == len({node for edge in edges for node in edge[:2]} - nodes)
    assert accounts.rows == len(edges) == graph.edges + graph.repeated_edges + accounts.dropped_rows.total()


def test_biased_walks_cross_a_node_of_very_many_neighbours():
    """A table for each of its edges would have 4e10 entries, and so would a scan at each step."""
    leaves = 200_000
    pq.write_table(pa.table({"a": np.zeros(leaves, int), "b": np.arange(1, leaves + 1)}), "star.parquet")
    walks, _ = walk("star.parquet", source="a", target="b", p=0.001, q=10, walks=1, walk_length=3)
    returns = sum(first == last for first, _, last in walks if first != "0")
    assert binomtest(returns, leaves, 1000 / (1000 + (leaves - 1) / 10)).pvalue > 1e-5
