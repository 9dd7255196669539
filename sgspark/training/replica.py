"""One thread's or one GPU's part in training: it streams its triples through the kernel, a round at a time."""

import time
from collections.abc import Iterator
from typing import NamedTuple

import torch

from sgspark.data.triples import Triples
from sgspark.kernels import Kernel
from sgspark.kernels.weights import Weights


class Work(NamedTuple):
    """What a replica did in a round."""

    triples: int
    pairs: int
    loss: float
    rate_pairs: float
    seconds: float  # in the kernel


class Replica:
    def __init__(self, weights: Weights, kernel: Kernel, widest: int) -> None:
        self.weights, self._kernel, self._widest = weights, kernel, widest
        self.feed(iter(()))

    def feed(self, batches: Iterator[Triples]) -> None:
        self._batches = batches
        self._left: Triples | None = None

    def train(self, count: int, first_rate: float, last_rate: float) -> Work:
        """Train the next `count` triples that were fed."""
        done = pairs = 0
        rate_pairs = seconds = 0.0
        loss: float | torch.Tensor = 0.0
        if self.weights.matrices.is_cuda:
            torch.cuda.set_device(self.weights.matrices.device)  # the current device is a thread's own
        for batch in self._take(count):
            rate = first_rate + (last_rate - first_rate) * (done + batch.size / 2) / count
            started = time.perf_counter()
            loss += self._kernel.train(self.weights, batch.narrowed(self._widest), rate)
            seconds += time.perf_counter() - started
            done, pairs, rate_pairs = done + batch.size, pairs + batch.pairs, rate_pairs + rate * batch.pairs
        started = time.perf_counter()
        loss = float(loss)  # this waits for a GPU to finish
        return Work(done, pairs, loss, rate_pairs, seconds + time.perf_counter() - started)

    def _take(self, count: int) -> Iterator[Triples]:
        while count:
            batch = self._left or next(self._batches)
            size = min(count, batch.size)
            self._left = batch.slice(size, batch.size) if size < batch.size else None
            count -= size
            yield batch.slice(0, size)
