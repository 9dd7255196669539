"""YARN and Kubernetes cannot run here, so their memory rules are checked against settings alone."""

from types import SimpleNamespace

import pytest

from sgspark.config import Config
from sgspark.engines.spark.placement import Layout
from sgspark.errors import InputError
from sgspark.io.location import Location
from sgspark.pipeline.planning import Plan, outside_heap


def context(master, **executor):
    return SimpleNamespace(master=master, getConf=lambda: {f"spark.executor.{k}": v for k, v in executor.items()})


@pytest.mark.parametrize(
    ("master", "executor", "mebibytes"),
    [
        ("yarn", {}, 384),
        ("yarn", {"memory": "20G"}, 2048),
        ("yarn", {"memoryOverhead": "3000", "pyspark.memory": "1gb"}, 4024),
        ("k8s://cluster", {"memory": "10g"}, 4096),
        ("spark://master", {}, float("inf")),
    ],
)
def test_memory_outside_the_heap(master, executor, mebibytes):
    assert outside_heap(context(master, **executor)) == mebibytes * 2**20


def test_a_model_too_large_is_refused_with_the_bytes_and_the_setting():
    plan = Plan(Config().updated({"dim": 300}), Layout(8, 16, 1, local=False), 10**7, 10**9, 0)
    with pytest.raises(InputError, match=r"need 49,214,003,200 bytes.*spark.executor.memoryOverhead=56321m"):
        plan.check_memory(context("yarn"), 10**12)
    plan.check_memory(context("yarn", memoryOverhead="56321m"), 10**12)


def test_a_disk_too_small_for_triples_points_to_tokens(tmp_path):
    folder = Location.of(tmp_path)
    for layout, remedy in (("triples", "give --shards tokens"), ("tokens", "free: put --work-dir")):
        plan = Plan(Config().updated({"shards": layout}), Layout(1, 1, 1, local=True), 100, 10**15, 10**18)
        with pytest.raises(InputError, match=remedy):
            plan.check_disk(folder, folder, 0)


def test_the_exact_softmax_is_refused_on_a_large_vocabulary():
    config, layout = Config().updated({"objective": "softmax"}), Layout(1, 1, 1, local=True)
    Plan(config, layout, 20_000, 10**6, 0).check_objective()
    with pytest.raises(InputError, match=r"at most 20,000 words, not 20,001.*negative sampling"):
        Plan(config, layout, 20_001, 10**6, 0).check_objective()
