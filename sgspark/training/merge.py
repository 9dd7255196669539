"""The end of a round: the workers add up what they did, merge the hot rows that are due, and end any loan."""

from collections.abc import Sequence
from typing import NamedTuple

import torch

from sgspark.kernels.guard import Guard
from sgspark.kernels.weights import Weights
from sgspark.training.cold_rows import ColdRows
from sgspark.training.exposure import Exposure
from sgspark.training.group import Group
from sgspark.training.hot_rows import HotRows
from sgspark.training.merge_rule import Effort, MergeRule
from sgspark.training.replica import Work


class Totals(NamedTuple):
    """Of a round, over all workers."""

    triples: int
    pairs: int
    loss: float


class Merger:
    def __init__(
        self,
        table: Weights,
        hot: HotRows,
        cold: ColdRows | None,
        exposure: Exposure,
        guard: Guard | None,
        group: Group,
        rule: str,
    ) -> None:
        self._table, self._hot, self._cold = table, hot, cold
        self._exposure, self._guard, self._group, self._rule = exposure, guard, group, rule
        self._loan_effort = 0.0  # this worker's. Its threads share the borrowed rows, and so act as one replica.

    def end_round(self, works: Sequence[Work], rows_due: int, ended_loan: int | None) -> Totals:
        """`works` are this worker's threads'. `ended_loan` is the number in its period of any loan that ends here."""
        self._loan_effort += sum(work.rate_pairs for work in works)
        efforts = self._hot.end_round([work.rate_pairs for work in works], rows_due)
        triples, pairs, loss = map(sum, zip(*(work[:3] for work in works), strict=True))
        if not efforts:  # one worker of one thread
            return Totals(triples, pairs, loss)

        # One sum carries all that the workers must agree on.
        moments, workers = self._exposure.curvature.moments(self._table), self._group.size
        load = self._guard.load if self._guard else moments.new_zeros(2)
        numbers = [triples, pairs, loss, self._loan_effort, self._loan_effort**2, *(x for e in efforts for x in e)]
        parts = [moments.new_tensor(numbers, dtype=torch.float64), load / workers, moments.flatten() / workers]
        summed = self._group.sum(torch.cat(parts))
        load = summed[len(numbers) : len(numbers) + 2]
        totals, _, mean_moments = summed.cpu().split([len(part) for part in parts])  # a merge's only wait for a GPU
        triples, pairs, loss, *sums = totals.tolist()
        loan_effort, *efforts = map(Effort, sums[::2], sums[1::2])

        # A row that the guard has damped has moved less than its rate says.
        settling = self._exposure.settling / (load.float()[:, None] * self._exposure.updates).clamp(min=1)
        rule = MergeRule(self._rule, mean_moments.float().view(moments.shape), settling)
        self._hot.merge(efforts, rule)
        if self._cold and ended_loan is not None:
            # All but a period's first loan began without the last one's changes, as if twice as many workers made it.
            is_late = ended_loan > 0
            self._cold.end_loan(Effort(*(2 * x for x in loan_effort)) if is_late else loan_effort, rule)
            self._loan_effort = 0
        return Totals(int(triples), int(pairs), loss)
