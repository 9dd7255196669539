"""The fitted model, and how it is saved: Spark's `metadata/`, and an ordinary sgspark model in `model/`."""

import functools
import json
import math
import os
import tempfile
from typing import Any

import numpy as np
from pyspark.ml import Model
from pyspark.ml.functions import array_to_vector
from pyspark.ml.util import DefaultParamsReader, DefaultParamsWriter, MLReadable, MLReader, MLWritable, MLWriter
from pyspark.sql import DataFrame, SparkSession

from sgspark.engines.protocol import Shared
from sgspark.errors import InputError
from sgspark.io.contents import MODEL, Contents
from sgspark.io.folders import UNFINISHED, work_folder, working_in
from sgspark.io.location import Location
from sgspark.io.publishing import Output, current
from sgspark.ml.dataframes import callers_session, is_connect, token_column
from sgspark.ml.hadoop import spark_location
from sgspark.ml.means import means_of, row_by_row, vector_rows
from sgspark.ml.params import Word2VecParams
from sgspark.ml.shipping import ship
from sgspark.model.embeddings import Embeddings, Ranking
from sgspark.model.files import load, save
from sgspark.model.formats.parquet import MLLIB_CLASS
from sgspark.model.importing import read_vectors
from sgspark.search.exact import check_k
from sgspark.text.keys import Word

SAVED_CLASS = "sgspark.ml.Word2VecModel"
FLOATS_PER_PARTITION = 1 << 24  # 64 MiB, in the DataFrame of `getVectors`
# What saving may replace. That includes a model that MLlib saved, and Hadoop's checksums of the old files.
SAVED = Contents(
    "a saved Word2VecModel",
    "metadata/part-00000",
    files=r"(metadata|data)/\.?(part-.*|_SUCCESS(\.crc)?)"
    rf"|model/\.?(model\.json|{MODEL.files})(\.crc)?",
    folders="metadata|data|model",
)


class Word2VecModel(Model, Word2VecParams, MLReadable["Word2VecModel"], MLWritable):
    """`Word2Vec.fit` makes one. So does `Word2VecModel(sgspark.load(path), inputCol=...)`, of any model."""

    def __init__(self, embeddings: Embeddings, **params: Any) -> None:
        super().__init__()
        self.embeddings = embeddings
        self._shipped: dict[object, Shared[Embeddings]] = {}  # shared with the copies that `copy()` makes
        self._setDefault(vectorSize=embeddings.dim)
        self.setParams(**params)

    def __repr__(self) -> str:
        return f"Word2VecModel: uid={self.uid}, numWords={len(self.embeddings)}, vectorSize={self.embeddings.dim}"

    def getVectors(self) -> DataFrame:
        """The columns `word` and `vector`."""
        with callers_session() as session:
            parts = math.ceil(self.embeddings.vectors.size / FLOATS_PER_PARTITION)
            rows = functools.partial(vector_rows, self._on_executors(session))
            row_numbers = session.range(len(self.embeddings), numPartitions=parts)
            table = row_numbers.mapInArrow(rows, "word string, vector array<float>")
        return table.select("word", array_to_vector(table["vector"]).alias("vector"))

    def findSynonymsArray(self, word: Word | Any, num: int) -> Ranking:
        """The `num` words nearest to a word, itself left out, or to a vector, with their cosines."""
        check_k(num)
        if isinstance(word, Word):
            return self.embeddings.similar_by_word(word, num)
        vector = word.toArray() if hasattr(word, "toArray") else word
        return self.embeddings.similar_by_word(np.asarray(vector), num)

    def findSynonyms(self, word: Word | Any, num: int) -> DataFrame:
        """`findSynonymsArray`, as the columns `word` and `similarity`."""
        with callers_session() as session:
            return session.createDataFrame(self.findSynonymsArray(word, num), "word string, similarity double")

    def _transform(self, dataset: DataFrame) -> DataFrame:
        column, is_text = token_column(dataset, self.given("inputCol"))
        name = self.getOutputCol()
        if name.lower() in map(str.lower, dataset.columns):
            raise InputError(f"the column {name} already exists: choose another outputCol")
        tokenizer = self.embeddings.card.tokenizer
        if is_text and (not tokenizer or tokenizer.function):
            raise InputError("inputCol holds text, and this model stores no tokenizer: give it arrays of tokens")
        with callers_session(dataset) as session:
            means = means_of(column, is_text, self._on_executors(session))
        return row_by_row(dataset).select(
            "*", means.alias(name, metadata={"ml_attr": {"num_attrs": self.embeddings.dim}})
        )

    def _on_executors(self, session: SparkSession) -> Shared[Embeddings]:
        owner = session if is_connect(session) else session.sparkContext  # which a stream's many sessions share
        if owner not in self._shipped:
            self._shipped[owner] = ship(self.embeddings, session)
        return self._shipped[owner]

    def write(self) -> MLWriter:
        return _Writer(self)

    @classmethod
    def read(cls) -> "MLReader[Word2VecModel]":
        return _Reader()


