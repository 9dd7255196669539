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
from sgspark.model.training_summary import Setup, Status, Training
from sgspark.model.weights_file import reading_weights
from sgspark.training.checkpoint import Checkpoints
from sgspark.training.chunks import Chunker
from sgspark.training.cold_rows import ColdRows
from sgspark.training.device import check_gpu_memory
from sgspark.training.exposure import Exposure
from sgspark.training.feed import Batch, Feeder
from sgspark.training.group import Group
from sgspark.training.held_rows import HeldRows
from sgspark.training.history import History
from sgspark.training.hot_rows import HotRows
from sgspark.training.job import Job
from sgspark.training.learning import check_learnt
from sgspark.training.memory import private_rows
from sgspark.training.merge import Merger
from sgspark.training.replica import Replica
from sgspark.training.schedule import Period, Schedule
from sgspark.training.workload import Workload

MOST_EPOCH_CHECKPOINTS = 10  # a run of more epochs than this saves after only some of them


class Worker:
    """Trains its part of every epoch, from the last checkpoint if there is one. The result is in `held`."""

    def __init__(self, job: Job, device: torch.device, group: Group) -> None:
        self._job, self._device, self._group = job, device, group
        config, words, dim = job.config, job.prepared.words, job.config.training.dim
        name = kernel_name(config.training, device)
        # PyTorch's own threads spin as they wait, which on a busy machine makes small merges many times slower.
        torch.set_num_threads(1 if name == "numba" or device.type == "cuda" else job.threads)
        self._epochs = [job.prepared.epoch(epoch) for epoch in range(config.sampling.epochs)]
        self._sizes = [sum(shard.triples for shard in shards) for shards in self._epochs]
        self._history = History(config, sum(self._sizes), words)
        work = self._work = Workload(
            config=config,
            classes=job.prepared.read_classes(job.folder),
            triples=max(self._sizes),
            workers=group.size,
            threads=job.threads,
            on_gpu=device.type == "cuda",
        )
        schedule = self._schedule = Schedule.plan(work)
        check_gpu_memory(device, schedule.worker_bytes(work))

        reader, is_cbow = job.prepared.reader(job.folder), config.training.architecture == "cbow"
        self.held = HeldRows(words, schedule.hot_rows, schedule.loan_room(work), dim, device, group)
        self._checkpoints = Checkpoints(job.checkpoints, group) if job.checkpoints else None
        self._load_first_weights()
        self.resumed_from_round = self._history.rounds

        contexts = reader.mean_contexts(sorted(job.prepared.shards)) if is_cbow else 1
        exposure = self._exposure = Exposure(work.classes, self.held, config, contexts)
        in_flight = config.training.in_flight or triples_in_flight(self._history.total // group.size)
        guard = Guard(exposure.updates[:, exposure.row_classes], exposure.curvature, in_flight)
        kernel = self.kernel = load_kernel(name, guard, exposure.widest * is_cbow, as_tensors=schedule.loans > 0)
        example = kernel.stage(Triples.example(config.sampling.negatives))
        kernel.train(self.held.table, example, 0.0)  # compile before the clock starts
        stage = kernel.stage if is_cbow else lambda triples: kernel.stage(triples.narrowed(exposure.widest))
        self.feeder = Feeder.of(reader, stage, work.on_gpu, job.threads)
        device_name = torch.cuda.get_device_name(device) if work.on_gpu else "cpu"
        self._setup = Setup(device_name, name, group.size, work.replica_threads)

    def run(self, report: Callable[[Status], None] = lambda status: None) -> Training:
        history, spent = self._history, self._history.seconds
        started = time.perf_counter() - spent["all"]

        def tell() -> None:
            spent["all"] = time.perf_counter() - started
            report(self.status())

        tell()
        periods = list(self._schedule.periods_after(history.triples, self._sizes))
        with contextlib.ExitStack() as stack:
            if self._checkpoints:
                stack.callback(self._checkpoints.close)
            replicas = self._replicas(periods, stack)  # before the pool, whose threads must end before these close
            pool = stack.enter_context(ThreadPoolExecutor(self._work.replica_threads))
            if self._work.on_gpu:  # the current device is a thread's own, and a GPU has one thread
                pool.submit(torch.cuda.set_device, self._device).result()
            merger, cold = self._exchange_parts(replicas, pool)
            for period in periods:
                sent_before = self._group.sent_bytes
                self._train_period(period, replicas, merger, cold, pool, tell)
                history.traffic += (self._group.sent_bytes - sent_before) / self._work.model_bytes
                history.check_weights(self.held.largest(pool.map))
                self._offer_checkpoint(period)
        tell()
        history.check_result()
        if not self._job.start:  # a warm start has learnt already, and a store's gates judge it
            check_learnt(history.curve, self._work.classes, self._job.config)
        return history.summary(self._setup, self._schedule.hot_rows)

    def status(self) -> Status:
        history = self._history
        return Status(
            **vars(self._setup), done=history.triples / history.total, seconds=history.seconds["all"], loss=history.loss
        )

    def _load_first_weights(self) -> None:
        if state := self._checkpoints and self._checkpoints.restore(self.held):
            self._history.restore(state)
        elif self._job.start:
            with reading_weights(*self._job.start) as read:
                self.held.fill(range(self.held.words), read)
        else:
            config = self._job.config
            self.held.initialize(
                config.sampling.seed, config.training.architecture == "cbow", self._work.replica_threads
            )

    def _replicas(self, periods: Sequence[Period], stack: contextlib.ExitStack) -> list[Replica]:
        table, threads = self.held.table, self._work.replica_threads
        private = private_rows(self.held.hot_rows, table.dim, threads)
        return [
            Replica(
                table.with_private(private) if thread else table,
                self.kernel,
                stack.enter_context(contextlib.closing(self._batches(periods, thread))),
                is_fed_ahead=self.feeder.threads > 0,
            )
            for thread in range(threads)
        ]

    def _exchange_parts(self, replicas: Sequence[Replica], pool: Executor) -> tuple[Merger, ColdRows | None]:
        schedule, exposure, guard, group = self._schedule, self._exposure, self.kernel.guard, self._group
        chunker = Chunker.of(self.held.dim, self._device, pool if len(replicas) > 1 else None)
        copies, hot_classes = [replica.weights for replica in replicas], exposure.row_classes[: schedule.hot_rows]
        hot = HotRows(copies, hot_classes, schedule.tier_ends, group, chunker)
        cold = ColdRows(self.held, exposure, guard, group, chunker) if schedule.loans else None
        return Merger(self.held.table, hot, cold, exposure, guard, group, self._job.config.averaging.rule), cold

    def _batches(self, periods: Sequence[Period], thread: int) -> Generator[Batch, None, None]:
        return self.feeder.batches((self._epochs[period.epoch], self._cuts(period, thread)) for period in periods)

    def _cuts(self, period: Period, thread: int) -> list[int]:
        """Where a thread's part of a `period` begins, and where each of its rounds ends."""
        threads = self._work.replica_threads
        return self._schedule.round_cuts(period, self._group.rank * threads + thread, self._group.size * threads)

    def _train_period(
        self,
        period: Period,
        replicas: Sequence[Replica],
        merger: Merger,
        cold: ColdRows | None,
        pool: Executor,
        after_round: Callable[[], None],
    ) -> None:
        history, schedule, before = self._history, self._schedule, sum(self._sizes[: period.epoch])
        if self.kernel.guard:
            self.kernel.guard.restart(history.triples // self._group.size)
        whole, rounds = schedule.round_cuts(period), schedule.rounds_in(period)
        parts = [self._cuts(period, thread) for thread in range(len(replicas))]

        def triples_in(first_round: int, count: int) -> list[int]:
            return [cuts[first_round + count] - cuts[first_round] for cuts in parts]

        def borrow(cold: ColdRows, first_round: int) -> None:
            ahead = list(pool.map(Replica.read_ahead, replicas, triples_in(first_round, schedule.loan_rounds)))
            with history.timing("merge"):
                cold.borrow([batch.staged for batches in ahead for batch in batches])

        for number in range(rounds):
            ended_loan = None
            if cold:
                loan, step = divmod(number, schedule.loan_rounds)
                if number == 0:
                    borrow(cold, 0)
                if step == 0:
                    with history.timing("merge"):
                        cold.begin_loan()
                if step == schedule.loan_rounds // 2 and number + step < rounds:
                    borrow(cold, number + step)
                ended_loan = loan if step == schedule.loan_rounds - 1 else None
            rates = (itertools.repeat(history.rate(before + done)) for done in whole[number : number + 2])
            works = list(pool.map(Replica.train, replicas, triples_in(number, 1), *rates))
            history.seconds["kernel"] += max(work.seconds for work in works)
            with history.timing("merge"):
                history.add_round(period.epoch, *merger.end_round(works, schedule.rows_due(number), ended_loan))
                if cold and number == rounds - 1:
                    cold.land()
            after_round()

    def _offer_checkpoint(self, period: Period) -> None:
        history = self._history
        if self._checkpoints and history.triples < history.total:
            with history.timing("checkpoint"):
                is_turn = (period.epoch + 1) % math.ceil(len(self._sizes) / MOST_EPOCH_CHECKPOINTS) == 0
                ended = is_turn and period.stop == self._sizes[period.epoch]
                self._checkpoints.offer(self.held, history.rounds, history.state(), ended)
