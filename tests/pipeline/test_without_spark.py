"""A small corpus with one worker needs no JVM, and no run on files needs pyspark."""

import sys
import threading
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import torch

import sgspark
from sgspark.pipeline import worker_task
from tests.corpora import purity, write_topics
from tests.processes import ROOT


def test_a_small_run_needs_no_java_and_leaves_the_callers_process_alone(topics_file, tmp_path, monkeypatch):
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    torch.set_num_threads(2)
    threads = threading.active_count()
    model = sgspark.train(topics_file, tmp_path / "model", device="cpu", shards="tokens", quiet=True)
    assert purity(model.words, model.vectors) > 0.98
    assert "Starting Spark" not in model.card.stage_seconds
    assert (torch.get_num_threads(), threading.active_count()) == (2, threads)
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_running_out_of_memory_is_an_error_of_ours(topics_file, tmp_path, monkeypatch):
    def fail(*arguments):
        raise MemoryError("no room")

    monkeypatch.setattr(worker_task, "write_weights", fail)
    with pytest.raises(sgspark.SgsparkError, match="no room"):
        sgspark.train(topics_file, tmp_path / "model", quiet=True)


# Python imports this at its start, so it holds in the workers' processes too.
HIDE_PYSPARK = "import sys; sys.modules['pyspark'] = sys.modules['py4j'] = None"
EVERY_PIPELINE = """
import sys, sgspark

first, second = sys.argv[1:]
sgspark.train(first, "model", workers=2, device="cpu")
sgspark.retrain(first, "store", "2027-01-01", dim=16, epochs=2, sample=0)
sgspark.retrain(second, "store", "2027-01-02")
sgspark.neighbors("model", "table", 3)
try:
    sgspark.prepare(first, "shards", master="local[2]")
except sgspark.InputError as error:
    print(error)
"""


def test_several_workers_a_store_and_neighbours_need_no_pyspark(run, topics_file, tmp_path):
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text(HIDE_PYSPARK)
    night = write_topics(tmp_path / "night.txt", topics=11, lines=3000, seed=1)
    log = run([sys.executable, "-c", EVERY_PIPELINE, topics_file, night], PYTHONPATH=f"{tmp_path / 'site'}:{ROOT}")
    assert "this run asks for Spark: install pyspark" in log
    model, latest = sgspark.load("model"), sgspark.load("store")
    assert (model.card.training.workers, len(latest)) == (2, 220)
    assert min(purity(model.words, model.vectors), purity(latest.words, latest.vectors)) > 0.98
    assert pq.read_table("table").num_rows == 3 * 200
