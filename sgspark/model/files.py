"""Opening and saving a model's folder."""

import dataclasses
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from sgspark.data.corpus import COMPANIONS, VOCABULARY, write_vocabulary
from sgspark.errors import InputError
from sgspark.io.checksums import FileDigest, read_checked, read_table, write_checked, write_table
from sgspark.io.folders import is_store
from sgspark.io.location import Location, PathLike
from sgspark.io.manifest import read_manifest, write_manifest
from sgspark.io.mapped_files import map_file, row_blocks
from sgspark.io.publishing import current
from sgspark.model.card import CARD, ModelCard, PartsRecord
from sgspark.model.catalog import folder_of, read_catalog
from sgspark.model.companions import Companions
from sgspark.model.embeddings import Embeddings
from sgspark.model.parts import Parts
from sgspark.model.weights_file import NAMES, WEIGHTS, parse_weights, write_weights
from sgspark.text.phrases import read_phrases, write_phrases

PART_KEYS, PART_VECTORS, TRAINED = "parts.parquet", "parts.safetensors", "trained.safetensors"


def load(path: PathLike | Location) -> Embeddings:
    """Open a model's folder, a store's current version or `STORE@ID`, checking every file against its checksum."""
    folder, card = _published(path)
    while True:
        try:
            return _read(folder)
        except (InputError, OSError):
            latest = _published(path)
            if latest == (folder, card):
                raise
            folder, card = latest  # the model was replaced or pruned while it was being read


def reopen(path: Location, card: ModelCard) -> Embeddings:
    """For a task, whose driver has loaded and checked the model with this `card`. It hashes no matrix again."""
    published = _published(path)
    model = _read(published[0], lambda file, digest: map_file(file))
    if model.card != card or _published(path) != published:
        raise InputError(f"{path} was replaced during the run: run again")
    return model


def _published(path: PathLike | Location) -> tuple[Location, bytes | None]:
    """The folder that holds the model's files now, and its card, which tells one model there from the next."""
    folder = current(locate(path))
    try:
        return folder, (folder / CARD).read().to_pybytes()
    except OSError:
        return folder, None


def locate(path: PathLike | Location) -> Location:
    """The folder of the model that `path` names. Both a store's path and an id may hold an @."""
    text = "" if isinstance(path, Location) else os.fspath(path)
    for store, id in _splits_at_version(text):
        if is_store(store):
            catalog = read_catalog(store)
            if catalog.find(id) or not Location.of(text).exists():
                return folder_of(store, catalog.kept(id, store))
    folder = Location.of(path)
    if is_store(folder):
        return folder_of(folder, read_catalog(folder).kept(None, folder))
    return folder


def _splits_at_version(text: str) -> Iterator[tuple[Location, str]]:
    """Each way to read `text` as `STORE@ID`. An @ in a URL's host, or after a password, starts no id."""
    has_password = re.match(r"\w+://[^/]*:(?!\d+/)", text)
    if has_password:
        return
    host = re.match(r"\w+://[^/]*", text)
    path_start = host.end() if host else 0
    for at in re.finditer("@", text):
        if at.start() > path_start:
            yield Location.of(text[: at.start()]), text[at.end() :]


def _read(folder: Location, read: Callable[[Location, FileDigest], pa.Buffer] = read_checked) -> Embeddings:
    if not folder.exists():
        raise InputError(f"the model {folder} does not exist: check the path")
    if not folder.is_folder() or not (folder / CARD).exists():
        raise InputError(
            f"{folder} is not a model, since it has no {CARD}: "
            "name a folder made by `sgspark train`, or make one from another tool's vectors with `sgspark import`"
        )
    card = read_manifest(folder / CARD, ModelCard)
    vocabulary = read_table(folder / VOCABULARY, card.vocabulary)
    inputs, *outputs = parse_weights(read(folder / WEIGHTS, card.weights))
    phrases = read_phrases(folder, card.phrases)
    companions = Companions(read(folder / COMPANIONS, card.companions)) if card.companions else None
    parts = _read_parts(folder, card.parts, read) if card.parts else None
    return Embeddings(vocabulary, inputs, outputs[0] if outputs else None, card, phrases, companions, parts)


def _read_parts(folder: Location, record: PartsRecord, read: Callable[[Location, FileDigest], pa.Buffer]) -> Parts:
    keys = np.from_dlpack(read_table(folder / PART_KEYS, record.keys)["key"].combine_chunks())
    trained = parse_weights(read(folder / TRAINED, record.trained)) if record.trained else []
    return Parts(record, keys, parse_weights(read(folder / PART_VECTORS, record.vectors)), trained)


def save(model: Embeddings, folder: Location, blocks: Iterable[np.ndarray] | None = None) -> None:
    """Write `model` into the new `folder`, its card last. Any `blocks` of rows take the place of its matrices."""
    matrices = [matrix for matrix in (model.vectors, model.output_vectors) if matrix is not None]
    folder.make_folder()
    card = dataclasses.replace(
        model.card,
        vocabulary=write_vocabulary(folder, model.vocabulary),
        weights=write_weights(folder, len(model), model.dim, blocks or _blocks(matrices), NAMES[: len(matrices)]),
        phrases=write_phrases(folder, model.phrases),
        companions=write_checked(folder / COMPANIONS, model.companions.content) if model.companions else None,
        parts=_write_parts(folder, model.parts) if model.parts else None,
    )
    write_manifest(folder / CARD, card)


def _write_parts(folder: Location, parts: Parts) -> PartsRecord:
    def write(file: str, matrices: Sequence[np.ndarray]) -> FileDigest:
        rows, dim = matrices[0].shape
        return write_weights(folder, rows, dim, _blocks(matrices), NAMES[: len(matrices)], file)

    return dataclasses.replace(
        parts.record,
        keys=write_table(folder / PART_KEYS, pa.table({"key": parts.keys})),
        vectors=write(PART_VECTORS, parts.matrices),
        trained=write(TRAINED, parts.trained) if parts.trained else None,
    )


def _blocks(matrices: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
    return (matrix[rows] for matrix in matrices for rows in row_blocks(matrix))
