from sgspark.config import Config
from sgspark.training.schedule import HOT_ROWS, LONG_ROUND, Schedule


def test_each_halving_of_the_rows_merges_twice_as_often():
    schedule = Schedule(words=80_000, periods=1, tiers=3)
    assert [schedule.rows_due(i) // 10_000 for i in range(schedule.rounds)] == [1, 2, 1, 4, 1, 2, 1, 8]
    assert schedule.tier_ends == [10_000, 20_000, 40_000, 80_000]


def test_hot_rows_merge_in_every_round():
    assert Schedule(words=300, periods=1, tiers=4).tier_ends == [300]
    assert Schedule(words=10_000, periods=1, tiers=4).tier_ends == [HOT_ROWS, 5000, 10_000]


def test_a_large_corpus_merges_more_often():
    schedule = Schedule.plan(100_000, 10**11, 16, Config().updated({"epochs": 5}))
    assert LONG_ROUND / 2 < 10**11 / 16 / schedule.periods / schedule.rounds <= LONG_ROUND


def test_more_replicas_and_fewer_epochs_take_more_merges_in_an_epoch():
    def periods(replicas, epochs):
        return Schedule.plan(100_000, 10**7, replicas, Config().updated({"epochs": epochs})).periods

    assert [periods(2, 5), periods(16, 5), periods(16, 1)] == [1, 2, 10]


def test_the_user_can_fix_the_schedule():
    config = Config().updated({"averaging.full_merges": 3, "averaging.tiers": 0})
    assert Schedule.plan(100_000, 10**11, 16, config) == Schedule(100_000, 3, 0)


def test_a_run_goes_on_from_any_point_whatever_the_schedule():
    assert list(Schedule(10, periods=2, tiers=0).periods_after(130, [100, 90, 0, 1])) == [
        (1, 30, 45, False),
        (1, 45, 90, False),
        (3, 0, 1, False),
    ]
