"""`sgspark.ml`, MLlib's files and the table of neighbours, in one session of the caller's."""

import json
import operator
import os
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow.parquet as pq
import pytest
from pyspark.ml import Pipeline, PipelineModel, feature
from pyspark.ml.classification import NaiveBayes
from pyspark.ml.evaluation import MulticlassClassificationEvaluator
from pyspark.ml.linalg import Vectors
from pyspark.ml.tuning import CrossValidator, CrossValidatorModel, ParamGridBuilder
from pyspark.sql import SparkSession, functions

import sgspark
from sgspark.config import Config
from sgspark.config.schema import ITEM_DEFAULTS
from sgspark.ml import Word2Vec, Word2VecModel, estimator, means
from sgspark.pipeline import neighbors
from tests.corpora import purity, save_model, topic_lines

pytestmark = pytest.mark.filterwarnings("ignore:.*pandas:FutureWarning")
COLUMNS = {"inputCol": "words", "outputCol": "features"}


@pytest.fixture(scope="module")
def spark():
    settings = {"spark.driver.host": "127.0.0.1", "spark.ui.enabled": "false", "spark.sql.shuffle.partitions": "1"}
    session = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
    yield session
    session.stop()


@pytest.fixture(scope="module")
def documents(spark, tmp_path_factory):
    file = tmp_path_factory.mktemp("documents") / "documents.json"
    rows = ({"text": line, "words": line.split(), "label": float(line[1])} for line in topic_lines(topics=3, lines=900))
    file.write_text("\n".join(map(json.dumps, rows)))
    return spark.read.schema("text string, words array<string>, label double").json(str(file))


@pytest.fixture
def small(spark, tmp_path):
    return sgspark.load(save_model(tmp_path / "small", {"a": (2, 0), "b": (0, 4), "9007199254740993": (6, 6)}))


def here(name):
    """Spark would look for a relative path in the folder where its JVM started."""
    return str(Path(name).resolve())


def features(frame):
    return [row.features.toArray().tolist() for row in frame.collect()]


def test_every_param_of_mllibs_is_here_with_its_accessors(spark):
    values = dict(
        vectorSize=7,
        minCount=0,
        numPartitions=64,
        stepSize=0.5,
        maxIter=2,
        seed=-3,
        windowSize=2,
        maxSentenceLength=9,
        **COLUMNS,
    )
    assert {param.name for param in feature.Word2Vec().params} == set(values)
    ours = Word2Vec(maxVocab=10).setAveragingRule("mean")
    for name, value in values.items():
        title = name[0].upper() + name[1:]
        assert getattr(getattr(ours, f"set{title}")(value), f"get{title}")() == value
    expected = {"training.dim": 7, "vocabulary.min_count": 1, "vocabulary.max_size": 10, "averaging.rule": "mean"}
    assert expected.items() <= ours.settings().items()
    with pytest.raises(sgspark.InputError, match="did you mean windowSize"):
        Word2Vec(windowsize=3)
    with pytest.raises(sgspark.InputError, match="vectorSize must be"):
        Word2Vec(vectorSize=0)


def test_baskets_keep_their_own_defaults_unless_a_param_is_set():
    names = "vocabulary.min_count", "sampling.window", "sampling.negatives"

    def chosen(**params):
        return operator.attrgetter(*names)(Config.of(Word2Vec(**params).settings()))

    assert chosen() == (5, 5, 5)
    assert chosen(baskets=True) == tuple(ITEM_DEFAULTS[name] for name in names)
    assert chosen(baskets=True, minCount=5, windowSize=5, negatives=5) == (5, 5, 5)


