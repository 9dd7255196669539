"""The guard against stale updates.

When thousands of triples are trained at once, all of them read a frequent row before any of them writes it. Their
steps then add up to an overshoot, and training diverges. So each step on a row is scaled by

    1 / max(1, rate * other pairs in flight * the row's share * the top curvature)

which holds the sum to one Newton step along the sharpest direction, and leaves rare rows alone.
"""

from collections.abc import Iterator

import torch

from sgspark.kernels.curvature import Curvature, top_eigenvalues
from sgspark.kernels.staging import Staged
from sgspark.kernels.weights import Weights

MOST_IN_FLIGHT = 4096  # a GPU that holds fewer at once lowers it
EARLY_WAVES = 256  # the curvature starts at zero and climbs fast, so at first it is measured before every wave
LATER_WAVES = 64  # and later, once in this many waves of the size that was first asked for


def triples_in_flight(triples: int) -> int:
    """How many of a worker's `triples` make a wave. A small corpus needs small waves, to take enough steps."""
    return min(max(triples // 8192, 16), MOST_IN_FLIGHT)


class Guard:
    def __init__(self, shares: torch.Tensor, curvature: Curvature, in_flight: int) -> None:
        self.shares = shares  # float32 [2, rows]
        self.in_flight = in_flight
        self.load = shares.new_zeros(2)  # for each matrix, all of the divisor above but the row's share
        self._curvature = curvature
        self._top = shares.new_zeros(2)
        self._waves = self._measure_at = 0
        self._later_triples = LATER_WAVES * in_flight

    def at_most(self, in_flight: int) -> "Guard":
        """A new guard, as if no more had been asked for."""
        return Guard(self.shares, self._curvature, min(self.in_flight, in_flight))

    def limit(self, resident: int) -> None:
        """The device holds only so many triples at once. Counting more would damp frequent rows for nothing."""
        self.in_flight = min(self.in_flight, resident)

    def restart(self, triples: int) -> None:
        """Go on as if after this worker's first `triples` triples, so that a resumed run gets the same bits."""
        self._waves = self._measure_at = triples // self.in_flight

    def launches(self, weights: Weights, triples: Staged, rate: float) -> Iterator[tuple[int, int]]:
        """Spans of `triples` to train in turn, `in_flight` at a time, with `load` brought up to date for each."""
        start = 0
        while start < triples.size:
            if self._waves >= self._measure_at:
                self._top = top_eigenvalues(self._curvature.moments(weights))
                self._measure_at = self._waves + self._waves_between_measures()
            stop = min(triples.size, start + (self._measure_at - self._waves) * self.in_flight)
            others = min(self.in_flight, stop - start) - 1
            self.load = self._top * (rate * others * triples.pairs / triples.size)
            self._waves += -(-(stop - start) // self.in_flight)
            yield start, stop
            start = stop

    def _waves_between_measures(self) -> int:
        if self._waves < EARLY_WAVES:
            return 1
        return min(self._waves * LATER_WAVES // EARLY_WAVES, self._later_triples // self.in_flight)

    def damping(self, matrix: int, rows: torch.Tensor | slice) -> torch.Tensor:
        return 1 / (self.load[matrix] * self.shares[matrix, rows]).clamp(min=1)
