"""`sgspark.ml` and sessions, on a Connect server that forbids barrier stages. test_engines.py has the engine."""

import os
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow.parquet as pq
import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.sql import SparkSession

import sgspark
from benchmarks.connect import connect_server
from sgspark.config import RunConfig
from sgspark.engines.connect import session as connecting
from sgspark.engines.connect.engine import ConnectEngine
from sgspark.io.location import Location
from sgspark.ml import Word2Vec, Word2VecModel
from sgspark.progress import Progress
from tests.corpora import purity, save_model
from tests.processes import free_port

pytestmark = pytest.mark.filterwarnings("ignore:.*pandas:FutureWarning")
COLUMNS = {"inputCol": "words", "outputCol": "features"}
DYNAMIC_ALLOCATION = {
    "spark.dynamicAllocation.enabled": "true",
    "spark.dynamicAllocation.testing": "true",  # or a local master would ignore it
}


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    with connect_server("local[2]", tmp_path_factory.mktemp("server"), DYNAMIC_ALLOCATION) as address:
        yield address


@pytest.fixture
def small():
    return sgspark.load(save_model("small", {"a": (2, 0), "b": (0, 4), "c": (6, 1)}))


@pytest.fixture(scope="class")
def spark(address):
    with mock.patch.dict(os.environ):  # PySpark notes there that the process uses Connect
        session = SparkSession.builder.remote(address).create()
        yield session
        session.stop()


class TestWithNoSession:
    def test_a_command_connects_and_leaves_no_session(self, address, small):
        sgspark.neighbors("small", "table", 1, master=address)
        assert pq.read_table("table")["neighbor"].to_pylist() == ["c", "c", "a"]
        assert SparkSession.getActiveSession() is None

    def test_a_server_that_is_not_there_is_named_without_its_token(self, small, monkeypatch):
        monkeypatch.setattr(connecting, "FIRST_CONTACT_RETRIES", 0)
        monkeypatch.setenv("SPARK_REMOTE", f"sc://127.0.0.1:{free_port()}/;token=hunter2")
        with pytest.raises(sgspark.SgsparkError, match=r"no Spark Connect server .* sc://127.0.0.1:\d+/;\*\*\*"):
            sgspark.neighbors("small", "table", 1)
        with pytest.raises(sgspark.InputError, match=r"/path;\*\*\* is not a Connect address"):
            sgspark.neighbors("small", "table", 1, master="sc://127.0.0.1/path;token=hunter2")
        assert os.listdir() == ["small"]


class TestInTheCallersSession:
    def test_a_pipeline_is_fitted_on_one_worker_saved_and_loaded(self, spark, topics_file, tmp_path):
        documents = spark.read.text(str(topics_file)).selectExpr("split(value, ' ') as words")
        before = spark.conf.getAll
        with pytest.warns(UserWarning, match="Training on one worker, not 2.*dynamic resource allocation"):
            fitted = Pipeline(stages=[Word2Vec(vectorSize=16, workers=2, **COLUMNS)]).fit(documents)
        model = fitted.stages[0].embeddings
        assert purity(model.words, model.vectors) > 0.98
        fitted.save(str(tmp_path / "pipeline"))
        rows = PipelineModel.load(str(tmp_path / "pipeline")).transform(documents.limit(20)).collect()
        np.testing.assert_allclose([row.features for row in rows], [model.embed(row.words) for row in rows], atol=1e-6)
        assert spark.conf.getAll == before

    def test_the_log_says_once_that_one_worker_trains_with_all_the_cores(self, spark, capsys):
        engine = ConnectEngine(spark, Progress(), Location.of("work"), timeout=60)
        placements = [engine.place_workers(RunConfig(workers=2)) for _ in range(2)]
        assert {(placement.workers, placement.threads) for placement in placements} == {(1, 2)}
        assert capsys.readouterr().err.count("Training on one worker, not 2") == 1

    def test_vectors_and_synonyms_are_frames(self, spark, small):
        model = Word2VecModel(small)
        assert {row.word: list(row.vector) for row in model.getVectors().collect()} == {
            word: small[word].tolist() for word in small
        }
        assert model.findSynonyms("a", 2).collect() == small.most_similar("a", topn=2)

    def test_an_estimator_is_replaced_on_request(self, spark, tmp_path):
        Word2Vec(vectorSize=3).save(path := str(tmp_path / "saved"))
        Word2Vec(vectorSize=4).write().overwrite().save(path)
        assert Word2Vec.load(path).getVectorSize() == 4

    def test_a_pipeline_is_not_split_between_the_clients_disk_and_the_servers(self, spark, small):
        with pytest.raises(sgspark.InputError, match="storage that they share"):
            PipelineModel([Word2VecModel(small)]).save("relative")  # each has its own working folder
        assert not Path("relative").exists()

    def test_a_work_folder_that_only_the_client_sees_is_refused_before_any_reading(self, spark, monkeypatch):
        unreadable = spark.sql("select cast(raise_error('it was read') as string) as words")
        monkeypatch.setattr(Location, "write", lambda file, data: None)  # no executor sees what this process writes
        with pytest.raises(sgspark.InputError, match=r"an executor cannot read and write .* put workDir"):
            Word2Vec(**COLUMNS).fit(unreadable)
