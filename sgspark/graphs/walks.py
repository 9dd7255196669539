"""Random walks, plain as in DeepWalk or biased as in node2vec.

A walk's random numbers come from the seed, its node's id and its number among that node's walks, and from nothing else.

Having come from t to v, a walk goes on to x with a chance in proportion to weight(v, x) * bias, where the bias is

    1 / p   if x is t          1   if t has an edge to x          1 / q   otherwise.

Rejection sampling needs no table for that: draw x by weight alone, and keep it with the chance bias / ceiling. As in
KnightKing (Yang et al., 2019), the part of 1 / p above the ceiling is drawn apart, so that a small p wastes no draws.
"""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numba.extending import register_jitable

from sgspark.config import GraphConfig
from sgspark.data.triples import read_only
from sgspark.graphs.adjacency import Adjacency
from sgspark.graphs.nodes import Nodes
from sgspark.hashing import hash_lists, mix_each, next_random, text_and_bounds, u64, wide_product
from sgspark.jit import jit
from sgspark.text.tokenizer import Tokens

STOPPED = -1  # in place of a node, after a walk has reached a dead end
ABREAST = 64  # walks that take each step together, so that their waits for memory overlap
SPARE_TRIALS = 16  # a step is rejected at most this many times more than its node has neighbours


class Graph(NamedTuple):
    nodes: Nodes
    adjacency: Adjacency


def draw_walks(graph: Graph, numbers: range, config: GraphConfig, seed: int) -> Tokens:
    """The walks with these `numbers`. Node 0 has the first `config.walks` of them, and so on."""
    starts, rounds = np.divmod(np.arange(numbers.start, numbers.stop), config.walks)
    states = mix_each(hash_lists(*text_and_bounds(graph.nodes.ids(starts)), seed), rounds)
    walks = np.full((len(starts), config.walk_length), STOPPED, np.int32)
    walks[:, 0] = starts
    arrays = map(read_only, (*graph.adjacency, graph.nodes.is_dead_end))
    _walk(*arrays, config.directed, 1 / config.p, 1 / config.q, states, walks)

    is_node = walks != STOPPED
    visits = pa.array(walks[is_node]).dictionary_encode()
    offsets = np.append(0, np.cumsum(is_node.sum(axis=1)))
    return Tokens(graph.nodes.ids(visits.dictionary), visits.indices.to_numpy(), offsets)


@jit
def _walk(offsets, targets, shares, is_dead_end, directed, back_bias, away_bias, states, walks):  # type: ignore[no-untyped-def]
    """Fill in `walks` from their first nodes. The walk of a dead end is one edge that leads into it."""
    is_biased = back_bias != 1 or away_bias != 1
    for first in range(0, len(walks), ABREAST):
        for step in range(1, walks.shape[1]):
            for walk in range(first, min(first + ABREAST, len(walks))):
                here = walks[walk, step - 1]
                if directed and (here == STOPPED or is_dead_end[here]):
                    if step == 1:
                        states[walk], bits = next_random(states[walk])
                        walks[walk, 0] = targets[_draw_arc(shares, offsets[here], offsets[here + 1], bits)]
                        walks[walk, 1] = here
                elif is_biased and step > 1:
                    states[walk], walks[walk, step] = _biased_step(
                        offsets, targets, shares, walks[walk, step - 2], here, back_bias, away_bias, states[walk]
                    )
                else:
                    states[walk], bits = next_random(states[walk])
                    walks[walk, step] = targets[_draw_arc(shares, offsets[here], offsets[here + 1], bits)]


@register_jitable(
    _nrt=False
)  # as for the others below: counting references to the arrays would cost more than the step
def _biased_step(offsets, targets, shares, previous, here, back_bias, away_bias, state):  # type: ignore[no-untyped-def]
    """The next random state and the next node."""
    start, stop = offsets[here], offsets[here + 1]
    floor, ceiling = min(1.0, away_bias), max(1.0, away_bias)
    excess = 0.0
    if back_bias > ceiling:
        back = _find_arc(offsets, targets, here, previous)
        if back >= 0:
            excess = (back_bias - ceiling) * _share(shares, start, stop, back)
    for _ in range(stop - start + SPARE_TRIALS):
        state, bits = next_random(state)
        height = _fraction(bits) * (ceiling + excess)
        if height >= ceiling:
            return state, previous
        state, bits = next_random(state)
        node = targets[_draw_arc(shares, start, stop, bits)]
        is_sure = height < floor and node != previous  # which saves the search for an edge
        if is_sure or height < _bias(offsets, targets, previous, node, back_bias, away_bias):
            return state, node

    # By now it is cheaper to weigh every neighbour. Each takes over with its share of the weight so far.
    total, node = 0.0, targets[start]
    for arc in range(start, stop):
        weight = _share(shares, start, stop, arc) * _bias(
            offsets, targets, previous, targets[arc], back_bias, away_bias
        )
        total += weight
        state, bits = next_random(state)
        if _fraction(bits) * total < weight:
            node = targets[arc]
    return state, node


@register_jitable(_nrt=False)
def _bias(offsets, targets, previous, node, back_bias, away_bias):  # type: ignore[no-untyped-def]
    if node == previous:
        return back_bias
    return 1.0 if _find_arc(offsets, targets, previous, node) >= 0 else away_bias


@register_jitable(_nrt=False)
def _draw_arc(shares: np.ndarray, start: int, stop: int, bits: Any) -> Any:
    """One of a node's arcs, in proportion to its weight."""
    if not len(shares):
        return start + np.int64(wide_product(bits, u64(stop - start))[0])
    return _first_above(shares, start, stop, _fraction(bits))


@register_jitable(_nrt=False)
def _share(shares: np.ndarray, start: int, stop: int, arc: int) -> float:
    """An arc's share of its node's weight."""
    if not len(shares):
        return 1 / (stop - start)
    return shares[arc] - (shares[arc - 1] if arc > start else 0.0)


@register_jitable(_nrt=False)
def _find_arc(offsets: np.ndarray, targets: np.ndarray, source: int, target: int) -> int:
    """Its place, or -1."""
    arc = _first_above(targets, offsets[source], offsets[source + 1], target - 1)
    return arc if targets[arc] == target else -1


@register_jitable(_nrt=False)
def _first_above(values: np.ndarray, start: int, stop: int, limit: float) -> int:
    """The first place from `start` whose value is above `limit`, or else the last before `stop`. The values rise."""
    size = stop - start
    while size > 1:
        half = size >> 1
        start += half * (values[u64(start + half - 1)] <= limit)  # no branch, which would be mispredicted
        size -= half
    return start


@register_jitable
def _fraction(bits: Any) -> float:
    """In [0, 1)."""
    return np.int64(bits >> u64(11)) * 2.0**-53
