"""YARN and Kubernetes cannot run here, so their memory rules are checked against settings alone."""

from types import SimpleNamespace

import pytest

from sgspark.engines.spark.placement import memory_outside_heap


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
    assert memory_outside_heap(context(master, **executor)) == mebibytes * 2**20
