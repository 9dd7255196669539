"""What prepared folders and models both record of their corpus: its accounts and its vocabulary."""

from dataclasses import dataclass, field

import pyarrow as pa

from sgspark.io.checksums import FileDigest, write_table
from sgspark.io.location import Location
from sgspark.option_names import option
from sgspark.text.accounts import GraphAccounts

VOCABULARY, COMPANIONS = "vocab.parquet", "companions.parquet"


@dataclass(frozen=True)
class Corpus:
    """What was read, and what became of it. The sums add up:

    tokens = known_tokens + dropped_tokens
    rows + cuts = sentences + dropped_rows      for text and arrays
    rows = tokens + dropped_rows                for events
    rows = edges + repeated_edges + dropped_rows    for a graph
    """

    files: int
    sentences: int  # rows with a token in them, sessions or walks
    tokens: int
    distinct_words: int
    known_tokens: int  # tokens of the words in the vocabulary
    tokenized: bool  # false if the tokens came ready, in an array column, or as events or edges
    rows: int | None = None  # lines, records, events or edges. None: this field and those below were not recorded
    cuts: int = 0  # made in very long rows
    dropped_rows: dict[str, int] = field(default_factory=dict)  # by reason
    dropped_tokens: dict[str, int] = field(default_factory=dict)
    lone_tokens: int = 0  # known tokens that make no pair, since their sentence has no other
    columns: list[str] = field(default_factory=list)  # those that were read
    tied_events: int | None = None  # that share their user and their time with another
    unordered_events: int | None = None  # those of them that were put in an arbitrary order
    graph: GraphAccounts | None = None

    def describe(self) -> str:
        """A line on what was read, and one each on any rows and tokens that were dropped."""
        read = f"Read {_counted(self.tokens, 'token')} in {_counted(self.sentences, 'sentence')}"
        if self.graph:
            read = f"Read {_counted(self.graph.edges, 'edge')} between {self.graph.nodes:,} nodes"
        if self.rows is not None:
            read += f" from {_counted(self.rows, 'row')}"
        if self.files:
            read += f" of {_counted(self.files, 'file')}"
        if self.columns:
            read += f" ({'column' if len(self.columns) == 1 else 'columns'} {', '.join(self.columns)})"
        dropped = {"row": self.dropped_rows, "token": self.dropped_tokens}
        lines = [read, *(f"Dropped {by_reason(counts, unit)}" for unit, counts in dropped.items() if counts)]
        if self.tied_events:
            left = self.unordered_events or 0
            lines.append(
                f"{self.tied_events:,} events are tied in time with another of their user's: "
                f"{option('order_by')} put {self.tied_events - left:,} in order, and {left:,} are in arbitrary order"
            )
        if self.graph:
            lines[1:1] = _irregularities(self.graph)
            lines.append(f"Drew {self.sentences:,} walks, with {self.tokens:,} tokens")
        return "\n".join(lines)


def _irregularities(graph: GraphAccounts) -> list[str]:
    counts = {
        "Rows that repeat an edge, and were merged into it": graph.repeated_edges,
        "Dead ends, where walks stop": graph.dead_ends,
        "Nodes that get no vector, having only self-loops or edges of weight zero": graph.isolated_nodes,
    }
    return [f"{what}: {count:,}" for what, count in counts.items() if count]


def by_reason(counts: dict[str, int], unit: str) -> str:
    reasons = ", ".join(f"{reason.replace('_', ' ')} {count:,}" for reason, count in counts.items())
    return f"{_counted(sum(counts.values()), unit)}: {reasons}"


def _counted(count: int, unit: str) -> str:
    return f"{count:,} {unit}" if count == 1 else f"{count:,} {unit}s"


def write_vocabulary(folder: Location, vocabulary: pa.Table) -> FileDigest:
    return write_table(folder / VOCABULARY, vocabulary)
