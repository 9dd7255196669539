"""The fitted model, and how it is saved: Spark's `metadata/`, and an ordinary sgspark model in `model/`."""

import functools
import math
import os
import tempfile
from typing import Any

import numpy as np
from pyspark import Broadcast, SparkContext
from pyspark.ml import Model
from pyspark.ml.functions import array_to_vector
from pyspark.ml.util import DefaultParamsReader, DefaultParamsWriter, MLReadable, MLReader, MLWritable, MLWriter
from pyspark.sql import DataFrame

from sgspark.errors import InputError
from sgspark.ml.means import means_of, row_by_row, vector_rows
from sgspark.ml.params import Word2VecParams
from sgspark.ml.session import HadoopPath, borrowed, token_column
from sgspark.model.embeddings import Embeddings, Ranking, Word
from sgspark.model.files import load, save
from sgspark.model.formats.parquet import MLLIB_CLASS
from sgspark.model.importing import read_vectors
from sgspark.storage import Location

CLASS = "sgspark.ml.Word2VecModel"
PARTITION_VALUES = 1 << 24


class Word2VecModel(Model, Word2VecParams, MLReadable["Word2VecModel"], MLWritable):
    """`Word2Vec.fit` makes one. So does `Word2VecModel(sgspark.load(path), inputCol=...)`, of any model."""

    def __init__(self, embeddings: Embeddings, **params: Any) -> None:
        super().__init__()
        self.embeddings = embeddings
        self._broadcasts: dict[SparkContext, Broadcast[Embeddings]] = {}  # its copies share this
        self._setDefault(vectorSize=embeddings.dim)
        self.setParams(**params)

    def getVectors(self) -> DataFrame:
        """The columns `word` and `vector`."""
        with borrowed() as session:
            parts = math.ceil(self.embeddings.vectors.size / PARTITION_VALUES)
            rows = functools.partial(vector_rows, self._shared(session.sparkContext))
            table = session.range(0, len(self.embeddings), 1, parts).mapInArrow(
                rows, "word string, vector array<float>"
            )
        return table.select("word", array_to_vector(table["vector"]).alias("vector"))

    def findSynonymsArray(self, word: Word | Any, num: int) -> Ranking:
        """The `num` words nearest to a word, itself left out, or to a vector, with their cosines."""
        query = word if isinstance(word, Word) else np.asarray(word.toArray() if hasattr(word, "toArray") else word)
        return self.embeddings.similar_by_word(query, num)

    def findSynonyms(self, word: Word | Any, num: int) -> DataFrame:
        """`findSynonymsArray`, as the columns `word` and `similarity`."""
        with borrowed() as session:
            return session.createDataFrame(self.findSynonymsArray(word, num), "word string, similarity double")

    def _transform(self, dataset: DataFrame) -> DataFrame:
        (column, is_text), name = token_column(dataset, self.given("inputCol")), self.getOutputCol()
        if name.lower() in map(str.lower, dataset.columns):
            raise InputError(f"the column {name} already exists: choose another outputCol")
        if is_text and (not (tokenizer := self.embeddings.card.tokenizer) or tokenizer.function):
            raise InputError("inputCol holds text, and this model stores no tokenizer: give it arrays of tokens")
        with borrowed() as session:
            means = means_of(column, is_text, self._shared(session.sparkContext))
        return row_by_row(dataset).select(
            "*", means.alias(name, metadata={"ml_attr": {"num_attrs": self.embeddings.dim}})
        )

    def _shared(self, context: SparkContext) -> "Broadcast[Embeddings]":
        """Only what executors need, sent once."""
        if context not in self._broadcasts:
            model = self.embeddings
            light = Embeddings(model.vocabulary, model.vectors, None, model.card, model.phrases)
            self._broadcasts[context] = context.broadcast(light)
        return self._broadcasts[context]

    def write(self) -> MLWriter:
        return _Writer(self)

    @classmethod
    def read(cls) -> "MLReader[Word2VecModel]":
        return _Reader()


class _Writer(MLWriter):
    def __init__(self, model: Word2VecModel) -> None:
        super().__init__()
        self._model = model

    def save(self, path: str) -> None:
        """The files are made before Spark clears the path, so a failure to make them costs no earlier model."""
        path = os.fspath(path)
        with borrowed() as session, tempfile.TemporaryDirectory(prefix="sgspark-") as local:
            if HadoopPath(session, path).exists() and not self.shouldOverwrite:
                raise InputError(f"{path} already exists: choose another path, or use write().overwrite().save(path)")
            save(self._model.embeddings, Location.of(local))
            if self.shouldOverwrite:
                self._handleOverwrite(path)
            HadoopPath(session, f"{path}/model").upload(local)
            DefaultParamsWriter.saveMetadata(self._model, path, session.sparkContext)


class _Reader(MLReader[Word2VecModel]):
    def load(self, path: str) -> Word2VecModel:
        """A model that this class saved, or that MLlib's did."""
        path = os.fspath(path)
        with borrowed() as session, tempfile.TemporaryDirectory(prefix="sgspark-") as scratch:
            if not HadoopPath(session, f"{path}/metadata").exists():
                raise InputError(
                    f"{path} is not a saved Word2VecModel: check the path, or for a folder made by `sgspark train` "
                    "use Word2VecModel(sgspark.load(path))"
                )
            metadata = DefaultParamsReader.loadMetadata(path, session.sparkContext)
            if metadata["class"] not in (CLASS, MLLIB_CLASS):
                raise InputError(f"{path} holds a {metadata['class']}: load it with that class")
            HadoopPath(session, path).download(str(local := Location.of(scratch) / "saved"))
            try:
                embeddings = load(local / "model") if metadata["class"] == CLASS else read_vectors(local, "mllib")
            except InputError as error:
                raise InputError(str(error).replace(str(local), path)) from None
        model = Word2VecModel(embeddings)._resetUid(metadata["uid"])
        DefaultParamsReader.getAndSetParams(model, metadata)
        return model
