"""A graph's nodes. They are numbered in the order of their ids' hashes, which owes nothing to files or partitions."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sgspark.data.vocabulary import reduce_by_word
from sgspark.data.word_index import WordIndex
from sgspark.hashing import hash_words
from sgspark.readers.edges import Edges

# How a node is linked. Where blocks of edges differ on that, the highest holds.
ISOLATED, DEAD_END, HAS_WAY_OUT = range(3)


class Nodes(NamedTuple):
    """Those that have an edge."""

    words: WordIndex
    is_dead_end: np.ndarray

    @classmethod
    def of(cls, table: pa.Table) -> "Nodes":
        """From distinct nodes in their order, as `merge_nodes` gives them."""
        linked = table.filter(table["links"].to_numpy() != ISOLATED)
        return cls(WordIndex.of(linked["word"]), linked["links"].to_numpy() == DEAD_END)

    def ids(self, numbers: np.ndarray) -> pa.Array:
        buffers = pa.py_buffer(self.words.bounds), pa.py_buffer(self.words.text)
        return pa.LargeStringArray.from_buffers(self.words.size, *buffers).take(numbers)


def nodes_in(edges: Edges, directed: bool) -> pa.Table:
    """A block's nodes, as columns `word` and `links`."""
    ends = edges.ends
    links = np.full(len(ends.words), ISOLATED, np.int8)
    links[ends.ids[1::2]] = DEAD_END if directed else HAS_WAY_OUT
    links[ends.ids[::2]] = HAS_WAY_OUT
    return pa.table({"word": ends.words, "links": links})


def merge_nodes(tables: Sequence[pa.Table]) -> pa.Table:
    """One row for each node."""
    return reduce_by_word(tables, "links", np.maximum, np.int8)


def node_keys(table: pa.Table) -> np.ndarray:
    return hash_words(table["word"].combine_chunks())


def in_order(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Given all the rows in one range of keys, its distinct nodes in their order."""
    if received := list(tables):
        table = merge_nodes(received)
        keyed = table.append_column("key", pa.array(node_keys(table)))
        yield keyed.sort_by([("key", "ascending"), ("word", "ascending")]).drop_columns("key")
