"""YARN and Kubernetes cannot run here, so their rules are checked against settings, or on a local master."""

import sys
from types import SimpleNamespace

import pytest
from pyspark import SparkConf, SparkContext

from sgspark.config import RunConfig
from sgspark.engines.spark import placement
from sgspark.engines.spark.engine import SparkEngine
from sgspark.engines.spark.placement import memory_outside_heap, place_workers
from sgspark.errors import InputError
from sgspark.io.location import Location
from sgspark.progress import Progress


def context(master, **executor):
    conf = {key if key.startswith("spark.") else f"spark.executor.{key}": value for key, value in executor.items()}
    return SimpleNamespace(master=master, getConf=lambda: conf)


@pytest.mark.parametrize(
    ("master", "executor", "mebibytes"),
    [
        ("yarn", {}, 384),
        ("yarn", {"memory": "20G"}, 2048),
        ("yarn", {"memoryOverhead": "3000", "pyspark.memory": "1gb"}, 4024),
        ("yarn", {"memory": "10g", "spark.submit.deployMode": "cluster"}, 1024),
        ("k8s://cluster", {"memory": "10g"}, 1024),
        ("k8s://cluster", {"memory": "10g", "spark.kubernetes.submitInDriver": "true"}, 4096),
        ("k8s://cluster", {"memory": "10g", "spark.kubernetes.memoryOverheadFactor": "0.2"}, 2048),
        ("spark://master", {}, float("inf")),
    ],
)
def test_memory_outside_the_heap(master, executor, mebibytes):
    assert memory_outside_heap(context(master, **executor)) == mebibytes * 2**20


def test_a_task_may_ask_for_part_of_a_core(monkeypatch):
    monkeypatch.setattr(placement, "executor_cores", lambda context: [2])
    local = context("local[2]", **{"spark.task.cpus": "0.5"})
    assert place_workers(local, RunConfig(workers=4)).workers == 4
    with pytest.raises(InputError, match="5 workers need 3 cores"):
        place_workers(local, RunConfig(workers=5))


@pytest.fixture(scope="module")
def local_context():
    conf = SparkConf().setAll([("spark.driver.host", "127.0.0.1"), ("spark.ui.enabled", "false")])
    with SparkContext("local[2]", "placement", conf=conf) as context:
        context.pythonExec = sys.executable
        yield context


@pytest.fixture
def engine(local_context, monkeypatch, tmp_path):
    """A local master refuses profiles as EMR Serverless does, so it poses as a cluster of one executor."""
    monkeypatch.setattr(placement, "is_local", lambda master: False)
    monkeypatch.setattr(placement, "_await_executors", lambda *_: [2])
    engine = SparkEngine(local_context, Progress(), Location.of(tmp_path))
    engine.is_local = False
    return engine


def test_workers_run_where_profiles_are_refused(engine, capsys):
    placed = engine.place_workers(RunConfig())
    assert (placed.workers, placed.threads, placed.resources) == (1, 2, None)
    assert "refuses task resource profiles" in capsys.readouterr().err
    assert engine.run_workers(placed, lambda task: task.workers) == [1]
    assert engine.gather(engine.map_tasks(engine.distribute([0], 1), lambda task, _: [task.gpus], on_gpus=True)) == [[]]


def test_gpus_without_a_profile_need_a_setting(engine, monkeypatch, capsys):
    monkeypatch.setattr(placement, "gpus_per_executor", lambda context, device: 2 * (device != "cpu"))
    with pytest.raises(InputError, match=r"spark\.task\.resource\.gpu\.amount=1"):
        engine.place_workers(RunConfig(device="cuda"))
    placed = engine.place_workers(RunConfig())
    assert (placed.workers, placed.has_gpus) == (1, False)
    assert "spark.task.resource.gpu.amount=1" in capsys.readouterr().err
    monkeypatch.setattr(placement, "gpus_per_task", lambda context: 1)
    assert engine.place_workers(RunConfig(workers=1)).has_gpus