class _SavedOutput(Output):
    """As in Spark, `overwrite()` lets a model into any folder."""

    @property
    def is_finished(self) -> bool:
        if (self.folder / UNFINISHED).exists():
            return (self.folder / SAVED.manifest).exists()
        return self.folder.is_folder() and bool(self.visible_names())


class _Writer(MLWriter):
    def __init__(self, model: Word2VecModel) -> None:
        super().__init__()
        self._model = model

    def save(self, path: str) -> None:
        with callers_session() as session:
            output = _SavedOutput(_location(session, os.fspath(path)), SAVED, self.shouldOverwrite)
            if is_connect(session) and self._sparkSession:  # a pipeline hands its stages the session
                _check_beside_pipeline(output.folder)
            if output.is_finished and not self.shouldOverwrite:
                raise InputError(f"{path} already exists: choose another path, or use write().overwrite().save(path)")
            output.check_free()
            metadata = DefaultParamsWriter._get_metadata_to_save(self._model, session)  # type: ignore[arg-type]
            work = work_folder(output.folder, None)
            with working_in(work, output.folder), output.filling(work) as draft:
                save(self._model.embeddings, draft / "model")
                (draft / SAVED.manifest).parent.make_folder()
                (draft / SAVED.manifest).write(f"{metadata}\n".encode())


class _Reader(MLReader[Word2VecModel]):
    def load(self, path: str) -> Word2VecModel:
        """A model that this class saved, or that MLlib's did."""
        path = os.fspath(path)
        with callers_session() as session, tempfile.TemporaryDirectory(prefix="sgspark-") as scratch:
            folder = current(_location(session, path))
            metadata = _read_metadata(folder, path)
            if metadata["class"] == SAVED_CLASS:
                embeddings = load(folder / "model")
            elif metadata["class"] == MLLIB_CLASS:
                embeddings = _read_mllib(folder, Location.of(scratch))
            else:
                raise InputError(f"{path} holds a {metadata['class']}: load it with that class")
        model = Word2VecModel(embeddings)._resetUid(metadata["uid"])
        DefaultParamsReader.getAndSetParams(model, metadata)
        return model


def _location(session: SparkSession, path: str) -> Location:
    """A Connect client cannot use the server's file systems, so it opens the path itself."""
    return Location.of(path) if is_connect(session) else spark_location(session, path)


def _check_beside_pipeline(stage: Location) -> None:
    """The server has written the pipeline's own files by now. If the client cannot see them, it would be split."""
    pipeline = stage.parent.parent
    if stage.parent.name == "stages" and not (pipeline / "metadata").exists():
        raise InputError(
            f"the Connect server saves this pipeline, and the client does not see it in {pipeline}: "
            "give a full path on storage that they share"
        )


def _read_metadata(folder: Location, path: str) -> dict[str, Any]:
    entries = (folder / "metadata").entries() if (folder / "metadata").is_folder() else []
    parts = [folder.at(entry.path) for entry in entries if entry.base_name.startswith("part-")]
    if not parts:
        raise InputError(
            f"{path} is not a saved Word2VecModel: check the path, or for a folder made by `sgspark train` "
            "use Word2VecModel(sgspark.load(path))"
        )
    try:
        return json.loads(b"".join(part.read().to_pybytes() for part in parts))
    except ValueError:
        raise InputError(f"{parts[0]} is damaged: restore {path} from a copy") from None


def _read_mllib(folder: Location, scratch: Location) -> Embeddings:
    """By way of a local copy, since the importer opens paths by name, with pyarrow's credentials and not Spark's."""
    for name in filter(SAVED.has_file, folder.file_names()):
        (scratch / name).parent.make_folder()
        (folder / name).bring_to(scratch / name)
    try:
        return read_vectors(scratch, "mllib")
    except InputError as error:
        raise InputError(str(error).replace(str(scratch), str(folder))) from None
