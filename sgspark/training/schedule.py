"""When to merge, and which rows. All of it follows from sizes, never from a clock.

An epoch is cut into periods, and each period ends with a merge of the whole model. Within a period, the first half of
the rows is merged twice, the first quarter four times, and so on down the tiers: ids are in order of falling count,
and frequent rows drift fastest. The stretch between two merges is a round.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sgspark.config import Config

HOT_ROWS = 4096  # every round merges at least these: a smaller slice would save no time
SMALL_MODEL = 4_000_000  # values in one matrix
FEWEST_TIERS, MOST_TIERS = 4, 12
USUAL_PERIODS = 20  # in a run. With twice as many, each has half as many rounds, if those would be short.
SHORT_ROUND, LONG_ROUND = 1 << 18, 1 << 22  # triples of one replica: no tier is added below one, none exceeds the other


class Period(NamedTuple):
    epoch: int
    start: int  # in triples from the epoch's beginning
    stop: int
    opening: bool  # whether it is the run's first


@dataclass(frozen=True)
class Schedule:
    words: int
    periods: int  # in an epoch
    tiers: int

    @classmethod
    def plan(cls, words: int, triples: int, replicas: int, config: Config) -> "Schedule":
        """For `replicas` threads or GPUs in all, which share `triples` triples an epoch."""
        # The fewest full merges that kept the quality. A small model gains from more, and they cost it little.
        small = words * config.training.dim < SMALL_MODEL
        each_epoch, whole_run = (1, 5) if replicas <= 2 else (2, 20 if small else 10)
        periods = config.averaging.full_merges or max(each_epoch, math.ceil(whole_run / config.sampling.epochs))
        tiers = config.averaging.tiers
        if tiers is None:
            useful = min(words / HOT_ROWS, max(1, triples) / (replicas * periods * SHORT_ROUND))
            # A sparse corpus takes many short epochs, and needs no more merges in all than it would have in a few.
            spare_halvings = max(0, int(math.log2(periods * config.sampling.epochs / USUAL_PERIODS)))
            tiers = min(max(0, FEWEST_TIERS - spare_halvings, int(math.log2(useful))), MOST_TIERS)
        if not config.averaging.full_merges:
            periods = max(periods, math.ceil(triples / (replicas * LONG_ROUND << tiers)))
        return cls(words, periods, tiers)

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

    @property
    def traffic(self) -> float:
        """What a period merges, in model sizes."""
        return sum(map(self.rows_due, range(self.rounds))) / self.words

    def round_cuts(self, start: int, stop: int, opening: bool) -> list[int]:
        """The bounds of the rounds in a period, or in one replica's part of it.

        The weights move fastest in a run's `opening` period, so its rounds start short and grow.
        """
        power = 2 if opening else 1
        return [start + (stop - start) * i**power // self.rounds**power for i in range(self.rounds + 1)]

    def periods_after(self, done: int, sizes: Sequence[int]) -> Iterator[Period]:
        """What is left of epochs of these `sizes` after the run's first `done` triples.

        A period is one span, which the replicas share. So what a full merge has seen is always a prefix of the run,
        and any number of workers can go on from it.
        """
        for epoch, number in itertools.product(range(len(sizes)), range(self.periods)):
            start, stop = share(0, sizes[epoch], number, self.periods)
            start = max(start, done - sum(sizes[:epoch]))
            if start < stop:
                yield Period(epoch, start, stop, opening=not start + sum(sizes[:epoch]))


def share(start: int, stop: int, part: int, parts: int) -> tuple[int, int]:
    """Part number `part` of a span cut into `parts` that differ by one at most."""
    return start + (stop - start) * part // parts, start + (stop - start) * (part + 1) // parts
