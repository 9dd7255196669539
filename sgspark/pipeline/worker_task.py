"""The fit stage, on an executor. Weights go from the workers to storage, never through the driver.

The driver imports this module too, so PyTorch is imported only inside the function.
"""

import contextlib
import time
import traceback
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sgspark.engines.protocol import WorkerTask
from sgspark.errors import SgsparkError
from sgspark.io.checksums import FileDigest
from sgspark.io.location import Location
from sgspark.model.card import UNSAVED
from sgspark.model.training_summary import Status, Training
from sgspark.model.weights_file import write_weights
from sgspark.pipeline.status_file import reporting_status
from sgspark.process import collection_paused
from sgspark.training.job import Job
from sgspark.training.short_run import train_short_run

if TYPE_CHECKING:
    from sgspark.training.worker import Worker


class WorkerResult(NamedTuple):
    training: Training
    weights: FileDigest  # only the first worker writes them
    resumed_from_round: int
    place: str  # its executor and GPU


def train_on_worker(job: Job, folder: Location, task: WorkerTask) -> WorkerResult:
    with collection_paused():
        import torch

        from sgspark.training.device import release
        from sgspark.training.group import join
        from sgspark.training.trial import agree_on_device
        from sgspark.training.worker import Worker

    config, rank, threads_before = job.config.run, task.number, torch.get_num_threads()
    device, _ = agree_on_device(job.config, task.gpus, rank, task.workers, task.all_gather)
    place = task.place + "".join(f" (GPU {gpu})" for gpu in task.gpus or ())
    reporting = contextlib.nullcontext(lambda status: None) if rank else reporting_status(folder)
    try:
        with (
            join(rank, task.workers, task.address, task.all_gather, device, config.timeout) as group,
            reporting as report,
        ):
            worker = Worker(job, device, group)
            training = worker.run(report)
            digest = _save(worker, folder, rank, report)
        return WorkerResult(training, digest, worker.resumed_from_round, place)
    except SgsparkError as error:
        traceback.clear_frames(error.__traceback__)  # they hold the weights
        raise
    finally:  # this process lives on, as Spark's or the user's, and the next worker on this GPU may be another
        torch.set_num_threads(threads_before)
        worker = None  # type: ignore[assignment]
        release(device)


def train_without_torch(job: Job, folder: Location, task: WorkerTask) -> WorkerResult:
    training, vectors = train_short_run(job)
    digest = write_weights(folder, job.prepared.words, job.config.training.dim, vectors)
    return WorkerResult(training, digest, 0, task.place)


def _save(worker: "Worker", folder: Location, rank: int, report: Callable[[Status], None]) -> FileDigest:
    """The owners' rows stream through the first worker into one file."""
    held, status, started = worker.held, worker.status(), time.monotonic()

    def blocks() -> Iterator[np.ndarray]:
        for block in held.gathered_blocks():
            report(replace(status, seconds=status.seconds + time.monotonic() - started))  # a sign of life
            yield block

    if rank == 0:
        return write_weights(folder, held.words, held.dim, blocks())
    list(blocks())
    return UNSAVED
