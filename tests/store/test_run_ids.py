from datetime import date

import pytest

from sgspark.errors import InputError
from sgspark.model.catalog import Version
from sgspark.store import run_ids


@pytest.mark.parametrize(
    ("id", "moment"),
    [
        ("2027-01-02", "2027-01-02"),
        ("daily_20270102", "2027-01-02"),
        ("2027/01/02-2", "2027-01-02"),
        ("2027-01-02T05", "2027-01-02T05:00:00"),
        ("20270102-0530", "2027-01-02T05:30:00"),
        ("20270102T053010Z", "2027-01-02T05:30:10"),
        ("manual__2027-01-02T00:30:00.123456+01:00", "2027-01-01T23:30:00"),
        ("2027-01-02-9999", "2027-01-02"),
        ("2027-13-02", None),
        ("920270102", None),
        ("night-3", None),
    ],
)
def test_the_date_in_an_id(id, moment):
    assert run_ids.as_of(id, None) == moment


def test_a_given_date_wins_and_must_be_one():
    assert run_ids.as_of("2027-01-02", date(2026, 5, 1)) == "2026-05-01"
    with pytest.raises(InputError, match="--as-of"):
        run_ids.as_of("a", "yesterday")


@pytest.mark.parametrize(
    ("id", "other", "is_late"),
    [
        ("night-9", "night-10", True),
        ("night-10", "night-9", False),
        ("night-1", "rebuild-2", False),
        ("118273", "992837", False),
        ("mon", "sun", False),
        ("scheduled__2027-01-02T00:00:00+00:00", "manual__2027-01-03T00:00:00+00:00", True),
        ("2027-01-02", "fix-2027-01-02T10:00", False),
        ("fix-2027-01-02T10:00", "2027-01-02", False),
    ],
)
def test_which_run_is_late(id, other, is_late):
    version = Version(other, "", None, "first", "", run_ids.as_of(other, None), 0, 0)
    assert bool(run_ids.newer_than(id, run_ids.as_of(id, None), [version])) == is_late


@pytest.mark.parametrize("id", ["", " ", "a ", "a\nb", "x" * 251, "\udcff", "{{ ds }}", "$(date +%F)", 7])
def test_unusable_ids(id):
    with pytest.raises(InputError, match="--run-id"):
        run_ids.check_id(id)
