"""A run that takes one thread less time than loading PyTorch would. It gives the same bits as a `Worker`.

One replica has nothing to merge, and so short a run is not worth a checkpoint.
"""

import functools
import itertools
import time

import numpy as np

from sgspark.config import Config
from sgspark.kernels import Kernel, cpu
from sgspark.kernels.layout import aligned_bytes, draw_first_weights
from sgspark.model.training_summary import Setup, Training
from sgspark.padding import row_stride
from sgspark.training.feed import Feeder
from sgspark.training.history import History
from sgspark.training.job import Job
from sgspark.training.learning import check_learnt
from sgspark.training.replica import Replica
from sgspark.training.schedule import Schedule
from sgspark.training.shares import Shares
from sgspark.training.workload import Workload

MOST_VALUES = 12 * 10**8  # of the rows of all the run's centers and negatives: under a second's work


def is_short(config: Config, triples: int) -> bool:
    """`triples` are those of an epoch."""
    training, sampling = config.training, config.sampling
    return (
        not training.torch_kernel
        and triples * sampling.epochs * (1 + sampling.negatives) * row_stride(training.dim) <= MOST_VALUES
    )


def train_short_run(job: Job) -> tuple[Training, np.ndarray]:
    """Also returns the input and output vectors, [2, words, dim]."""
    config, words, dim, started = job.config, job.prepared.words, job.config.training.dim, time.perf_counter()
    epochs = [job.prepared.epoch(epoch) for epoch in range(config.sampling.epochs)]
    sizes = [sum(shard.triples for shard in shards) for shards in epochs]
    classes, history = job.prepared.read_classes(job.folder), History(config, sum(sizes), words)
    work = Workload(config=config, classes=classes, triples=max(sizes), workers=1, threads=1, on_gpu=False)
    schedule = Schedule.plan(work)
    periods = list(schedule.periods_after(0, sizes))

    matrices = aligned_bytes(8 * words * row_stride(dim)).view(np.float32).reshape(2, words, -1)
    widest, is_cbow = Shares.of(classes, config).widest, config.training.architecture == "cbow"
    draw_first_weights(matrices[:, :, :dim], np.copyto, config.sampling.seed, is_cbow)
    kernel = Kernel(functools.partial(cpu.train_array, dim=dim, cbow=widest * is_cbow))
    stage = kernel.stage if is_cbow else lambda triples: triples.narrowed(widest)
    feeder = Feeder(job.prepared.reader(job.folder), stage, threads=0, groups=1)
    batches = feeder.batches((epochs[period.epoch], schedule.round_cuts(period)) for period in periods)
    replica = Replica(matrices, kernel, batches, is_fed_ahead=False)

    for period in periods:
        before = sum(sizes[: period.epoch])
        for start, stop in itertools.pairwise(schedule.round_cuts(period)):
            done = replica.train(stop - start, history.rate(before + start), history.rate(before + stop))
            history.add_round(period.epoch, done.triples, done.pairs, done.loss)
            history.seconds["kernel"] += done.seconds
        history.check_weights(float(abs(matrices).max()))
    history.check_result()
    check_learnt(history.curve, classes, config)
    history.seconds["all"] = time.perf_counter() - started
    return history.summary(Setup("cpu", "numba", workers=1, threads=1), words), matrices[:, :, :dim]
