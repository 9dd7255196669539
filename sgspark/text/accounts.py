"""A run's accounts: the rows read, and the rows and tokens dropped, by reason.

Accounts travel with their block of data, so a retried task counts nothing twice.
"""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

RowLoss = Literal[
    "above_header",
    "comment",
    "undecodable",
    "malformed",
    "empty",
    "no_tokens",
    "no_user",
    "no_time",
    "no_item",
    "no_source",
    "no_target",
    "no_weight",
    "bad_weight",
    "zero_weight",
    "self_loop",
]
TokenLoss = Literal[
    "null",
    "stop_word",
    "joined",
    "over_max_per_user",
    "repeat",
    "under_min_count",
    "over_max_vocab",
    "unspaced",
    "always_alone",
    "removed",
]


@dataclass(frozen=True)
class GraphAccounts:
    nodes: int  # that have an edge
    edges: int  # distinct
    repeated_edges: int  # rows that were merged into another row's edge
    dead_ends: int  # nodes of a directed graph that no edge leaves
    isolated_nodes: int  # named only by self-loops and edges of weight zero. They are not among the `nodes`.


@dataclass
class Accounts:
    rows: int = 0
    cuts: int = 0  # made in very long rows, each of which adds a sentence
    tied_events: int = 0  # that share their user and their time with another
    unordered_events: int = 0  # those of them that `order_by` does not tell apart either
    dropped_rows: Counter[RowLoss] = field(default_factory=Counter)
    dropped_tokens: Counter[TokenLoss] = field(default_factory=Counter)
    graph: GraphAccounts | None = None  # of the whole input, so no block has them

    def __add__(self, other: "Accounts") -> "Accounts":
        return Accounts(
            rows=self.rows + other.rows,
            cuts=self.cuts + other.cuts,
            tied_events=self.tied_events + other.tied_events,
            unordered_events=self.unordered_events + other.unordered_events,
            dropped_rows=self.dropped_rows + other.dropped_rows,
            dropped_tokens=self.dropped_tokens + other.dropped_tokens,
            graph=self.graph or other.graph,
        )

    def skip(self, reason: RowLoss, rows: int = 1) -> None:
        """Count rows as read and dropped. Rows that a reader passes on are counted later, in blocks."""
        self.rows += rows
        self.dropped_rows[reason] += rows

    def cut(self) -> None:
        """A line was cut in two. Both pieces will be counted as rows, so one is taken off here."""
        self.rows -= 1
        self.cuts += 1

    def take(self) -> "Accounts":
        """Return the counts so far, and reset these accounts."""
        taken = self + Accounts()
        self.rows = self.cuts = self.tied_events = self.unordered_events = 0
        self.dropped_rows, self.dropped_tokens = Counter(), Counter()
        return taken
