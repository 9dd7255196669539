"""An executor's side of training. Weights go from the first worker to storage, never through the driver.

The driver imports this module too, so PyTorch is imported only inside the functions.
"""

import math
import socket
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from pyspark import BarrierTaskContext, TaskContext

from sgspark.errors import SgsparkError
from sgspark.manifest import write_manifest
from sgspark.model.weights import write_weights
from sgspark.records import FileDigest, Status, Training
from sgspark.storage import Location
from sgspark.training.job import Job

STATUS = "status.json"  # the first worker writes it and the driver polls it, so progress needs no port
STATUS_SECONDS = 0.5


class Result(NamedTuple):
    training: Training
    weights: FileDigest
    resumed_from_round: int
    places: list[str]  # each worker's executor and GPU


def run_worker(job: Job, workers: int, local: bool, staged: Location, ranks: Iterable[int]) -> Iterator[Result]:
    import torch

    from sgspark.training.device import choose_device, local_gpus, release
    from sgspark.training.group import LOOPBACK, join
    from sgspark.training.worker import Worker

    (rank,), run, threads = ranks, job.config.run, torch.get_num_threads()
    executor, address, gather = socket.gethostname(), LOOPBACK, lambda message: [message]
    if workers > 1:
        barrier = BarrierTaskContext.get()
        executors, gather = [info.address for info in barrier.getTaskInfos()], barrier.allGather
        executor, hosts = executors[rank], [name.rpartition(":")[0].strip("[]") for name in executors]
        if len(set(hosts)) > 1:
            address = str(min(socket.getaddrinfo(hosts[rank], None, type=socket.SOCK_STREAM))[4][0])

    # On a cluster a worker takes only the GPU that Spark gave it. Local mode gives none, so it takes the machine's.
    task = TaskContext.get()
    gpus = [int(gpu) for gpu in task.resources()["gpu"].addresses] if task and "gpu" in task.resources() else []
    device = choose_device(run.device, local_gpus(), rank, workers) if local else choose_device(run.device, gpus)
    if len(set(gather(device.type))) > 1:  # the device was left to us, and not every executor can use its GPU
        device = choose_device("cpu", [])
    places = gather(executor + "".join(f" (GPU {gpu})" for gpu in gpus))

    try:
        with join(rank, workers, address, gather, device, run.timeout) as group:
            worker = Worker(job, device, group)
            training = worker.run(_status_writer(staged / STATUS)) if rank == 0 else worker.run()
        if rank == 0:
            digest = write_weights(staged, job.prepared.words, worker.weights.dim, worker.weights.blocks())
            yield Result(training, digest, worker.resumed_from_round, places)
    except SgsparkError as error:
        traceback.clear_frames(error.__traceback__)  # they hold the weights
        raise
    finally:  # this process lives on, as Spark's or the user's, and the next worker on this GPU may be another
        torch.set_num_threads(threads)
        worker = None  # type: ignore[assignment]
        release(device)


def _status_writer(file: Location) -> Callable[[Status], None]:
    last = -math.inf

    def write(status: Status) -> None:
        nonlocal last
        if time.monotonic() - last >= STATUS_SECONDS:
            write_manifest(file, status)
            last = time.monotonic()

    return write
