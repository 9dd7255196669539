"""The estimator: `sgspark.train` on a column, into a scratch folder."""

import warnings
from typing import Any

from pyspark import SparkContext
from pyspark.ml import Estimator
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable, DefaultParamsWriter, MLWriter
from pyspark.sql import Column, DataFrame, SparkSession, functions

import sgspark
from sgspark.config import Config, RunConfig
from sgspark.engines.spark.placement import allocates_dynamically, place_workers
from sgspark.engines.spark.session import is_local
from sgspark.errors import InputError
from sgspark.io.folders import scratch_folder
from sgspark.ml.dataframes import callers_session, is_connect, token_column
from sgspark.ml.model import Word2VecModel
from sgspark.ml.params import Word2VecParams, naming_params


class Word2Vec(Estimator[Word2VecModel], Word2VecParams, DefaultParamsReadable["Word2Vec"], DefaultParamsWritable):
    """Takes MLlib's params as keywords, and sgspark's settings in camel case. `explainParams()` lists them."""

    def __init__(self, **params: Any) -> None:
        super().__init__()
        self.setParams(**params)

    def _fit(self, dataset: DataFrame) -> Word2VecModel:
        column, is_text = token_column(dataset, self.given("inputCol"))
        if length := self.given("maxSentenceLength"):
            if is_text:
                raise InputError("maxSentenceLength cuts arrays of tokens, and inputCol holds text: leave it out")
            column = _cut_into_pieces(column, length)
        settings = self.settings()
        work_dir = settings.pop("run.work_dir", None)
        run, limit = Config().updated(settings).run, self.given("numPartitions")
        corpus = dataset.select(column.alias("corpus"))
        with naming_params(), callers_session(dataset) as session:
            if is_connect(session):
                workers = _connect_worker_count(session, run, limit)
            else:
                workers = _worker_count(session.sparkContext, run, limit)
                work_dir = work_dir or _default_work_dir(session.sparkContext)
            with scratch_folder(work_dir) as folder:  # the model outlives it: its files stay mapped into memory
                embeddings = sgspark.train(corpus, str(folder / "model"), config=settings, workers=workers, quiet=True)
        return self._copyValues(Word2VecModel(embeddings)._resetUid(self.uid))

    def write(self) -> MLWriter:
        return _Writer(self)


class _Writer(DefaultParamsWriter):
    def _handleOverwrite(self, path: str) -> None:
        """PySpark's own needs a JVM."""
        if not is_connect(self.sparkSession):
            return super()._handleOverwrite(path)
        from pyspark.ml.connect.readwrite import RemoteMLWriter

        return RemoteMLWriter.handleOverwrite(path, True)


def _cut_into_pieces(tokens: Column, length: int) -> Column:
    """A row for each piece of up to `length` tokens."""
    starts = functions.sequence(
        functions.lit(1), functions.greatest(functions.size(tokens), functions.lit(1)), functions.lit(length)
    )
    return functions.explode(functions.transform(starts, lambda start: functions.slice(tokens, start, length)))


def _worker_count(context: SparkContext, run: RunConfig, limit: int | None) -> int | None:
    """None leaves it to `train`. Workers must start together, so under dynamic allocation there is only one."""
    if run.workers or is_local(context.master):
        return run.workers
    if limit == 1 or allocates_dynamically(context):
        return 1
    if limit is None:
        return None
    return min(limit, place_workers(context, run).workers)


def _connect_worker_count(session: SparkSession, run: RunConfig, limit: int | None) -> int | None:
    """`fit` has no log, so it warns if the server allows fewer than it could hold."""
    from sgspark.engines.connect.session import check_client

    check_client()
    from sgspark.engines.connect.cluster import Cluster

    if limit == 1 and not run.workers:
        return 1
    workers = Cluster(session, warnings.warn, run.timeout).place_workers(run).workers
    return workers if run.workers else min(limit or workers, workers)


def _default_work_dir(context: SparkContext) -> str | None:
    work_dir = None if is_local(context.master) else context.getCheckpointDir()
    if not work_dir and context.getConf().get("spark.submit.deployMode") == "cluster":
        raise InputError("in cluster deploy mode, executors cannot see the driver's temporary folder: set workDir")
    return work_dir
