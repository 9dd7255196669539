"""One thread's or one GPU's part in training: it streams its batches through the kernel, a round at a time."""

import collections
import itertools
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from sgspark.kernels import Kernel
from sgspark.training.feed import Batch


class Work(NamedTuple):
    """What a replica did in a round."""

    triples: int
    pairs: int
    loss: float
    rate_pairs: float
    seconds: float  # in the kernel


class Replica:
    def __init__(self, weights: Any, kernel: Kernel, batches: Iterator[Batch], is_fed_ahead: bool) -> None:
        """`batches` are the whole run's, cut where its rounds end. If it `is_fed_ahead`, other threads make them."""
        self.weights, self._kernel, self._batches, self._is_fed_ahead = weights, kernel, batches, is_fed_ahead
        self._ahead: collections.deque[Batch] = collections.deque()
        self._fetched: collections.deque[Batch] = collections.deque()  # those that come after `_ahead`

    def read_ahead(self, count: int) -> list[Batch]:
        """The batches of the `count` triples after those that have been read. They stay in line for `train`."""
        batches = []
        while count:
            batches.append(batch := self._fetched.popleft() if self._fetched else next(self._batches))
            count -= batch.size
        self._ahead.extend(batches)
        return batches

    def train(self, count: int, first_rate: float, last_rate: float) -> Work:
        """Train the next `count` triples."""
        done = pairs = 0
        rate_pairs = seconds = 0.0
        loss: Any = 0.0  # a tensor, on a GPU
        while done < count:
            batch = self._take()
            rate = first_rate + (last_rate - first_rate) * (done + batch.size / 2) / count
            started = time.perf_counter()
            loss += self._kernel.train(self.weights, batch.staged, rate)
            seconds += time.perf_counter() - started
            done, pairs, rate_pairs = done + batch.size, pairs + batch.pairs, rate_pairs + rate * batch.pairs
        started = time.perf_counter()
        loss = float(loss)  # this waits for a GPU to finish
        return Work(done, pairs, loss, rate_pairs, seconds + time.perf_counter() - started)

    def _take(self) -> Batch:
        if not self._ahead:
            return next(self._batches)
        if self._is_fed_ahead:  # one in for each one out, so that the next `read_ahead` finds its batches here
            self._fetched.extend(itertools.islice(self._batches, 1))
        return self._ahead.popleft()
