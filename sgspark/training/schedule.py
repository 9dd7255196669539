"""When to merge, and which rows. All of it follows from sizes, never from a clock.

An epoch is cut into periods, and each period ends with a merge of the whole model. Within a period, the first half of
the rows is merged twice, the first quarter four times, and so on down the tiers: ids are in order of falling count,
and frequent rows drift fastest. The stretch between two merges is a round.
"""

import math
from dataclasses import dataclass

from sgspark.config import AveragingConfig

HOT_ROWS = 4096  # every round merges at least these: a smaller slice would save no time
FULL_MERGES = 5, 10  # the fewest in a run: with one or two replicas, and with more
ROUND_TRIPLES = 1 << 22  # the most that one replica trains in a round


@dataclass(frozen=True)
class Schedule:
    words: int
    periods: int  # in an epoch
    tiers: int

    @classmethod
    def plan(cls, words: int, triples: int, epochs: int, replicas: int, config: AveragingConfig) -> "Schedule":
        """For `replicas` threads or GPUs in all, which share `triples` triples an epoch."""
        tiers = config.tiers
        if tiers is None:
            tiers = min(max(4, int(math.log2(words / HOT_ROWS))), 12)
        fewest = math.ceil(FULL_MERGES[replicas > 2] / epochs)
        periods = max(fewest, 1 + (replicas > 2), math.ceil(triples / (replicas * ROUND_TRIPLES << tiers)))
        return cls(words, config.full_merges or periods, tiers)

    @property
    def rounds(self) -> int:
        """In a period."""
        return 1 << self.tiers

    def rows_due(self, round_in_period: int) -> int:
        """How many rows, from the first, merge at the end of that round."""
        ended = round_in_period + 1
        return max(min(HOT_ROWS, self.words), self.words * (ended & -ended) >> self.tiers)

    @property
    def tier_ends(self) -> list[int]:
        return sorted({self.rows_due((1 << tier) - 1) for tier in range(self.tiers + 1)})


def share(start: int, stop: int, part: int, parts: int) -> tuple[int, int]:
    """Part number `part` of a span cut into `parts` that differ by one at most."""
    return start + (stop - start) * part // parts, start + (stop - start) * (part + 1) // parts
