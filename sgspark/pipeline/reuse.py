"""When shards that exist can be used: a prepared folder given as input, or what an interrupted run left."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from sgspark.config import PREPARE_SECTIONS, Config
from sgspark.config.settings import SETTINGS
from sgspark.data.prepared import MANIFEST, Prepared
from sgspark.data.shards import MOST_TRIPLE_BYTES
from sgspark.errors import InputError, without_secrets
from sgspark.io.folders import UNFINISHED
from sgspark.io.location import Location
from sgspark.io.manifest import parse_manifest, read_manifest
from sgspark.io.publishing import current
from sgspark.option_names import option
from sgspark.pipeline.counting import Counted, count
from sgspark.pipeline.run import Run
from sgspark.pipeline.sharding import SCRATCH, Shards, choose_layout
from sgspark.pipeline.sources import Source


def reuse_or_count(run: Run, source: Source | Shards, settings: Mapping[str, Any]) -> Shards | Counted:
    """The user's prepared folder, or the scratch shards that an interrupted run made of `source`, or its counts."""
    corpus = source if isinstance(source, Shards) else (scratch_shards(run, source) or count(run, source))
    if isinstance(corpus, Shards):
        run.progress.say(f"Using the shards in {corpus.folder}")
        return corpus
    return choose_layout(run, corpus, settings, run.work, MOST_TRIPLE_BYTES)


def scratch_shards(run: Run, source: Source) -> Shards | None:
    if not (manifest := finished_manifest(run.work / SCRATCH, source.fingerprint)):
        return None
    config = replace(source.config, sampling=manifest.settings.sampling)  # with what was chosen for the corpus
    return Shards(folder=run.work / SCRATCH, manifest=manifest, config=config, is_scratch=True)


def finished_manifest(folder: Location, fingerprint: str) -> Prepared | None:
    """The manifest of the shards in `folder`, if they are whole and were made from the same input and settings.

    A failure of the storage is raised, since the caller removes shards that it cannot use.
    """
    folder = current(folder)
    if not (file := folder / MANIFEST).info().is_file:
        return None
    with contextlib.suppress(InputError):
        manifest = parse_manifest(file.read(), file, Prepared)
        if manifest.fingerprint == fingerprint:
            manifest.check_files(folder, manifest.settings.sampling.epochs)
            return manifest
    return None


def find_prepared_folder(inputs: Any) -> Location | None:
    paths = [Location.of(path) for path in inputs] if isinstance(inputs, Sequence) else []
    for place in filter(Location.is_folder, paths):
        if ((folder := current(place)) / MANIFEST).exists():
            if len(paths) > 1:
                raise InputError(f"{place} is a prepared folder, which must be the only input")
            return folder
        if (place / UNFINISHED).exists():
            raise InputError(f"{place} was left unfinished: run the command that was making it again")
    return None


def open_prepared_folder(folder: Location, settings: Mapping[str, Any]) -> Shards:
    manifest = read_manifest(folder / MANIFEST, Prepared)
    config = _with_user_settings(manifest.settings, settings)
    manifest.check_files(folder, config.sampling.epochs)
    return Shards(folder=folder, manifest=manifest, config=config, is_scratch=False)


def _with_user_settings(prepared: Config, settings: Mapping[str, Any]) -> Config:
    """Refuses any setting that the shards depend on, unless it is unchanged or asks for fewer epochs."""
    unset = [name for name, value in settings.items() if value is None and name.startswith("sampling.")]
    config = prepared.updated({name: value for name, value in settings.items() if name not in unset})
    if config.tokenizer.function != prepared.tokenizer.function:
        raise InputError(f"the prepared folder is tokenized already: leave out {option('tokenizer')}, or prepare again")
    for setting in SETTINGS:
        fixed, wanted = setting.of(prepared), setting.of(config)
        is_fewer_epochs = setting.key == "epochs" and wanted < fixed
        if setting.section in PREPARE_SECTIONS and wanted != fixed and not is_fewer_epochs:
            raise InputError(
                f"{setting.label} is {fixed!s:.80} in the prepared folder, not {without_secrets(wanted):.80}: "
                "leave it out, or prepare again"
            )
    return config
