"""Sending a model to a session's executors, once."""

import functools
import pickle
import tempfile
import uuid
from dataclasses import dataclass, replace
from pathlib import Path

from pyspark import SparkFiles
from pyspark.sql import SparkSession

from sgspark.engines.protocol import Shared
from sgspark.ml.dataframes import is_connect
from sgspark.model.embeddings import Embeddings

MODELS_PER_WORKER = 2  # that a Python worker keeps between tasks


def ship(model: Embeddings, session: SparkSession) -> Shared[Embeddings]:
    """Only what executors need. Connect has no broadcasts, so there it is uploaded, and needs no shared storage."""
    subwords = replace(model.parts, trained=()) if model.parts and model.has_subwords else None
    query_only = Embeddings(model.vocabulary, model.vectors, None, model.card, model.phrases, parts=subwords)
    if not is_connect(session):
        return session.sparkContext.broadcast(query_only)
    with tempfile.TemporaryDirectory(prefix="sgspark-") as scratch:
        file = Path(scratch, f"sgspark-{uuid.uuid4().hex}")
        with file.open("wb") as stream:
            pickle.dump(query_only, stream, protocol=5)
        session.addArtifact(str(file), file=True)
    return _Uploaded(file.name)


@dataclass(frozen=True)
class _Uploaded:
    """A file that Spark copies to each executor, and deletes with the session."""

    name: str

    @property
    def value(self) -> Embeddings:
        return _read_upload(self.name)


@functools.lru_cache(MODELS_PER_WORKER)
def _read_upload(name: str) -> Embeddings:
    with Path(SparkFiles.get(name)).open("rb") as stream:
        return pickle.load(stream)
