"""Opening and saving a model's folder."""

import dataclasses

from sgspark.data.phrases import read_phrases, write_phrases
from sgspark.errors import InputError
from sgspark.manifest import read_manifest, write_manifest
from sgspark.model.card import CARD, ModelCard
from sgspark.model.embeddings import Embeddings
from sgspark.model.weights import NAMES, WEIGHTS, parse_weights, write_weights
from sgspark.records import VOCABULARY, read_checked, read_table, write_vocabulary
from sgspark.storage import Location, PathLike


def load(path: PathLike | Location) -> Embeddings:
    """Open the model in the folder `path`, checking every file against its checksum."""
    folder = Location.of(path)
    if not folder.exists():
        raise InputError(f"the model {folder} does not exist: check the path")
    if not folder.is_folder() or not (folder / CARD).exists():
        raise InputError(
            f"{folder} is not a model, since it has no {CARD}: "
            "name a folder made by `sgspark train`, or make one from another tool's vectors with `sgspark import`"
        )
    card = read_manifest(folder / CARD, ModelCard)
    vocabulary = read_table(folder / VOCABULARY, card.vocabulary)
    inputs, *outputs = parse_weights(read_checked(folder / WEIGHTS, card.weights))
    return Embeddings(vocabulary, inputs, outputs[0] if outputs else None, card, read_phrases(folder, card.phrases))


def save(model: Embeddings, folder: Location) -> None:
    """Write `model` into the new `folder`, its card last."""
    matrices = [matrix for matrix in (model.vectors, model.output_vectors) if matrix is not None]
    folder.make_folder()
    vocabulary = write_vocabulary(folder, model.vocabulary)
    weights = write_weights(folder, len(model), model.dim, matrices, NAMES[: len(matrices)])
    phrases = write_phrases(folder, model.phrases)
    write_manifest(
        folder / CARD, dataclasses.replace(model.card, vocabulary=vocabulary, weights=weights, phrases=phrases)
    )
