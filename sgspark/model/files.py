"""Opening a model's folder."""

import pyarrow.parquet as pq

from sgspark.errors import InputError
from sgspark.manifest import read_manifest
from sgspark.model.card import CARD, ModelCard
from sgspark.model.embeddings import Embeddings
from sgspark.model.weights import WEIGHTS, parse_weights
from sgspark.records import VOCABULARY, read_checked
from sgspark.storage import Location, PathLike


def load(path: PathLike | Location) -> Embeddings:
    """Open the model in the folder `path`, checking every file against its checksum."""
    folder = Location.of(path)
    if not folder.exists():
        raise InputError(f"the model {folder} does not exist: check the path")
    if not folder.is_folder() or not (folder / CARD).exists():
        raise InputError(f"{folder} is not a model, since it has no {CARD}: name a folder made by `sgspark train`")
    card = read_manifest(folder / CARD, ModelCard)
    vocabulary = pq.ParquetFile(read_checked(folder / VOCABULARY, card.vocabulary)).read()
    inputs, outputs = parse_weights(read_checked(folder / WEIGHTS, card.weights))
    return Embeddings(vocabulary, inputs, outputs, card)
