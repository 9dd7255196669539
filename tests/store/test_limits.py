"""What the gates learn from a store's history, on catalogs that no training stands behind."""

import numpy as np
import pytest

from sgspark.config.retraining import GatesConfig
from sgspark.model.catalog import Catalog, Version
from sgspark.store.limits import Limits


class Schedule:
    """Nights that only one lower limit judges."""

    def __init__(self, measure, values, **given):
        self.measure, self.given, self.catalog = measure, given, Catalog()
        for value in values:
            self.add(value, accepted=True)

    @property
    def limits(self):
        return Limits(self.catalog, GatesConfig(**self.given), [f"gates.{name}" for name in self.given])

    @property
    def least(self):
        limit = self.limits.limit(f"min_{self.measure}")
        return limit.usual * limit.multiple

    def add(self, value, accepted):
        id, current = str(len(self.catalog.versions)), self.catalog.current
        refusal = None if accepted else f"the gate {self.measure} (too low)"
        version = Version(id, "", current, "warm", "", None, 0, 0, {self.measure: value}, refusal, accepted)
        self.catalog = Catalog(id if accepted else current, (*self.catalog.versions, version))
        return accepted

    def run(self, *values):
        return [self.add(value, accepted=value >= self.least) for value in values]

    def promote_last(self):
        self.catalog = self.catalog.with_current(self.catalog.versions[-1].id)


def test_limits_follow_the_spread():
    steady, varied = Schedule("coverage", [0.9] * 20), Schedule("coverage", [0.9, 0.9, 0.6, 0.95] * 5)
    assert steady.run(0.53, 0.7, 0.85) == [False, False, True]
    assert varied.run(0.4, 0.55) == [False, True]


def test_a_store_that_is_still_learning_its_catalogue_gets_no_looser_limit():
    assert Schedule("coverage", np.linspace(0.1, 0.9, 20).tolist()).run(0.5) == [False]


@pytest.mark.parametrize("odd", [10, 4000, 10**6])
def test_one_odd_night_moves_no_limit(odd):
    assert Schedule("volume", [10_000] * 9 + [odd]).least == Schedule("volume", [10_000] * 10).least


def test_a_quiet_day_of_the_week_is_learnt():
    schedule = Schedule("volume", [1000])
    accepted = schedule.run(*([1000] * 4 + [300] + [1000] * 2) * 20)
    assert accepted.count(False) == 1
    assert schedule.run(100) == [False]


def test_a_mild_shift_in_volume_is_accepted_after_a_week():
    assert Schedule("volume", [1000] * 14).run(*[400] * 50) == [False] * 8 + [True] * 42


@pytest.mark.parametrize(("measure", "usual", "broken"), [("volume", 1000, 100), ("coverage", 0.99, 0.53)])
def test_a_feed_that_stays_broken_is_refused_until_somebody_promotes_it(measure, usual, broken):
    schedule = Schedule(measure, [usual] * 14)
    assert not any(schedule.run(*[broken] * 60))
    schedule.promote_last()
    assert all(schedule.run(*[broken] * 60))


def test_one_promoted_night_sets_no_norm_but_two_do():
    schedule = Schedule("volume", [1000] * 14)
    for _ in range(2):
        assert schedule.run(1000, 1000, 100) == [True, True, False]
        schedule.promote_last()
    assert schedule.run(1000, 100) == [True, True]


@pytest.mark.parametrize(("accepted", "is_confirmed"), [(0, True), (1, True), (2, False)])
def test_three_refused_nights_outvote_only_a_single_one(accepted, is_confirmed):
    schedule = Schedule("volume", [10_000] * accepted)
    for tokens in (300, 350, 280):
        assert not schedule.limits.volume_is_confirmed(300)
        schedule.add(tokens, accepted=False)
    assert schedule.limits.volume_is_confirmed(300) == is_confirmed


def test_a_given_setting_is_a_fixed_multiple_of_the_usual():
    assert Schedule("volume", [1000] * 14, min_volume=0.25).least == 250
    assert Schedule("volume", [1000, 1000, 200] * 5, min_volume=0.9).least == 900
