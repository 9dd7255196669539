"""The driver's side of training: one Spark stage runs the workers, and is launched again if one of them dies."""

import contextlib
import dataclasses
import functools
import time
from typing import Any

from sgspark.errors import InputError, SgsparkError
from sgspark.manifest import read_manifest
from sgspark.progress import Progress, Update, speed_text, status_text
from sgspark.records import Status
from sgspark.spark.jobs import Jobs
from sgspark.spark.layout import Layout, plan_layout
from sgspark.spark.task import STATUS, Result, run_worker
from sgspark.storage import Location
from sgspark.training.job import Job

PATIENCE = 1.5  # of the workers' own time-out, so that they report a silent peer first


def launch(jobs: Jobs, job: Job, layout: Layout, staged: Location, progress: Progress) -> Result:
    """Train, and leave the weights in `staged`."""
    run = job.config.run
    with progress.stage("Training") as update:
        for retries_left in reversed(range(1 + run.retries)):
            try:
                result = _attempt(jobs, job, layout, staged, progress, update)
                break
            except SgsparkError as error:
                if not (retries_left and error.passing):
                    raise
                progress.say(f"Training stopped: {error}. Going on from the last checkpoint")
            try:
                layout = plan_layout(jobs.context, run)
            except InputError:  # too few executors are left for the workers that the user asked for
                layout = plan_layout(jobs.context, dataclasses.replace(run, workers=None))
            job = dataclasses.replace(job, threads=layout.threads)
    training = result.training
    if result.resumed_from_round:
        progress.say(f"Resumed from round {result.resumed_from_round} of {training.rounds}")
    if not layout.local:
        progress.say(f"Workers ran on {', '.join(result.places)}")
    progress.say(
        f"Trained in {training.seconds:.1f} s: {speed_text(job.tokens, training.seconds)}, "
        f"loss {training.loss_curve[-1][1]:.3f}, {training.merge_seconds / training.seconds:.0%} of the time in merges"
    )
    return result


def _attempt(jobs: Jobs, job: Job, layout: Layout, staged: Location, progress: Progress, update: Update) -> Result:
    staged.remove()
    staged.make_folder()
    ranks: Any = jobs.context.parallelize(range(layout.workers), layout.workers)
    task = jobs.reporting(functools.partial(run_worker, job, layout.workers, layout.local, staged))
    stage = (ranks.barrier() if layout.workers > 1 else ranks).mapPartitions(task)
    if layout.profile:
        stage = stage.withResources(layout.profile)
    announce = functools.cache(lambda setup: progress.say(f"Training with {setup}"))
    latest: Status | None = None
    changed = time.monotonic()

    def watch() -> None:
        nonlocal latest, changed
        with contextlib.suppress(InputError):  # not written yet
            if (status := read_manifest(staged / STATUS, Status)) != latest:
                latest, changed = status, time.monotonic()
                announce(status.describe())
                if status.done:
                    update(status.done, status_text(status, job.tokens))
        if (silence := time.monotonic() - changed) > PATIENCE * job.config.run.timeout:
            what = "made no progress for" if latest else "did not all start, perhaps for lack of free cores, in"
            raise SgsparkError(f"the workers {what} {silence:.0f} s (run.timeout sets the limit)")

    (result,) = jobs.collect(stage, update, watch)
    announce(result.training.describe())
    return result
