"""One Spark stage that runs the workers. Weights go from the first worker to storage, never through the driver."""

import contextlib
import functools
import math
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from pyspark import BarrierTaskContext, TaskContext

from sgspark.errors import InputError
from sgspark.manifest import read_manifest, write_manifest
from sgspark.model.weights import write_weights
from sgspark.progress import Progress, speed_text, status_text
from sgspark.records import FileDigest, Status, Training
from sgspark.spark.jobs import Jobs
from sgspark.spark.layout import Layout
from sgspark.storage import Location
from sgspark.training.job import Job

if TYPE_CHECKING:
    import torch

STATUS = "status.json"  # the first worker writes it and the driver polls it, so progress needs no port
STATUS_SECONDS = 0.5


def launch(jobs: Jobs, job: Job, layout: Layout, staged: Location, progress: Progress) -> tuple[Training, FileDigest]:
    """Train, and leave the weights in `staged`."""
    tokens = job.prepared.corpus.tokens * job.config.sampling.epochs
    ranks: Any = jobs.context.parallelize(range(layout.workers), layout.workers)
    task = jobs.reporting(functools.partial(_run_worker, job, layout.workers, layout.local, staged))
    stage = (ranks.barrier() if layout.workers > 1 else ranks).mapPartitions(task)
    if layout.profile:
        stage = stage.withResources(layout.profile)
    announce = functools.cache(lambda setup: progress.say(f"Training with {setup}"))

    with progress.stage("Training") as update:

        def watch() -> None:
            with contextlib.suppress(InputError):  # not written yet
                status = read_manifest(staged / STATUS, Status)
                announce(status.describe())
                if status.done:
                    update(status.done, status_text(status, tokens))

        ((training, digest),) = jobs.collect(stage, update, watch)
    announce(training.describe())
    loss = training.loss_curve[-1][1]
    progress.say(f"Trained in {training.seconds:.1f} s: {speed_text(tokens, training.seconds)}, loss {loss:.3f}")
    return training, digest


def _run_worker(
    job: Job, workers: int, local: bool, staged: Location, ranks: Iterable[int]
) -> Iterator[tuple[Training, FileDigest]]:
    from sgspark.training.group import LOOPBACK, join
    from sgspark.training.worker import train_worker

    (rank,) = ranks
    address, gather = LOOPBACK, lambda message: [message]
    if workers > 1:
        barrier = BarrierTaskContext.get()
        hosts = [info.address.rpartition(":")[0].strip("[]") for info in barrier.getTaskInfos()]
        address, gather = _own_address(hosts, rank), barrier.allGather
    device = _device(job.config.run.device, rank, workers, local, gather)
    report = _status_writer(staged / STATUS) if rank == 0 else lambda status: None
    with join(rank, workers, address, gather, device, job.config.run.timeout) as group:
        weights, training = train_worker(job, device, group, report)
    if rank == 0:
        yield training, write_weights(staged, job.prepared.words, weights.dim, weights.blocks())


def _own_address(hosts: list[str], rank: int) -> str:
    import socket

    from sgspark.training.group import LOOPBACK

    if len(set(hosts)) == 1:
        return LOOPBACK
    return str(min(socket.getaddrinfo(hosts[rank], None, type=socket.SOCK_STREAM))[4][0])


def _device(choice: str, rank: int, workers: int, local: bool, gather: Callable[[str], list[str]]) -> "torch.device":
    """On a cluster a worker takes only the GPU that Spark gave it. Local mode gives none, so it takes the machine's."""
    from sgspark.training.device import choose_device, local_gpus

    if local:
        return choose_device(choice, local_gpus(), rank, workers)
    task = TaskContext.get()
    assigned = task.resources()["gpu"].addresses if task and "gpu" in task.resources() else []
    device = choose_device(choice, list(map(int, assigned)))
    return device if len(set(gather(device.type))) == 1 else choose_device("cpu", [])


def _status_writer(file: Location) -> Callable[[Status], None]:
    last = -math.inf

    def write(status: Status) -> None:
        nonlocal last
        if time.monotonic() - last >= STATUS_SECONDS:
            write_manifest(file, status)
            last = time.monotonic()

    return write
