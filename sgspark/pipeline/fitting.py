"""The fit stage, on the driver: launch the workers, watch them, and launch them again if one dies."""

import contextlib
import functools
import sys
import time
from dataclasses import dataclass, replace

from sgspark.config import Config
from sgspark.data.corpus import COMPANIONS, VOCABULARY
from sgspark.engines.protocol import Placement
from sgspark.errors import DamagedShardError, InputError, SgsparkError
from sgspark.io.checksums import FileDigest, read_checked
from sgspark.io.location import Location
from sgspark.io.manifest import fingerprint, read_manifest, write_manifest
from sgspark.model.card import CARD, ModelCard, new_card
from sgspark.model.training_summary import Status
from sgspark.option_names import option
from sgspark.pipeline.run import Run
from sgspark.pipeline.sharding import SCRATCH, Shards
from sgspark.pipeline.status_file import STATUS
from sgspark.pipeline.worker_task import WorkerResult, train_on_worker, train_without_torch
from sgspark.progress import speed_text, status_text
from sgspark.text.phrases import read_phrases, write_phrases
from sgspark.training.job import Job
from sgspark.training.short_run import is_short

CHECKPOINTS = "checkpoints"  # in the work folder
PATIENCE = 1.5  # times the workers' own time-out, so that they report a silent peer first


@dataclass(frozen=True)
class Fitted:
    folder: Location  # in the work folder. It holds the weights.
    card: ModelCard
    shards: Shards


def model_fingerprint(shards_fingerprint: str, config: Config, attributes_checksum: str | None = None) -> str:
    return fingerprint(shards_fingerprint, config.portable(), attributes_checksum)


def remove_stale_checkpoints(run: Run, fingerprint: str) -> None:
    """Call it after every check, so that a mistyped setting costs no work, and before the shards need their room."""
    if not (run.work / CHECKPOINTS / fingerprint).exists():
        (run.work / CHECKPOINTS).remove()


def fit(
    run: Run,
    shards: Shards,
    placement: Placement,
    fingerprint: str,
    start: tuple[Location, FileDigest] | None = None,
) -> Fitted:
    """Train from the last checkpoint with this `fingerprint`, or else from the weights in `start`, or from scratch."""
    config, manifest, folder = shards.config, shards.manifest, run.work / "model"
    if config.prediction.blend and not manifest.companions:
        raise InputError(
            f"{option('blend')} needs plain counts, which these shards lack: "
            f"make them with {option('vocabulary.companions', 64)}"
        )
    if not shards.folder.is_within(run.work):  # the user's own shards make any scratch ones stale
        (run.work / SCRATCH).remove()
    job = Job(
        config=replace(config, run=replace(config.run, tokenizer=None)),  # workers have no use for the user's code
        folder=shards.folder,
        prepared=manifest,
        threads=placement.threads,
        checkpoints=run.work / CHECKPOINTS / fingerprint,
        start=start,
    )
    try:
        with run.progress.stage("Training"):
            results = _launch_with_retries(run, job, placement, folder)
    except SgsparkError as error:
        folder.remove()
        raise _with_remedy(error, run, shards) from None
    _report(run, job, results)
    card = new_card(
        words=manifest.words,
        dim=config.training.dim,
        fingerprint=fingerprint,
        settings=config,
        corpus=manifest.corpus,
        training=results[0].training,
        resumed_from_round=results[0].resumed_from_round,
        stage_seconds=run.progress.seconds,
        vocabulary=manifest.vocabulary,
        weights=results[0].weights,
    )
    return Fitted(folder, card, shards)


def write_card(fitted: Fitted) -> None:
    """Make the folder of weights a model: add the vocabulary, any phrases and companions, and last the card."""
    folder, prepared, manifest = fitted.folder, fitted.shards.folder, fitted.shards.manifest
    (folder / VOCABULARY).write(read_checked(prepared / VOCABULARY, manifest.vocabulary))
    phrases = write_phrases(folder, read_phrases(prepared, manifest.phrases))
    if manifest.companions:
        (folder / COMPANIONS).write(read_checked(prepared / COMPANIONS, manifest.companions))
    write_manifest(folder / CARD, replace(fitted.card, phrases=phrases, companions=manifest.companions))


def _launch_with_retries(run: Run, job: Job, placement: Placement, folder: Location) -> list[WorkerResult]:
    config = job.config.run
    for _ in range(config.retries):
        try:
            return _launch(run, job, placement, folder)
        except SgsparkError as error:
            if not error.retryable:
                raise
            run.progress.say(f"Training stopped: {error}. Going on from the last checkpoint")
        try:
            placement = run.engine.place_workers(config)
        except InputError:  # too few executors are left for the workers that the user asked for
            placement = run.engine.place_workers(replace(config, workers=None))
        job = replace(job, threads=placement.threads)
    return _launch(run, job, placement, folder)


def _launch(run: Run, job: Job, placement: Placement, folder: Location) -> list[WorkerResult]:
    folder.remove()
    folder.make_folder()
    announce = functools.cache(lambda setup: run.progress.say(f"Training with {setup}"))
    latest: Status | None = None
    changed_at = time.monotonic()

    def watch() -> None:
        nonlocal latest, changed_at
        with contextlib.suppress(InputError):  # it is not written yet
            if (status := read_manifest(folder / STATUS, Status)) != latest:
                latest, changed_at = status, time.monotonic()
                announce(status.describe())
                if status.done:
                    run.progress.update(status.done, status_text(status, job.tokens))
        if (silence := time.monotonic() - changed_at) > PATIENCE * job.config.run.timeout:
            what = "made no progress for" if latest else "did not all start, perhaps for lack of free cores, in"
            raise SgsparkError(f"the workers {what} {silence:.0f} s ({option('run.timeout')} sets the limit)")

    train = train_without_torch if _needs_no_torch(run, job, placement) else train_on_worker
    results = run.engine.run_workers(placement, functools.partial(train, job, folder), watch)
    announce(results[0].training.describe())
    return results


def _needs_no_torch(run: Run, job: Job, placement: Placement) -> bool:
    """Whether a new model is one thread's short run on this machine, and PyTorch has not been loaded anyway."""
    is_one_thread = run.engine.is_local and placement.workers == placement.threads == 1 and not placement.has_gpus
    is_new = not job.start and not (job.checkpoints and job.checkpoints.exists())
    triples = sum(shard.triples for shard in job.prepared.epoch(0))
    return is_one_thread and is_new and is_short(job.config, triples) and "torch" not in sys.modules


def _with_remedy(error: SgsparkError, run: Run, shards: Shards) -> SgsparkError:
    if not isinstance(error, DamagedShardError):
        if shards.is_scratch:
            run.progress.say(f"The shards stay in {run.work}, for the next run")
        return error
    if not shards.is_scratch:
        return InputError(f"{error}: prepare the corpus again, with {option('overwrite', True)}")
    shards.folder.remove()
    return SgsparkError(f"{error}: run again, to write the shards anew and go on")


def _report(run: Run, job: Job, results: list[WorkerResult]) -> None:
    training = results[0].training
    if resumed_from := results[0].resumed_from_round:
        run.progress.say(f"Resumed from round {resumed_from} of {training.rounds}")
    if not run.engine.is_local:
        run.progress.say(f"Workers ran on {', '.join(result.place for result in results)}")
    run.progress.say(
        f"Trained in {training.seconds:.1f} s: {speed_text(job.tokens, training.seconds)}, "
        f"loss {training.loss_curve[-1][1]:.3f}, {training.merge_seconds / training.seconds:.0%} of the time in merges"
    )
