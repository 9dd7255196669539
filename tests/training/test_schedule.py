import dataclasses

import numpy as np
import pytest

from sgspark.config import Config
from sgspark.data.count_classes import CountClasses
from sgspark.training.schedule import LEAST_MERGED, LONG_ROUND, Period, Schedule
from sgspark.training.workload import Workload


def all_hot(words, periods=1, tiers=0):
    return Schedule(words=words, hot_rows=words, periods=periods, tiers=tiers)


def workload(words, tokens, workers, threads=1, **settings):
    """Counts that follow Zipf's law, in a few hundred classes."""
    ends = np.unique(np.geomspace(1, words, 400).round().astype(np.int64))
    classes = CountClasses(np.ceil(tokens / np.log(words) / ends).astype(np.int64), np.diff(ends, prepend=0))
    config = Config().updated({"epochs": 5, "sample": 0, "shards": "tokens"} | settings)
    return Workload(config=config, classes=classes, triples=tokens, workers=workers, threads=threads, on_gpu=False)


def test_each_halving_of_the_rows_merges_twice_as_often():
    schedule = all_hot(80_000, tiers=3)
    assert [schedule.rows_due(i) // 10_000 for i in range(schedule.rounds)] == [1, 2, 1, 4, 1, 2, 1, 8]
    assert schedule.tier_ends == [10_000, 20_000, 40_000, 80_000]


def test_the_first_rows_merge_in_every_round():
    assert all_hot(300, tiers=4).tier_ends == [300]
    assert all_hot(10_000, tiers=4).tier_ends == [LEAST_MERGED, 5000, 10_000]


def test_all_hot_rows_merge_when_a_loan_ends():
    schedule = Schedule(words=10**6, hot_rows=40_000, periods=1, tiers=3, loans=2)
    assert [schedule.rows_due(i) // 10_000 for i in range(12)] == [1, 2, 1, 4] * 3


def test_a_large_corpus_merges_more_often():
    schedule = Schedule.plan(workload(100_000, 10**11, 16))
    assert LONG_ROUND / 2 < 10**11 / 16 / schedule.periods / schedule.rounds <= LONG_ROUND


def test_a_gpus_rounds_are_long_but_no_longer_than_a_cpus_may_be():
    on_cpus = workload(10**6, 2 * 10**9, 8, dim=16)
    plans = map(Schedule.plan, (on_cpus, dataclasses.replace(on_cpus, on_gpu=True)))
    cpu_round, gpu_round = (on_cpus.triples / 8 / plan.periods / plan.rounds for plan in plans)
    assert cpu_round < LONG_ROUND / 2 <= gpu_round <= LONG_ROUND


def test_more_replicas_and_fewer_epochs_take_more_merges_in_an_epoch():
    plans = [Schedule.plan(workload(100_000, 10**7, n, epochs=epochs)) for n, epochs in [(2, 5), (16, 5), (16, 1)]]
    assert [plan.periods for plan in plans] == [1, 2, 10]


def test_the_user_can_fix_the_schedule():
    work = workload(100_000, 10**11, 16, **{"averaging.full_merges": 3, "averaging.tiers": 0})
    assert Schedule.plan(work) == all_hot(100_000, periods=3)


def test_a_small_model_one_worker_and_the_softmax_have_no_cold_rows():
    for work in (
        workload(300_000, 10**8, 8),
        workload(10**7, 10**8, 1, threads=8),
        workload(20_000, 10**8, 8, objective="softmax", dim=4096),
    ):
        schedule = Schedule.plan(work)
        assert (schedule.hot_rows, schedule.loans) == (work.classes.words, 0)


@pytest.mark.parametrize(("words", "tokens"), [(10**7, 10**8), (10**7, 10**11), (5 * 10**8, 10**11)])
def test_each_added_worker_needs_less_memory_and_sends_less(words, tokens):
    works = [workload(words, tokens, workers) for workers in (8, 16, 64)]
    plans = [(Schedule.plan(work), work) for work in works]
    memory, sent = zip(*((plan.worker_bytes(work), plan.sent_bytes(work)) for plan, work in plans), strict=True)
    assert works[0].model_bytes / 3 > memory[0] > memory[1] > memory[2]
    assert sent[0] > sent[1] > sent[2]
    assert all(plan.loan_rounds >= 2 and plan.hot_rows <= words / 20 for plan, _ in plans)


def test_the_opening_rounds_grow_but_no_loan_is_longer_than_usual():
    schedule = Schedule(words=100, hot_rows=10, periods=1, tiers=2, loans=2)
    assert schedule.round_cuts(Period(0, 0, 1600, opening=True)) == [0, 50, 200, 450, 800, 1200, 1600]
    assert all_hot(100, tiers=2).round_cuts(Period(0, 0, 1600, opening=True)) == [0, 100, 400, 900, 1600]


def test_a_run_goes_on_from_any_point_whatever_the_schedule():
    assert list(all_hot(10, periods=2).periods_after(130, [100, 90, 0, 1])) == [
        (1, 30, 45, False),
        (1, 45, 90, False),
        (3, 0, 1, False),
    ]
