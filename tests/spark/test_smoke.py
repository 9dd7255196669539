"""One pass over every part of Spark that sgspark touches, on the oldest Spark. The other tests cover the newest."""

import os
import sys

import pyarrow.parquet as pq
import pytest

import sgspark
from tests.corpora import purity

SCRIPT = """
import os, sys, sgspark
from pyspark.sql import SparkSession

spark = (
    SparkSession.builder.master("local-cluster[2,2,1024]")
    .config("spark.executor.extraJavaOptions", "-XX:TieredStopAtLevel=1")
    .config("spark.executor.instances", "2").config("spark.ui.enabled", "false").getOrCreate()
)
assert spark.version.startswith(os.environ["EXPECTED_SPARK"])
sgspark.prepare(sys.argv[1], "shards")
assert spark.read.parquet("shards/triples").count() > 0
sgspark.train(spark.read.text(sys.argv[1]), "model", max_vocab=190, device="cpu")

stage = sgspark.ml.Word2VecModel(model := sgspark.load("model"), inputCol="value", outputCol="mean")
row = stage.transform(spark.read.text(sys.argv[1])).first()
assert abs(row.mean.toArray() - model.embed(row.value)).max() < 1e-5
sgspark.neighbors("model", "table", 3)
"""


@pytest.mark.skipif("EXPECTED_SPARK" not in os.environ, reason=".ci/run installs Spark 3.5 for it")
def test_files_and_a_frame_on_separate_executors(run, topics_file):
    assert "2 workers of 2 threads" in run([sys.executable, "-c", SCRIPT, topics_file])
    model = sgspark.load("model")
    assert len(model) == 190
    assert purity(model.words, model.vectors) > 0.98
    assert pq.read_table("table").num_rows == 3 * 190
