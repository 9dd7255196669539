from sgspark.config import AveragingConfig
from sgspark.training.schedule import HOT_ROWS, ROUND_TRIPLES, Schedule


def test_each_halving_of_the_rows_merges_twice_as_often():
    schedule = Schedule(words=80_000, periods=1, tiers=3)
    assert [schedule.rows_due(i) // 10_000 for i in range(schedule.rounds)] == [1, 2, 1, 4, 1, 2, 1, 8]
    assert schedule.tier_ends == [10_000, 20_000, 40_000, 80_000]


def test_hot_rows_merge_in_every_round():
    assert Schedule(words=300, periods=1, tiers=4).tier_ends == [300]
    assert Schedule(words=10_000, periods=1, tiers=4).tier_ends == [HOT_ROWS, 5000, 10_000]


def test_a_large_corpus_merges_more_often():
    schedule = Schedule.plan(100_000, 10**11, 5, 16, AveragingConfig())
    assert ROUND_TRIPLES / 2 < 10**11 / 16 / schedule.periods / schedule.rounds <= ROUND_TRIPLES


def test_the_user_can_fix_the_schedule():
    assert Schedule.plan(100_000, 10**11, 5, 16, AveragingConfig(full_merges=3, tiers=0)) == Schedule(100_000, 3, 0)
