import itertools
from datetime import UTC, date, datetime
from decimal import Decimal
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sgspark.config import Config
from sgspark.errors import InputError
from sgspark.readers import events, lines, sessions, times
from tests.corpora import read_corpus, sentences_of

COLUMNS = {"user": "user", "time": "time", "item": "item"}
NOON = 1706702400  # on 31 January 2024, in UTC


def nanoseconds(values, format=None):
    day_first, month_first = times.nanoseconds(pa.array(values), format)
    return np.maximum(day_first, month_first).tolist()


@pytest.fixture
def read(tmp_path):
    def read(rows, **settings):
        (tmp_path / "a.csv").write_text("User,Time,Item\n" + "\n".join(rows.split()))
        sentences, accounts = read_corpus(tmp_path / "a.csv", **COLUMNS | settings)
        return sorted(map(" ".join, sentences)), accounts

    return read


def test_a_pause_longer_than_the_gap_starts_a_session_and_items_stay_exact(read):
    rows = "u,1801,B u,3602,007 v,2,x u,1,a u,3603,NA"
    assert read(rows)[0] == ["007 NA", "a B", "x"]
    assert read(rows, gap="0")[0] == read(rows, gap="1h")[0] == ["a B 007 NA", "x"]


def test_the_cap_keeps_the_latest_and_everything_dropped_is_counted(read):
    rows = "bot,1,a bot,2,b bot,3,c bot,4,c bot,5,d u,1,d u,9000,d ,1,a u,,a u,1, u,soon,a"
    found, accounts = read(rows, max_per_user=3, collapse_repeats=True, skip_malformed=True)
    assert found == ["c d", "d", "d"]
    assert accounts.dropped_rows == {"no_user": 1, "no_time": 1, "no_item": 1, "malformed": 1}
    assert accounts.dropped_tokens == {"over_max_per_user": 2, "repeat": 1}
    with pytest.raises(InputError, match=r"cannot read 'soon' in the column time.*--time-format"):
        read(rows)


def test_ids_as_pandas_databases_and_excel_write_them(read):
    found, accounts = read(r"u,1,12.0 u,2,NA u,3,13.0 NULL,1,12.0 \N,2,13.0 NA,3,13.0 u,NaN,12.0")
    assert (found, accounts.dropped_rows) == (["12 13"], {"no_user": 3, "no_time": 1, "no_item": 1})
    assert read("u,1,1.0 u,2,1.1")[0] == ["1.0 1.1"]
    with pytest.raises(InputError, match=r"1\.23457E\+11, which are not exact"):
        read("u,1,12 u,2,1.23457E+11")


def test_baskets_need_no_time(read):
    (basket,) = read("u,,a u,,b u,,a", time=None, baskets=True, collapse_repeats=True)[0]
    assert sorted(basket.split()) == ["a", "b"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"time": None}, "need --time.*or --baskets"),
        ({"item": None}, "needs --user and --item"),
        ({"user": "visitor"}, "no column 'visitor'.*--user.*User"),
    ],
)
def test_settings_that_do_not_make_sessions(read, settings, message):
    with pytest.raises(InputError, match=message):
        read("u,1,a", **settings)


def test_a_user_past_the_limit_is_refused_unless_capped(read, monkeypatch):
    monkeypatch.setattr(sessions, "MAX_EVENTS_IN_MEMORY", 2)
    with pytest.raises(InputError, match="--max-per-user"):
        read("u,1,a u,2,b u,3,c")
    assert read("u,1,a u,2,b u,3,c", max_per_user=2)[0] == ["b c"]


def test_floats_are_ids_only_while_they_are_exact(tmp_path):
    def read(items):
        pq.write_table(pa.table({"user": [1] * 3, "time": [1, 2, 3], "item": items}), tmp_path / "a.parquet")
        return read_corpus(tmp_path, **COLUMNS)[0]

    assert read([12.0, float("nan"), 13.0]) == [["12", "13"]]
    for lossy in (1.5, 2.0**53, float("inf")):
        with pytest.raises(InputError, match="not exact ids"):
            read([12.0, lossy, 13.0])


@given(
    rows=st.lists(st.tuples(st.sampled_from("uv"), st.integers(0, 9), st.sampled_from("abc")), min_size=1),
    cap=st.none() | st.integers(2, 5),
    random=st.randoms(),
)
def test_sessions_follow_time_whatever_the_order_of_arrival(rows, cap, random):
    def sessions_of(rows, size):
        table = pa.table([*zip(*((u, t * 10**9, f"{u}{t}{item}") for u, t, item in rows), strict=True)], list(COLUMNS))
        table = table.append_column("order", pa.array([0] * len(rows)))
        tables = [table.cast(events.NO_EVENTS.schema)[at : at + size] for at in range(0, len(rows), size)]
        config = Config().updated({"gap": "2s", "max_per_user": cap})
        return sorted(sentences_of(sessions.to_sessions(tables, config).tokens))

    found = sessions_of(rows, len(rows))
    with mock.patch.object(sessions, "MAX_EVENTS_IN_MEMORY", 8 if cap else 1000):
        assert sessions_of(random.sample(rows, len(rows)), 3) == found
    for user in "uv":
        own = [[int(item[1]) for item in session] for session in found if session[0][0] == user]
        assert list(itertools.chain(*own)) == sorted(t for u, t, _ in rows if u == user)[-(cap or len(rows)) :]
        assert all(b - a <= 2 for session in own for a, b in itertools.pairwise(session))
        assert all(b[0] - a[-1] > 2 for a, b in itertools.pairwise(own))


