"""The refusals of a plan, on sizes that no test could run."""

import re

import numpy as np
import pytest

from sgspark.config import Config
from sgspark.data.count_classes import CountClasses
from sgspark.engines.protocol import Placement
from sgspark.errors import InputError
from sgspark.io.location import Location
from sgspark.pipeline.planning import MIB, Plan
from sgspark.training.workload import Workload

ONE_WORKER = Placement(workers=1, threads=1, workers_per_executor=1, has_gpus=False)


def plan(settings, words, shard_bytes=0, placement=ONE_WORKER):
    work = Workload(
        config=Config().updated({"epochs": 5, "sample": 0} | settings),
        classes=CountClasses(counts=np.array([10**9 // words]), sizes=np.array([words])),
        triples=10**9,
        workers=placement.workers,
        threads=placement.threads,
        on_gpu=False,
    )
    return Plan(work=work, placement=placement, shard_bytes=shard_bytes)


def on_cluster(workers, mebibytes=10**9):
    limit = mebibytes * MIB
    cluster = Placement(workers=workers, threads=4, workers_per_executor=1, has_gpus=False, memory_limit=limit)
    return plan({"dim": 300}, words=10**7, placement=cluster)


def test_a_model_too_large_is_refused_with_the_bytes_and_the_setting():
    with pytest.raises(InputError, match=r"need [\d,]+ bytes.*spark.executor.memoryOverhead=(\d+)m") as refusal:
        on_cluster(8, 384).check_memory(host_bytes=10**12)
    on_cluster(8, int(re.search(r"=(\d+)m", str(refusal.value))[1])).check_memory(host_bytes=10**12)


def test_more_workers_need_less_memory_each_and_the_plan_says_who_holds_what():
    one, eight, many = map(on_cluster, (1, 8, 64))
    assert one.worker_bytes > one.model_bytes > 3 * eight.worker_bytes > 3 * many.worker_bytes
    assert "with one owner each" in eight.describe()


@pytest.mark.parametrize(
    ("shards", "remedy"), [("triples", "give --shards tokens"), ("tokens", "free: put --work-dir")]
)
def test_a_disk_too_small_for_triples_points_to_tokens(tmp_path, shards, remedy):
    folder = Location.of(tmp_path)
    with pytest.raises(InputError, match=remedy):
        plan({"shards": shards}, words=100, shard_bytes=10**18).check_disk(folder, folder, reclaimable=0)


def test_the_exact_softmax_is_refused_on_a_large_vocabulary():
    plan({"objective": "softmax"}, words=20_000).check_objective()
    with pytest.raises(InputError, match=r"at most 20,000 words, not 20,001.*negative sampling"):
        plan({"objective": "softmax"}, words=20_001).check_objective()
