from datetime import UTC, date, datetime, timedelta

import pytest

from sgspark.errors import InputError
from sgspark.model.catalog import Catalog, Version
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


TODAY = datetime.now(UTC).date()


def day(offset):
    return str(TODAY + timedelta(days=offset))


def catalog_of(ids, refused=()):
    """A line of `ids`, all made today, and then the runs that the order gate `refused`."""
    versions = [
        Version(id, "", parent, "warm", str(TODAY), run_ids.as_of(id, None), 0, 0, accepted=True)
        for parent, id in zip([None, *ids], ids, strict=False)
    ]
    for id in refused:
        versions.append(Version(id, "", ids[-1], "warm", "", run_ids.as_of(id, None), 0, 0, {}, "the gate order ()"))
    return Catalog(ids[-1] if ids else None, tuple(versions))


@pytest.mark.parametrize(
    ("earlier", "id", "is_leap"),
    [
        ([day(-2), day(-1)], day(45 * 365), True),
        ([day(-1)], day(365), True),
        ([day(-2), day(-1)], day(31), True),
        ([], day(45 * 365), True),
        (["2011-01-13", "2011-01-14"], "2012-01-15", True),
        (["night-8", "night-9"], "night-100", True),
        (["2011-01-13", "2011-01-14"], day(-1), False),
        (["2011-01-13", "2011-01-14"], "2011-06-01", False),
        (["2009-01-01", "2010-01-01"], "2011-01-01", False),
        ([day(0), day(30)], day(61), False),
        ([day(0)], day(31), False),
        (["night-8", "night-9"], "night-15", False),
        (["night-8", "night-9"], "rebuild-900", False),
    ],
)
def test_which_run_leaps_ahead(earlier, id, is_leap):
    assert bool(run_ids.leap(id, run_ids.as_of(id, None), catalog_of(earlier))) == is_leap


def test_a_second_run_confirms_a_leap_unless_it_is_far_in_the_future():
    earlier = ["2011-01-13", "2011-01-14"]
    assert not run_ids.leap("2013-01-02", "2013-01-02", catalog_of(earlier, refused=["2013-01-01"]))
    assert run_ids.leap(day(9001), day(9001), catalog_of(earlier, refused=[day(9000)]))


def test_a_mistyped_year_that_a_store_already_holds_makes_no_run_late():
    assert not run_ids.newer_than(day(1), day(1), catalog_of([day(-1), day(365)]).line())
