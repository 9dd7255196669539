"""The refusals of a plan, on sizes that no test could run."""

import pytest

from sgspark.config import Config
from sgspark.engines.protocol import Placement
from sgspark.errors import InputError
from sgspark.io.location import Location
from sgspark.pipeline.planning import MIB, Plan

ONE_WORKER = Placement(workers=1, threads=1, workers_per_executor=1, has_gpus=False)


def plan(settings, words, shard_bytes=0, placement=ONE_WORKER):
    config = Config().updated(settings)
    return Plan(config=config, placement=placement, words=words, triples=10**9, shard_bytes=shard_bytes)


def test_a_model_too_large_is_refused_with_the_bytes_and_the_setting():
    def check(mebibytes):
        cluster = Placement(workers=8, threads=16, workers_per_executor=1, has_gpus=False, memory_limit=mebibytes * MIB)
        plan({"dim": 300}, words=10**7, placement=cluster).check_memory(host_bytes=10**12)

    with pytest.raises(InputError, match=r"need 49,214,003,200 bytes.*spark.executor.memoryOverhead=56321m"):
        check(384)
    check(56321)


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
