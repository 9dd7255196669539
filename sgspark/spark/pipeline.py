"""The two runs, `prepare` and `train`, from their first checks to their finished folders."""

import contextlib
import functools
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, TypeAlias

from sgspark.config import PREPARE_SECTIONS, SETTINGS, Config
from sgspark.data import prepared as prepared_files
from sgspark.data.prepared import Prepared
from sgspark.errors import InputError
from sgspark.folders import UNFINISHED, Output, check_room, work_folder, working_in
from sgspark.manifest import fingerprint, read_manifest, write_manifest
from sgspark.model import card as model_files
from sgspark.model.card import ModelCard
from sgspark.model.files import load
from sgspark.progress import Progress
from sgspark.records import VOCABULARY, read_checked
from sgspark.spark.jobs import Jobs
from sgspark.spark.launch import launch
from sgspark.spark.layout import plan_layout
from sgspark.spark.preflight import check_executors
from sgspark.spark.preparing import prepare_corpus
from sgspark.spark.session import spark_context
from sgspark.spark.sources import FrameColumn, Source, TextFiles
from sgspark.storage import Location, PathLike
from sgspark.training.job import Job
from sgspark.training.memory import check_fits

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

Inputs: TypeAlias = "Sequence[PathLike] | DataFrame"


def prepare(inputs: Inputs, folder: Location, settings: Mapping[str, Any], overwrite: bool, progress: Progress) -> None:
    config = Config().updated(settings)
    if _prepared_input(inputs):
        raise InputError(f"{inputs[0]} is prepared already: give it to `sgspark train`")
    source, output = _source(inputs, config, folder), Output(folder, prepared_files.CONTENTS, overwrite)
    identity = _shards_fingerprint(source, config)
    earlier = None if overwrite else _finished_shards(output, identity)
    if earlier and earlier.settings == config.portable():
        return progress.say(f"{folder} was already prepared from this input with these settings")
    output.check_free()
    work = work_folder(folder, config.run.work_dir)
    with working_in(work, folder), _spark(config, progress) as jobs:
        check_executors(jobs, folder.nearest_existing() if folder.is_local else folder)
        prepare_corpus(jobs, source, output, config, identity, progress)
    progress.say(f"Prepared {folder}")


def train(inputs: Inputs, folder: Location, settings: Mapping[str, Any], overwrite: bool, progress: Progress) -> None:
    config, output = Config().updated(settings), Output(folder, model_files.CONTENTS, overwrite)
    work = work_folder(folder, config.run.work_dir)
    prepared: Prepared | None
    if shards := _prepared_input(inputs):
        prepared = read_manifest(shards / prepared_files.MANIFEST, Prepared)
        config, shards_identity = _settings_for(prepared, settings), prepared.fingerprint
        prepared.check_files(shards, config.sampling.epochs)
    else:
        source, shards = _source(inputs, config, folder), work / "prepared"
        scratch, shards_identity = Output(shards, prepared_files.CONTENTS, True), _shards_fingerprint(source, config)
        prepared = _finished_shards(scratch, shards_identity)
    identity = fingerprint(shards_identity, config.portable())
    if not overwrite and output.is_finished and load(folder).card.fingerprint == identity:
        return progress.say(f"{folder} was already trained on this input with these settings")
    output.check_free()

    with working_in(work, folder):
        with _spark(config, progress) as jobs:
            layout = plan_layout(jobs.context, config.run)
            check_words = functools.partial(_check_model, config, layout, check_executors(jobs, work), work, folder)
            if prepared:
                progress.say(f"Using the shards in {shards}")
                check_words(prepared.words)
            else:
                prepared = prepare_corpus(jobs, source, scratch, config, shards_identity, progress, check_words)
            staged = work / "model"
            staged.remove()
            staged.make_folder()
            training, weights = launch(jobs, Job(config, shards, prepared, layout.threads), layout, staged, progress)
        (staged / VOCABULARY).write(read_checked(shards / VOCABULARY, prepared.vocabulary))
        card = ModelCard(
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            fingerprint=identity,
            words=prepared.words,
            dim=config.training.dim,
            tokenizer=config.tokenizer if prepared.corpus.tokenized else None,
            settings=config.portable(),
            corpus=prepared.corpus,
            training=training,
            stage_seconds=progress.seconds,
            vocabulary=prepared.vocabulary,
            weights=weights,
        )
        write_manifest(staged / model_files.CARD, card)
        output.publish(staged)
    progress.say(f"Saved {card.words:,} vectors of dimension {card.dim} in {folder}")


@contextlib.contextmanager
def _spark(config: Config, progress: Progress) -> Iterator[Jobs]:
    with contextlib.ExitStack() as stack:
        with progress.stage("Starting Spark"):
            context = stack.enter_context(spark_context(config.run))
        if config.run.master not in (None, context.master):
            progress.say("Spark's master was set already, by spark-submit or the running session: --master is ignored")
        yield Jobs(context)


def _check_model(config: Config, layout: Any, memory: int, work: Location, folder: Location, words: int) -> None:
    dim = config.training.dim
    check_fits(words, dim, layout.workers, layout.per_executor, memory, "this machine" if layout.local else "a node")
    for place in (work, folder):
        check_room(place, 8 * words * dim, "use a larger disk, or lower --dim or --max-vocab")


def _source(inputs: Inputs, config: Config, output: Location) -> Source:
    return TextFiles(inputs, config, [output]) if isinstance(inputs, Sequence) else FrameColumn(inputs, config)


def _shards_fingerprint(source: Source, config: Config) -> str:
    return fingerprint(source.identity, [getattr(config, section) for section in PREPARE_SECTIONS])


def _finished_shards(output: Output, identity: str) -> Prepared | None:
    """What an earlier run left in `output`, if it is whole and was made from the same input and settings."""
    with contextlib.suppress(InputError):
        prepared = read_manifest(output.manifest, Prepared)
        if prepared.fingerprint == identity:
            prepared.check_files(output.folder, prepared.settings.sampling.epochs)
            return prepared
    return None


def _prepared_input(inputs: Inputs) -> Location | None:
    for place in map(Location.of, inputs if isinstance(inputs, Sequence) else ()):
        if (place / prepared_files.MANIFEST).exists():
            if len(inputs) > 1:  # type: ignore[arg-type]
                raise InputError(f"{place} is a prepared folder, which must be the only input")
            return place
        if (place / UNFINISHED).exists():
            raise InputError(f"{place} was left unfinished: run the command that was making it again")
    return None


def _settings_for(prepared: Prepared, settings: Mapping[str, Any]) -> Config:
    """The prepared folder's settings, under any of the user's that leave its shards valid."""
    config = prepared.settings.updated(settings)
    for setting in SETTINGS:
        fixed, wanted = setting.of(prepared.settings), setting.of(config)
        if setting.section in PREPARE_SECTIONS and wanted != fixed and not (setting.key == "epochs" and wanted < fixed):
            raise InputError(
                f"{setting.label} is {fixed} in the prepared folder, not {wanted}: leave it out, or prepare again"
            )
    return config