def test_it_is_tuned_saved_and_loaded_in_a_pipeline_and_leaves_the_session_alone(spark, documents, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", tempfile.mkdtemp(dir=Path.cwd()))
    context = spark.sparkContext
    before = (context.getConf().getAll(), spark.sql("set").collect(), context.pythonExec)
    word2vec = Word2Vec(vectorSize=16, sample=0, minCount=0, seed=-1, numPartitions=8, **COLUMNS)
    tuner = CrossValidator(
        estimator=Pipeline(stages=[word2vec, NaiveBayes(modelType="gaussian")]),
        estimatorParamMaps=ParamGridBuilder().addGrid(word2vec.maxVocab, [50]).build(),
        evaluator=MulticlassClassificationEvaluator(metricName="accuracy"),
        numFolds=2,
    )
    tuned = tuner.fit(documents)
    assert tuned.avgMetrics == [1]
    best = tuned.bestModel.stages[0]
    assert (best.getMaxVocab(), best.uid, len(best.embeddings)) == (50, word2vec.uid, 50)
    assert purity(best.embeddings.words, best.embeddings.vectors) > 0.98

    tuned.save(here("tuned"))
    loaded = CrossValidatorModel.load(here("tuned"))
    assert isinstance(loaded.bestModel, PipelineModel)
    assert loaded.getEstimator().getStages()[0].extractParamMap() == word2vec.extractParamMap()
    expected = [best.embeddings.embed(row.words) for row in documents.collect()]
    assert np.allclose(features(loaded.transform(documents)), expected, atol=1e-6)
    assert (context.getConf().getAll(), spark.sql("set").collect(), context.pythonExec) == before
    assert not [name for name in os.listdir(tempfile.tempdir) if "sgspark" in name]


@pytest.mark.parametrize("has_arrow_udf", [True, False], ids=["arrow", "as-on-spark-3.5"])
def test_transform_averages_known_tokens_only(spark, small, monkeypatch, has_arrow_udf):
    if not has_arrow_udf:
        monkeypatch.delattr(functions, "arrow_udf", raising=False)
    frame = spark.sql("""
        select /*+ coalesce(1) */ * from values
        (array('a', 'unknown'), 'A, what?', array(9007199254740993, null)),
        (array('a', null, 'b', 'b'), 'b a b', array(1L)),
        (array(), '', array()), (null, null, null) as t(words, `the.text`, ids)""")
    model, zeros = Word2VecModel(small, **COLUMNS), [[0, 0], [0, 0]]
    assert np.allclose(features(model.transform(frame)), [[2, 0], [2 / 3, 8 / 3], *zeros])
    assert np.allclose(features(model.transform(frame, {model.inputCol: "the.text"})), [[2, 0], [2 / 3, 8 / 3], *zeros])
    result = model.setInputCol("ids").transform(frame)
    assert features(result) == [[6, 6], [0, 0], *zeros]
    assert (result.columns, result.schema["features"].metadata) == (
        [*frame.columns, "features"],
        {"ml_attr": {"num_attrs": 2}},
    )


def test_transform_keeps_each_row_with_its_mean_across_groups_of_batches(spark, small, monkeypatch):
    monkeypatch.setattr(means, "GROUP_BYTES", 400_000)  # two of Spark's batches
    rows = spark.range(0, 45_000, 1, 1).selectExpr("id", "array(if(id % 7 = 0, 'a', 'b')) as words")
    result = Word2VecModel(small, **COLUMNS).transform(rows)
    assert features(result) == [[0, 4] if row % 7 else [2, 0] for row in range(45_000)]


def test_transform_keeps_the_order_and_the_vectors_of_a_parquet_table(spark, small):
    model = Word2VecModel(small, inputCol="words", outputCol="first")
    rows = spark.range(0, 50, 1, 1).selectExpr("id", "array(if(id % 2 = 0, 'a', 'b')) as words")
    model.transform(rows).write.parquet(here("table"))
    again = model.setOutputCol("features").transform(spark.read.parquet(here("table"))).collect()
    assert [(row.id, row.features) for row in again] == [(i, row.first) for i, row in enumerate(again)]
    assert again[49].features == Vectors.dense(0, 4)


def test_mllib_opens_an_export_and_gives_the_same_answers(spark, small):
    small.export("exported", "mllib")
    ours, theirs = Word2VecModel(small, **COLUMNS), feature.Word2VecModel.load(here("exported"))
    assert sorted(ours.getVectors().collect()) == sorted(theirs.getVectors().collect())
    assert ours.getVectors().dtypes == theirs.getVectors().dtypes
    for query in ("a", Vectors.dense(1, 3), Vectors.sparse(2, {1: 2})):
        found, expected = ours.findSynonyms(query, 2), theirs.findSynonyms(query, 2)
        assert found.dtypes == expected.dtypes
        assert (
            found.collect()
            == ours.findSynonymsArray(query, 2)
            == [(w, pytest.approx(c, abs=1e-6)) for w, c in expected.collect()]
        )


def test_a_model_that_mllib_trained_is_imported_and_loaded(spark, documents):
    theirs = feature.Word2Vec(vectorSize=4, **COLUMNS).fit(documents)
    theirs.save(here("theirs"))
    expected = {row.word: row.vector.toArray().tolist() for row in theirs.getVectors().collect()}
    imported, loaded = sgspark.import_vectors("theirs", "imported"), Word2VecModel.load(here("theirs"))
    assert dict(zip(imported.words, imported.vectors.tolist(), strict=True)) == expected
    assert np.allclose(features(loaded.transform(documents)), features(theirs.transform(documents)), atol=1e-6)
    (part := next(Path("theirs/data").glob("*.parquet"))).write_bytes(part.read_bytes()[:-9])
    with pytest.raises(sgspark.InputError, match=part.name):
        sgspark.import_vectors("theirs", "damaged")


def test_a_saved_model_is_replaced_only_on_request_even_by_itself(spark, small):
    Word2VecModel(small, **COLUMNS).save(here("my model #1"))
    model = Word2VecModel.load(here("my model #1"))
    with pytest.raises(sgspark.InputError, match="already exists"):
        model.save(here("my model #1"))
    model.write().overwrite().save(here("my model #1"))
    assert sgspark.load("my model #1/model").card == small.card
    assert (
        json.loads(next(Path("my model #1/metadata").glob("part*")).read_text())["class"] == "sgspark.ml.Word2VecModel"
    )
    Path("my model #1/model/vocab.parquet").write_bytes(b"damaged")
    with pytest.raises(sgspark.InputError, match=r"my model #1/model/vocab\.parquet"):
        Word2VecModel.load(here("my model #1"))


def test_errors_name_params(spark, documents, small):
    with pytest.raises(sgspark.InputError, match="minCount"):
        Word2Vec(minCount=10**6, workDir="scratch", **COLUMNS).fit(documents)
    assert not list(Path().glob("scratch/*"))
    with pytest.raises(sgspark.InputError, match=r"inputCol is 'label'.*words \(array<string>\)"):
        Word2Vec(inputCol="label").fit(documents)
    with pytest.raises(sgspark.InputError, match="another outputCol"):
        Word2VecModel(small, inputCol="words", outputCol="Label").transform(documents)


def test_max_sentence_length_cuts_rows(spark):
    frame = spark.sql("select * from values (array(1, 2, 3, 4, 5)), (array()), (null), (array(6, 7)) as t(ids)")
    pieces = [row[0] for row in frame.select(estimator._cut_into_pieces(frame.ids, 2)).collect()]
    assert list(filter(None, pieces)) == [[1, 2], [3, 4], [5], [6, 7]]


def test_the_table_of_neighbours_is_exact_filtered_and_replaced_only_on_request(spark, monkeypatch):
    vectors = {f"w{i}": vector for i, vector in enumerate(np.random.default_rng(0).normal(size=(100, 8)))}
    model, stock = sgspark.load(save_model("model", vectors)), ["w3", "w50", "w70", "w99", "gone"]

    def expected(k, **among):
        rankings = zip(model.words, model.most_similar_batch(model.words, k, **among), strict=True)
        return [(w, i, n, pytest.approx(c, abs=1e-6)) for w, found in rankings for i, (n, c) in enumerate(found, 1)]

    monkeypatch.setattr(neighbors, "PART_ROWS", 100)
    with mock.patch.object(neighbors.Output, "filling", side_effect=InterruptedError), pytest.raises(InterruptedError):
        sgspark.neighbors("model", "table", 5)
    lost, kept, *_ = sorted(Path().glob("_table*/*/part-*"))
    lost.unlink()
    written = kept.stat().st_mtime_ns
    sgspark.neighbors("model", "table", 5)
    assert Path("table", kept.name).stat().st_mtime_ns == written
    assert [tuple(row.values()) for row in pq.read_table("table").to_pylist()] == expected(5)
    with pytest.raises(sgspark.InputError, match="--overwrite"):
        sgspark.neighbors("model", "table", 3)
    monkeypatch.setattr(neighbors, "PART_ROWS", 1000)
    sgspark.neighbors("model", "table", 3, candidates=stock, min_count=2, device="cpu", overwrite=True)
    table = spark.read.parquet(here("table"))
    assert table.dtypes == [("word", "string"), ("rank", "int"), ("neighbor", "string"), ("similarity", "float")]
    assert sorted(table.collect(), key=lambda row: (int(row.word[1:]), row.rank)) == expected(3, candidates=stock[:3])
    assert sorted(os.listdir()) == ["model", "table"]


def test_with_subwords_an_unknown_word_counts_in_transform_and_after_saving(spark, tmp_path):
    frame = spark.createDataFrame([(line,) for line in topic_lines(topics=4, lines=1000)], "text string")
    fitted = Word2Vec(inputCol="text", outputCol="vector", vectorSize=8, subwords="3-6").fit(frame)
    fitted.save(str(tmp_path / "saved"))
    model = Word2VecModel.load(str(tmp_path / "saved"))
    unknown, blank = model.transform(spark.createDataFrame([("t1w1x",), ("zzz",)], "text string")).collect()
    np.testing.assert_allclose(unknown.vector, fitted.embeddings["t1w1x"], atol=1e-6)
    assert not any(blank.vector)
