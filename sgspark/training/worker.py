"""The training loop of one worker."""

import contextlib
import itertools
import math
import time
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor

import torch

from sgspark.data.triples import Triples
from sgspark.kernels import kernel_name, load_kernel
from sgspark.kernels.guard import Guard, triples_in_flight
from sgspark.kernels.weights import Weights
from sgspark.machine import peak_bytes
from sgspark.model.training_summary import Status, Training
from sgspark.model.weights_file import reading_weights
from sgspark.training.checkpoint import Checkpoints
from sgspark.training.device import check_gpu_memory
from sgspark.training.exposure import Exposure
from sgspark.training.feed import Batch, Feeder
from sgspark.training.group import Group
from sgspark.training.history import History
from sgspark.training.job import Job
from sgspark.training.learning import check_learnt
from sgspark.training.memory import private_rows, worker_bytes
from sgspark.training.merge import Merger
from sgspark.training.replica import Replica
from sgspark.training.schedule import Period, Schedule, share

LAST_RATE = 1e-4  # of the first
MOST_EPOCH_CHECKPOINTS = 10  # a run of more epochs than this saves after only some of them


class Worker:
    """Trains its part of every epoch, from the last checkpoint if there is one. All workers end with equal weights."""

    def __init__(self, job: Job, device: torch.device, group: Group, simulate: bool = False) -> None:
        """To `simulate` is to give each thread a whole replica, as if it were a worker."""
        self._job, self._device, self._group = job, device, group
        config, words, dim = job.config, job.prepared.words, job.config.training.dim
        name = kernel_name(config.training, device)
        # PyTorch's own threads spin as they wait, which on a busy machine makes small merges many times slower.
        torch.set_num_threads(1 if name == "numba" else job.threads)
        self._epochs = [job.prepared.epoch(epoch) for epoch in range(config.sampling.epochs)]
        self._sizes = [sum(shard.triples for shard in shards) for shards in self._epochs]
        self._history = History(config, sum(self._sizes), words)

        check_gpu_memory(device, worker_bytes(words, dim, group.size))
        self.weights = Weights.zeros(words, dim, device)
        self._checkpoints = Checkpoints(job.checkpoints, group) if job.checkpoints else None
        if state := self._checkpoints and self._checkpoints.restore(self.weights):
            self._history.restore(state)
        elif job.start:
            with reading_weights(*job.start) as read:
                self.weights.fill(read)
        else:
            self.weights.initialize(config.sampling.seed)
        self.resumed_from_round = self._history.rounds

        reader, is_cbow = job.prepared.reader(job.folder), config.training.architecture == "cbow"
        contexts = reader.mean_contexts(sorted(job.prepared.shards)) if is_cbow else 1
        exposure = Exposure.of(job.prepared.read_counts(job.folder), config, contexts, device)
        in_flight = config.training.in_flight or triples_in_flight(self._history.total // group.size)
        guard = Guard(exposure.updates, exposure.curvature, in_flight)
        kernel = self.kernel = load_kernel(name, guard, exposure.widest * is_cbow)
        example = kernel.stage(Triples.example(config.sampling.negatives))
        kernel.train(self.weights, example, 0.0)  # compile before the clock starts
        threads = 1 if kernel.guard else job.threads  # a kernel with a guard is parallel by itself
        private = words if simulate else private_rows(words, dim, threads)
        copies = self._copies = [self.weights, *(self.weights.with_private(private) for _ in range(1, threads))]
        stage = kernel.stage if is_cbow else lambda triples: kernel.stage(triples.narrowed(exposure.widest))
        self.feeder = Feeder.of(reader, stage, device, job.threads)
        self._schedule = Schedule.plan(words, max(self._sizes), group.size * threads, config)
        ends, rule = self._schedule.tier_ends, config.averaging.rule
        self._merger = Merger(copies, exposure.settling, exposure.curvature, ends, group, rule, kernel.guard)
        self._setup = torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu", name, group.size, threads

    def run(self, report: Callable[[Status], None] = lambda status: None) -> Training:
        history, spent = self._history, self._history.seconds
        started = time.perf_counter() - spent["all"]

        def tell() -> None:
            spent["all"] = time.perf_counter() - started
            report(Status(*self._setup, history.triples / history.total, spent["all"], history.loss))

        tell()
        periods = list(self._schedule.periods_after(history.triples, self._sizes))
        with contextlib.ExitStack() as stack:
            replicas = [
                Replica(weights, self.kernel, stack.enter_context(contextlib.closing(self._batches(periods, thread))))
                for thread, weights in enumerate(self._copies)
            ]
            pool = stack.enter_context(ThreadPoolExecutor(len(replicas)))
            for period in periods:
                self._train_period(period, replicas, pool, tell)
                history.check_weights(self.weights)
                if self._checkpoints and history.triples < history.total:
                    with history.timing("checkpoint"):
                        is_turn = (period.epoch + 1) % math.ceil(len(self._sizes) / MOST_EPOCH_CHECKPOINTS) == 0
                        ended = is_turn and period.stop == self._sizes[period.epoch]
                        self._checkpoints.offer(self.weights, history.rounds, history.state(), ended)
        history.check_result()
        if not self._job.start:  # a warm start has learnt already, and a store's gates judge it
            check_learnt(history.curve, self._job.prepared.read_counts(self._job.folder), self._job.config)
        counts = history.triples, history.pairs, history.rounds, history.traffic
        seconds = spent["all"], spent["kernel"], spent["merge"], spent["checkpoint"]
        return Training(*self._setup, *counts, *seconds, peak_bytes(), history.epoch_loss, history.curve)

    def _batches(self, periods: Sequence[Period], thread: int) -> Generator[Batch, None, None]:
        return self.feeder.batches((self._epochs[period.epoch], self._cuts(period, thread)) for period in periods)

    def _cuts(self, period: Period, thread: int) -> list[int]:
        """Where a thread's part of a `period` begins, and where each of its rounds ends."""
        threads = len(self._copies)
        part = share(period.start, period.stop, self._group.rank * threads + thread, self._group.size * threads)
        return self._schedule.round_cuts(*part, period.opening)

    def _train_period(
        self, period: Period, replicas: Sequence[Replica], pool: Executor, after_round: Callable[[], None]
    ) -> None:
        history, schedule, before = self._history, self._schedule, sum(self._sizes[: period.epoch])
        if self.kernel.guard:
            self.kernel.guard.restart(history.triples // self._group.size)
        whole = schedule.round_cuts(period.start, period.stop, period.opening)
        parts = [self._cuts(period, thread) for thread in range(len(replicas))]
        for number in range(schedule.rounds):
            rates = (itertools.repeat(self._rate(before + done)) for done in whole[number : number + 2])
            counts = [cuts[number + 1] - cuts[number] for cuts in parts]
            works = list(pool.map(Replica.train, replicas, counts, *rates))
            history.seconds["kernel"] += max(work.seconds for work in works)
            with history.timing("merge"):
                totals = torch.tensor([work[:3] for work in works], dtype=torch.float64, device=self._device).sum(0)
                triples, pairs, loss = self._group.sum(totals).tolist()
                history.add_round(period.epoch, int(triples), int(pairs), loss)
                self._merger.merge(schedule.rows_due(number), [work.rate_pairs for work in works], pool)
            after_round()
        history.traffic += schedule.traffic * (self._group.size > 1)

    def _rate(self, done: int) -> float:
        return self._job.config.training.learning_rate * max(LAST_RATE, 1 - done / self._history.total)
