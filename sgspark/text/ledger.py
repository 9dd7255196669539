"""The count of rows read, and of rows and tokens dropped. It travels with the data, so a retry counts nothing twice."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

RowLoss = Literal["above_header", "undecodable", "malformed", "empty", "no_tokens", "no_user", "no_time", "no_item"]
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


@dataclass
class Ledger:
    rows: int = 0
    cuts: int = 0
    dropped_rows: Counter[RowLoss] = field(default_factory=Counter)
    dropped_tokens: Counter[TokenLoss] = field(default_factory=Counter)

    def __add__(self, other: "Ledger") -> "Ledger":
        return Ledger(*(mine + theirs for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True)))

    def skip(self, reason: RowLoss, rows: int = 1) -> None:
        """For rows that a reader does not pass on. Those that it does are counted by their receiver."""
        self.rows += rows
        self.dropped_rows[reason] += rows

    def cut(self) -> None:
        """A row goes on as two."""
        self.rows -= 1
        self.cuts += 1

    def take(self) -> "Ledger":
        """All that is here, leaving nothing."""
        taken = self + Ledger()
        vars(self).update(vars(Ledger()))
        return taken
