"""The training loop of one worker."""

import itertools
import resource
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import torch

from sgspark.data.sampling import row_shares, settling_shares
from sgspark.data.shards import read_triples
from sgspark.kernels import kernel_name, load_kernel
from sgspark.kernels.curvature import Curvature
from sgspark.kernels.guard import contexts_per_step, triples_in_flight
from sgspark.kernels.weights import Weights
from sgspark.records import Status, Training
from sgspark.training.feed import Feed
from sgspark.training.group import Group
from sgspark.training.history import History
from sgspark.training.job import Job
from sgspark.training.memory import private_rows
from sgspark.training.merge import Merger
from sgspark.training.schedule import Schedule, share

LAST_RATE = 1e-4  # of the first


class Work(NamedTuple):
    """What one replica did in a round."""

    triples: int
    pairs: int
    loss: float
    rate_pairs: float
    seconds: float


def train_worker(
    job: Job, device: torch.device, group: Group, report: Callable[[Status], None] = lambda status: None
) -> tuple[Weights, Training]:
    """Train this worker's part of every epoch. All workers end with the same weights."""
    torch.set_num_threads(job.threads)
    worker = Worker(job, device, group)
    return worker.replicas[0], worker.run(report)


class Worker:
    def __init__(self, job: Job, device: torch.device, group: Group, simulate: bool = False) -> None:
        """To `simulate` is to give each thread a whole replica, as if it were a worker."""
        self.job, self.device, self.group = job, device, group
        config, words = job.config, job.prepared.words
        self.epochs = [job.prepared.epoch(epoch) for epoch in range(config.sampling.epochs)]
        self.sizes = [sum(shard.triples for shard in shards) for shards in self.epochs]
        self.history = History(config, sum(self.sizes))

        counts = job.prepared.read_counts(job.folder)
        shares, settling = (
            torch.from_numpy(f(counts, config.sampling)).to(device) for f in (row_shares, settling_shares)
        )
        self.widest = contexts_per_step(shares, config.sampling.negatives)
        in_flight = triples_in_flight(self.history.total // group.size)
        self.kernel = load_kernel(kernel_name(config.training.kernel, device), shares, in_flight)
        threads = 1 if self.kernel.guard else job.threads  # a kernel with a guard is parallel by itself
        weights = Weights.initial(words, config.training.dim, config.sampling.seed, device)
        private = words if simulate else private_rows(words, weights.dim, threads)
        self.replicas = [weights, *(weights.with_private(private) for _ in range(1, threads))]
        self.schedule = Schedule.plan(words, max(self.sizes), len(self.epochs), group.size * threads, config.averaging)
        rule = config.averaging.rule
        self.merger = Merger(
            self.replicas, settling, Curvature(shares), self.schedule.tier_ends, group, rule, self.kernel.guard
        )

    def run(self, report: Callable[[Status], None]) -> Training:
        history, started = self.history, time.perf_counter()
        device = torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else "cpu"
        setup = device, self.kernel.name, self.group.size, len(self.replicas)
        kernel_seconds = merge_seconds = traffic = 0.0
        with ThreadPoolExecutor(len(self.replicas)) as pool:
            for epoch, rows, tasks in self._rounds():
                report(Status(*setup, history.triples / history.total, time.perf_counter() - started, history.loss))
                works = list(pool.map(self._train, self.replicas, *zip(*tasks, strict=True)))
                kernel_seconds += max(work.seconds for work in works)
                merge_started = time.perf_counter()
                totals = torch.tensor([work[:3] for work in works], dtype=torch.float64, device=self.device).sum(0)
                triples, pairs, loss = self.group.sum(totals).tolist()
                history.add_round(epoch, int(triples), int(pairs), loss)
                self.merger.merge(rows, [work.rate_pairs for work in works])
                merge_seconds += time.perf_counter() - merge_started
                traffic += rows / self.schedule.words * (self.group.size > 1)
                if history.rounds % self.schedule.rounds == 0:
                    history.check_weights(self.replicas[0])
        history.check_result()
        seconds = time.perf_counter() - started
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        counts = history.triples, history.pairs, history.rounds, traffic
        return Training(
            *setup, *counts, seconds, kernel_seconds, merge_seconds, peak, history.epoch_loss, history.curve
        )

    def _rounds(self) -> Iterator[tuple[int, int, list[tuple[Feed, int, float, float]]]]:
        """Each round's epoch, the rows due after it, and for each replica the arguments of `_train`.

        A period is one span of the epoch, cut into a part for each replica. So at a full merge, all that has been
        trained is a prefix of the run, whatever the number of workers.
        """
        schedule, threads = self.schedule, len(self.replicas)
        shape = self.job.prepared.words, self.job.config.sampling.negatives
        for epoch, period in itertools.product(range(len(self.epochs)), range(schedule.periods)):
            span, before = share(0, self.sizes[epoch], period, schedule.periods), sum(self.sizes[:epoch])
            parts = [share(*span, self.group.rank * threads + i, self.group.size * threads) for i in range(threads)]
            feeds = [Feed(read_triples(self.job.folder, self.epochs[epoch], *part, *shape)) for part in parts]
            for number in range(schedule.rounds):
                rates = [self._rate(before + done) for done in share(*span, number, schedule.rounds)]
                counts = [len(range(*share(*part, number, schedule.rounds))) for part in parts]
                tasks = [(feed, count, rates[0], rates[1]) for feed, count in zip(feeds, counts, strict=True)]
                yield epoch, schedule.rows_due(number), tasks

    def _rate(self, done: int) -> float:
        return self.job.config.training.learning_rate * max(LAST_RATE, 1 - done / self.history.total)

    def _train(self, weights: Weights, feed: Feed, count: int, first_rate: float, last_rate: float) -> Work:
        done = pairs = 0
        rate_pairs = seconds = 0.0
        loss: float | torch.Tensor = 0.0
        if self.device.type == "cuda":
            torch.cuda.set_device(self.device)  # the current device is a thread's own
        for batch in feed.take(count):
            rate = first_rate + (last_rate - first_rate) * (done + batch.size / 2) / count
            started = time.perf_counter()
            loss += self.kernel.train(weights, batch.narrowed(self.widest), rate)
            seconds += time.perf_counter() - started
            done, pairs, rate_pairs = done + batch.size, pairs + batch.pairs, rate_pairs + rate * batch.pairs
        started = time.perf_counter()
        return Work(done, pairs, float(loss), rate_pairs, seconds + time.perf_counter() - started)  # awaits a GPU
