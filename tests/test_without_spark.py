"""A small corpus with one worker takes the same steps on threads, and needs no JVM."""

import threading

import pytest
import torch

import sgspark
from sgspark.engines.local import ThreadContext
from sgspark.pipeline import worker_task as task
from tests.corpora import purity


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

    monkeypatch.setattr(task, "write_weights", fail)
    with pytest.raises(sgspark.SgsparkError, match="no room"):
        sgspark.train(topics_file, tmp_path / "model", epochs=1, quiet=True)


def test_a_dataset_is_lazy_and_a_persisted_one_is_computed_once():
    seen = []
    numbers = ThreadContext(2).parallelize(range(7), 3).map(lambda n: seen.append(n) or n).persist(None)
    assert not seen
    shuffled = numbers.flatMap(lambda n: [(n % 2, n)]).partitionBy(3, int)
    parts = shuffled.mapPartitionsWithIndex(lambda part, items: [(part, [n for _, n in items])])
    assert parts.collect() == [(0, [0, 2, 4, 6]), (1, [1, 3, 5]), (2, [])]
    assert numbers.collect() == sorted(seen) == list(range(7))
