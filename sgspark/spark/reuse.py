"""When shards that exist can be used: a prepared folder given as input, or what an interrupted run left."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

from sgspark.config import PREPARE_SECTIONS, SETTINGS, Config
from sgspark.data.prepared import MANIFEST, Prepared
from sgspark.errors import InputError
from sgspark.folders import UNFINISHED
from sgspark.manifest import fingerprint, parse_manifest
from sgspark.publishing import current
from sgspark.spark.sources import Source
from sgspark.storage import Location
from sgspark.values import without_secrets


def shards_fingerprint(source: Source, config: Config) -> str:
    return fingerprint(source.identity, [getattr(config, section) for section in PREPARE_SECTIONS])


def finished_shards(folder: Location, identity: str) -> Prepared | None:
    """What an earlier run left in `folder`, if it is whole and was made from the same input and settings.

    A failure of the storage is raised, since the caller removes shards that it cannot use.
    """
    folder = current(folder)
    if not (manifest := folder / MANIFEST).info().is_file:
        return None
    with contextlib.suppress(InputError):
        prepared = parse_manifest(manifest.read(), manifest, Prepared)
        if prepared.fingerprint == identity:
            prepared.check_files(folder, prepared.settings.sampling.epochs)
            return prepared
    return None


def prepared_input(inputs: Sequence[Location]) -> Location | None:
    for place in filter(Location.is_folder, inputs):
        if ((folder := current(place)) / MANIFEST).exists():
            if len(inputs) > 1:
                raise InputError(f"{place} is a prepared folder, which must be the only input")
            return folder
        if (place / UNFINISHED).exists():
            raise InputError(f"{place} was left unfinished: run the command that was making it again")
    return None


def settings_for(prepared: Prepared, settings: Mapping[str, Any]) -> Config:
    """The prepared folder's settings, under any of the user's that leave its shards valid."""
    unset = [name for name, value in settings.items() if value is None and name.startswith("sampling.")]
    config = prepared.settings.updated({name: value for name, value in settings.items() if name not in unset})
    if config.tokenizer.function != prepared.settings.tokenizer.function:
        raise InputError("the prepared folder is tokenized already: leave out --tokenizer, or prepare again")
    for setting in SETTINGS:
        fixed, wanted = setting.of(prepared.settings), setting.of(config)
        if setting.section in PREPARE_SECTIONS and wanted != fixed and not (setting.key == "epochs" and wanted < fixed):
            raise InputError(
                f"{setting.label} is {fixed!s:.80} in the prepared folder, not {without_secrets(wanted):.80}: "
                "leave it out, or prepare again"
            )
    return config
