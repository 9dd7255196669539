"""Check every GPU target, on a machine that needs no Spark. It exits with 1 if any is missed.

    python -m benchmarks.gpu corpus.txt --pairs similarity/*.txt --analogies questions-words.txt
    python -m benchmarks.gpu corpus.txt --simulate --workers 1 4 --pairs ...

With --simulate it needs no GPU and checks quality alone. The reference kernel stands in: all triples of a wave read
the weights before any of them writes, which is the worst that a GPU can do.
"""

import argparse
import dataclasses
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

import sgspark
from benchmarks.baskets import score_topics, write_baskets
from benchmarks.quality import add_quality_options, score
from benchmarks.workers import open_job
from sgspark.training.device import choose_device, local_gpus
from sgspark.training.group import Group
from sgspark.training.job import Job
from sgspark.training.worker import Worker

CORES = len(os.sched_getaffinity(0))
KERNEL_SECONDS = 2
SETTINGS = {
    "run.engine": "local",
    "dim": "128",
    "shards": "tokens",
    "training.in_flight": "4096",
}  # as many as a large corpus gets
Scorer = Callable[[Sequence[str], np.ndarray], dict[str, float]]


class Check(NamedTuple):
    name: str
    value: float
    target: float  # the least that passes


def make_job(inputs: Sequence[str | Path], settings: dict[str, str], scratch: str) -> Job:
    sgspark.prepare(inputs, folder := tempfile.mkdtemp(dir=scratch), config=settings, quiet=True)
    return open_job(folder, {}, CORES)


def kernel_speed(job: Job, device: torch.device, trained: torch.Tensor) -> float:
    """Tokens a second, on trained weights, with triples that are on the device already and the guard at work."""
    worker = Worker(job, device, Group())
    worker.held.table.matrices.copy_(trained)
    shards = job.prepared.epoch(0)
    size = sum(shard.triples for shard in shards)
    batches = [batch.staged for batch in worker.feeder.batches([(shards, [0, min(size, 4_000_000)])])]

    def one_pass() -> int:
        float(
            sum(worker.kernel.train(worker.held.table, batch, 0.01) for batch in batches)
        )  # this waits for the device
        return sum(batch.size for batch in batches)

    one_pass()  # past the first waves, which the guard launches one by one
    started, triples = time.perf_counter(), 0
    while (seconds := time.perf_counter() - started) < KERNEL_SECONDS:
        triples += one_pass()
    return triples / size * job.prepared.corpus.tokens / seconds


def speed(triples: Job, tokens: Job, device: torch.device) -> Iterator[Check]:
    for job in (triples, tokens):
        Worker(job, device, Group()).run()  # the first run pays for CUDA's start
        worker = Worker(job, device, Group())
        name = f"A worker fed from shards of {job.config.sampling.shards}, million tokens/s"
        yield Check(name, job.tokens / worker.run().seconds / 1e6, 100)
    fused = kernel_speed(triples, device, worker.held.table.matrices)
    yield Check("The kernel, million tokens/s", fused / 1e6, 200)
    reference = triples.config.updated({"training.kernel": "reference"})
    plain = kernel_speed(dataclasses.replace(triples, config=reference), device, worker.held.table.matrices)
    yield Check("The kernel, times the reference's speed", fused / plain, 10)


def quality(name: str, job: Job, scorer: Scorer, options: argparse.Namespace) -> Iterator[Check]:
    def scores(settings: dict[str, str], workers: int) -> dict[str, float]:
        settings = settings | {"run.engine": "local"}
        model = sgspark.train(
            str(job.folder), f"{job.folder}-model", config=settings, workers=workers, overwrite=True, quiet=True
        )
        return scorer(model.words, model.vectors) | {"1 / loss": 1 / (model.card.training.epoch_loss[-1] or np.inf)}

    cpu = scores({"device": "cpu"}, 1)
    stale = {"device": "cpu", "training.kernel": "reference"} if options.simulate else {"device": "cuda"}
    for workers in options.workers:
        for measure, value in scores(stale, workers).items():
            title = f"{name}, {workers} workers: {measure} {value:.3f} over the CPU's {cpu[measure]:.3f}"
            yield Check(title, value / cpu[measure], 0.98)


def checks(options: argparse.Namespace, scratch: str) -> Iterator[Check]:
    settings = SETTINGS | dict(item.split("=", 1) for item in options.set)
    job = make_job(options.inputs, settings, scratch)
    if not options.simulate:
        triples = make_job(options.inputs, settings | {"shards": "triples"}, scratch)
        yield from speed(triples, job, choose_device("cuda", assigned=None))
    yield from quality("The corpus", job, lambda words, vectors: score(words, vectors, options), options)
    write_baskets(baskets := Path(scratch, "baskets.txt"), 100, options.baskets)
    yield from quality("100 items", make_job([baskets], settings | {"sample": "0"}, scratch), score_topics, options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("inputs", nargs="+")
    parser.add_argument("--simulate", action="store_true")
    parser.add_argument("--workers", type=int, nargs="+", default=[1], help="the worker counts to check quality at")
    parser.add_argument("--baskets", type=int, default=200_000)
    parser.add_argument("--set", action="append", default=[], metavar="SETTING=VALUE")
    add_quality_options(parser)
    options, missed = parser.parse_args(), False
    if not options.simulate and not local_gpus():
        parser.error("PyTorch finds no GPU: give --simulate to check quality without one")
    with tempfile.TemporaryDirectory() as scratch:
        for name, value, target in checks(options, scratch):
            met = value >= target
            print(f"{'met' if met else 'MISSED':8}{value:8.3f} against {target:<6g}{name}", flush=True)
            missed |= not met
    sys.exit(missed)


if __name__ == "__main__":
    main()