@pytest.mark.parametrize(
    ("value", "format"),
    [
        *((NOON * 1000**power, None) for power in range(4)),
        *((text, None) for text in (f"{NOON}", f" {NOON}000", f"{NOON}.0", f"{NOON},0", "1.7067024E+09")),
        (float(NOON), None),
        (Decimal(NOON), None),
        (datetime(2024, 1, 31, 12, tzinfo=UTC), None),
        (datetime(2024, 1, 31, 12), None),
        ("2024-01-31T12:00:00Z", None),
        ("2024-01-31 17:30:00.000+05:30", None),
        ("2024-01-31 12:00", None),
        ("2024-01-31 12:00:00 UTC", None),
        ("2024/01/31 12:00:00", None),
        ("31.01.2024 12:00", None),
        ("31/01/2024 12:00", None),
        ("1/31/2024 12:00 PM", None),
        ("31 Jan 2024 12:00:00", None),
        (20240131120000, "%Y%m%d%H%M%S"),
        (NOON / 86400, "days"),
    ],
)
def test_times_however_they_are_written(value, format):
    assert nanoseconds([value], format) == [NOON * 10**9]


def test_fractions_dates_and_mixed_spellings():
    assert nanoseconds(["-1.5", "0.25", "1970-01-02", "2.1.1970"]) == [
        -15 * 10**8,
        25 * 10**7,
        86400 * 10**9,
        86400 * 10**9,
    ]
    assert nanoseconds([date(1970, 1, 2)]) == [86400 * 10**9]


@pytest.mark.parametrize("value", ["now", "", "2024-13-01", "9999-12-31", "12:30", 20240131120000, float("inf")])
def test_what_is_no_time(value):
    assert nanoseconds([value]) == [times.UNREADABLE]


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ("01/02/2024", "02/02/2024", "day or month first: give --time-format %d/%m/%Y or --time-format %m/%d/%Y"),
        ("13/01/2024", "01/14/2024", "day or month first .'13/01/2024' and '01/14/2024'"),
        (45322, 45352, "--time-format s or --time-format days"),
        (45322.41, 45322.42, "such as 45322 .*--time-format days"),
        ('"45322,41"', '"45352,9"', "--time-format days"),
        (20240131, 20240201, "--time-format s or --time-format %Y%m%d"),
        (2024013112, 2024020109, "dates with hours: give --time-format s or --time-format %Y%m%d%H"),
    ],
)
def test_ambiguous_times_are_never_guessed(read, first, second, message):
    with pytest.raises(InputError, match=message):
        read(f"u,{first},a u,{second},b")


def test_an_empty_date_written_as_zero_does_not_make_a_spreadsheets_dates_seconds(read):
    rows = " ".join(f"u,{45322 + day}.41,a u,{45322 + day}.42,b" for day in range(10)) + " v,0,c"
    with pytest.raises(InputError, match="could be seconds or a spreadsheet's dates"):
        read(rows)
    assert read(rows, time_format="days")[0] == ["a b"] * 10 + ["c"]


@pytest.mark.parametrize("spelling", ["%d/%m/%Y %H:%M", "%m/%d/%Y %H:%M", "%m-%d-%Y %I:%M %p"])
@pytest.mark.parametrize("files", [1, 28])
def test_day_or_month_is_settled_by_the_whole_input(tmp_path, monkeypatch, spelling, files):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 256)
    rows = [f"u,{datetime(2024, 2, day, 13, 5):{spelling}},{day}\n" for day in range(1, 29)]
    for number, part in enumerate(np.array_split(rows, files)):
        (tmp_path / f"{number}.csv").write_text("user,time,item\n" + "".join(part))
    assert read_corpus(tmp_path, **COLUMNS, gap="1d")[0] == [[str(day) for day in range(1, 29)]]


def test_a_single_day_gives_the_same_sessions_either_way(tmp_path):
    rows = [f"u,01/02/2024 {time},{time[:2]}\n" for time in ("10:05", "09:55", "13:00", "12:50")]
    (tmp_path / "a.csv").write_text("user,time,item\n" + "".join(rows))
    assert read_corpus(tmp_path, **COLUMNS)[0] == [["09", "10"], ["12", "13"]]


def test_skipped_rows_do_not_take_the_dates_below_them_along(read):
    junk = " ".join(f"u,soon{number},x" for number in range(20))
    assert read(f"{junk} u,30/01/2024,a u,31/01/2024,b", skip_malformed=True, gap="1d")[0] == ["a b"]


@pytest.mark.parametrize("settings", [{}, {"time_format": "s"}, {"baskets": True}])
def test_a_gap_that_leaves_most_events_alone_is_refused(read, settings):
    rows = "u,1000,a u,30000,b v,2000,c v,9000,d w,1000,e w,2000,f"
    with pytest.raises(InputError, match=r"leaves 4 of the 6 events.*--time-format.*--gap"):
        read(rows, **settings)
    assert read(rows, time_format="ms")[0] == read(rows, gap="0")[0] == ["a b", "c d", "e f"]


def test_visitors_with_one_event_and_collapsed_repeats_are_not_blamed_on_the_gap(read):
    once = " ".join(f"once{number},1,x" for number in range(50))
    found, _ = read(f"{once} u,1,a u,2,b u,9000,c v,1,d v,2,d v,9000,e v,9001,e", collapse_repeats=True)
    assert found == ["a b", "c", "d", "e", *["x"] * 50]
