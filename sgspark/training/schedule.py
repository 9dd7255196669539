"""Which rows are hot, and when rows travel. All of it follows from sizes, never from a clock.

An epoch is cut into periods, and each period ends with all changes merged. The stretch between two merges is a round.
Ids are in order of falling count, and frequent rows drift fastest. So within a period the first half of the rows is
merged twice, the first quarter four times, and so on down the tiers.

Only the hot rows, which come first, are merged like that. The cold ones are borrowed from their owners for a few
rounds at a time, and a period is a whole number of such loans.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sgspark.training.memory import hot_bytes
from sgspark.training.workload import Workload

LEAST_MERGED = 4096  # rows in every round: a smaller slice would save no time
SMALL_MODEL = 4_000_000  # values in one matrix
FEWEST_TIERS, MOST_TIERS = 4, 12
USUAL_PERIODS = 20  # in a run. With twice as many, each has half as many rounds, if those would be short.
SHORT_ROUND, LONG_ROUND = 1 << 18, 1 << 22  # triples of one replica: no tier is added below one, none exceeds the other
SHORT_GPU_ROUND = LONG_ROUND // 2  # a merge takes a GPU about as long as a CPU, and its triples take far less

ALL_HOT_BYTES = 256 << 20  # a model up to this size has no cold rows
MOST_HOT = 1 / 20  # of the rows of a larger one
# A word is hot if all workers together would use it more often than this in one loan.
USES_PER_LOAN, USES_PER_LOAN_OF_TWO = 40, 128  # two workers train half of the cold rows in place
# A loan may take the largest of these three in memory, and the hot rows half as much.
LOAN_BYTES_PER_THREAD = 256 << 20  # so that a faster worker's loan lasts as long
LOAN_BYTES_OF_TWO = 2 << 30  # it falls as the square of the workers: only a few meet the same rows often enough to gain
LOAN_SHARE = 0.25  # of the rows that a worker owns


class Period(NamedTuple):
    epoch: int
    start: int  # in triples from the epoch's beginning
    stop: int
    opening: bool  # whether it is the run's first


@dataclass(frozen=True, kw_only=True)
class Schedule:
    words: int
    hot_rows: int
    periods: int  # in an epoch
    tiers: int
    loans: int = 0  # in a period: a power of two, or 0 if all rows are hot

    @classmethod
    def plan(cls, work: Workload) -> "Schedule":
        words, (hot_rows, loans) = work.classes.words, _hot_rows_and_loans(work)
        periods, tiers = _periods_and_tiers(work)
        if hot_rows == words:
            return cls(words=words, hot_rows=words, periods=periods, tiers=tiers)
        # No exchange overlaps training at a period's ends, so a period should have several loans.
        periods = work.config.averaging.full_merges or max(min(periods, loans // 8), 1, 2 * loans >> MOST_TIERS)
        loans = max(2, 1 << (math.ceil(loans / periods) - 1).bit_length())
        # A loan has two rounds or more, since the next one's rows are sent for half-way through it.
        return cls(words=words, hot_rows=hot_rows, periods=periods, tiers=max(tiers, loans.bit_length()), loans=loans)

    @property
    def rounds(self) -> int:
        """In a period."""
        return 1 << self.tiers

    @property
    def loan_rounds(self) -> int:
        return self.rounds // self.loans

    def rows_due(self, round_in_period: int) -> int:
        """How many rows, from the first, merge at the end of that round. The last hot row keeps up with the loans."""
        ended, tiered_rows = round_in_period + 1, min(self.words, self.hot_rows * max(1, self.loans))
        return min(self.hot_rows, max(LEAST_MERGED, tiered_rows * (ended & -ended) >> self.tiers))

    @property
    def tier_ends(self) -> list[int]:
        return sorted({self.rows_due((1 << tier) - 1) for tier in range(self.tiers + 1)})

    def rounds_in(self, period: Period) -> int:
        return self.rounds * 3 // 2 if period.opening and self.loans else self.rounds

    def periods_in_run(self, epochs: int) -> float:
        """Counting the opening period's extra rounds."""
        return epochs * self.periods + (0.5 if self.loans else 0)

    def round_cuts(self, period: Period, part: int = 0, parts: int = 1) -> list[int]:
        """The bounds of the rounds in a period, or in one replica's `part` of it.

        The weights move fastest in a run's opening period, so its rounds start short and grow. A loan must fit the
        memory, so with cold rows they stop growing at the usual length, half-way through.
        """
        (start, stop), rounds = share(period.start, period.stop, part, parts), self.rounds
        shares = [2 * i * rounds for i in range(rounds + 1)]  # of 2 rounds²
        if period.opening and self.loans:
            shares = [i * i for i in range(rounds)] + shares[rounds // 2 :]
        elif period.opening:
            shares = [2 * i * i for i in range(rounds + 1)]
        return [start + (stop - start) * done // (2 * rounds**2) for done in shares]

    def periods_after(self, done: int, sizes: Sequence[int]) -> Iterator[Period]:
        """What is left of epochs of these `sizes` after the run's first `done` triples.

        A period is one span, which the replicas share. So what a period's end has seen is always a prefix of the run,
        and any number of workers can go on from it.
        """
        for epoch, number in itertools.product(range(len(sizes)), range(self.periods)):
            start, stop = share(0, sizes[epoch], number, self.periods)
            start = max(start, done - sum(sizes[:epoch]))
            if start < stop:
                yield Period(epoch, start, stop, opening=not start + sum(sizes[:epoch]))

    def loan_room(self, work: Workload) -> int:
        """Rows that a loan will hardly ever exceed."""
        return int(1.03 * work.loan_rows(self.hot_rows, self.periods * self.loans)) + 1024 if self.loans else 0

    def worker_bytes(self, work: Workload) -> int:
        return work.worker_bytes(self.hot_rows, self.periods * self.loans)

    def sent_bytes(self, work: Workload) -> int:
        """By each worker in the run, about. A row or its change goes in 16 bits, and then another comes back."""
        dim, periods = work.config.training.dim, self.periods_in_run(work.config.sampling.epochs)
        hot = 8 * dim * sum(map(self.rows_due, range(self.rounds))) + self.rounds * 32 * dim**2  # with the curvatures
        cold = 8 * dim * self.loans * self.loan_room(work)
        return int(periods * (hot * (work.workers - 1) / work.workers + cold))


def share(start: int, stop: int, part: int, parts: int) -> tuple[int, int]:
    """Part number `part` of a span cut into `parts` that differ by one at most."""
    return start + (stop - start) * part // parts, start + (stop - start) * (part + 1) // parts


def _hot_rows_and_loans(work: Workload) -> tuple[int, int]:
    """The fewest loans in an epoch that fit the memory and keep the quality, and the fewest hot rows for them."""
    config, words = work.config, work.classes.words
    given = config.averaging.hot_rows
    is_small = words <= (given or LEAST_MERGED) or (not given and work.model_bytes <= ALL_HOT_BYTES)
    if is_small or work.workers == 1 or config.training.objective == "softmax":  # whose every step touches every row
        return words, 0
    budget = max(
        LOAN_BYTES_PER_THREAD * work.pace,
        LOAN_BYTES_OF_TWO * (2 / work.workers) ** 2,
        LOAN_SHARE * work.model_bytes / work.workers,
    )
    most_hot = int(min(words * MOST_HOT, budget / 2 / hot_bytes(1, config.training.dim, work.workers)))
    most_uses = USES_PER_LOAN_OF_TWO if work.workers == 2 else USES_PER_LOAN
    loans = 2
    while True:
        busy_words = work.words_used_over(most_uses * loans)
        hot_rows = given or max(LEAST_MERGED, min(busy_words, most_hot))
        # If all rows were hot, the first cold one would merge this often, however large the corpus.
        is_often_enough = busy_words <= hot_rows or loans >= 2 * words / hot_rows
        if is_often_enough and work.loan_bytes(hot_rows, loans) <= budget:
            return hot_rows, loans
        loans *= 2


def _periods_and_tiers(work: Workload) -> tuple[int, int]:
    """The fewest merges that kept the quality. A small model gains from more, and they cost it little."""
    config, words, triples = work.config, work.classes.words, work.triples
    replicas, small = work.workers * work.replica_threads, words * config.training.dim < SMALL_MODEL
    each_epoch, whole_run = (1, 5) if replicas <= 2 else (2, 20 if small else 10)
    periods = config.averaging.full_merges or max(each_epoch, math.ceil(whole_run / config.sampling.epochs))
    tiers = config.averaging.tiers
    if tiers is None:
        short_round = SHORT_GPU_ROUND if work.on_gpu else SHORT_ROUND
        useful = min(words / LEAST_MERGED, max(1, triples) / (replicas * periods * short_round))
        # A sparse corpus takes many short epochs, and needs no more merges in all than it would have in a few.
        spare_halvings = max(0, int(math.log2(periods * config.sampling.epochs / USUAL_PERIODS)))
        tiers = min(max(0, FEWEST_TIERS - spare_halvings, int(math.log2(useful))), MOST_TIERS)
    if not config.averaging.full_merges:
        periods = max(periods, math.ceil(triples / (replicas * LONG_ROUND << tiers)))
    return periods, tiers
