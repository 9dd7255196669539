import gzip
import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sgspark
from sgspark.cli.main import main
from sgspark.pipeline import retrain
from sgspark.store import warm
from tests.store.conftest import topic_lines

RANDOM = np.random.default_rng(0)
TOKENS = " ".join(topic_lines(lines=1000)).split()


def in_lines(tokens):
    return [" ".join(row) for row in np.reshape(tokens, (-1, 10))]


@pytest.mark.parametrize(
    ("lines", "gate", "finding"),
    [
        (topic_lines(lines=100), "volume", "1,000 tokens against 10,000, 10% of the usual; gates.min_volume is 0.25"),
        (topic_lines(lines=1000) * 11, "volume", "11.0 times the usual"),
        (in_lines([f"x{n}" for n in RANDOM.integers(500, size=10_000)]), "coverage", "knows 0.0% of the tokens"),
        (in_lines(RANDOM.permutation(TOKENS)), "structure", "shuffling its pairs"),
        (topic_lines(lines=1) * 1000, "variety", "distinct words in 10,000 tokens"),
    ],
    ids=["a tenth", "too much", "noise", "shuffled", "one line"],
)
def test_a_bad_night_is_kept_aside_and_the_next_builds_on_the_current_version(nights, lines, gate, finding):
    before = nights.contents()
    with pytest.raises(sgspark.GateError, match=rf"gate {gate} \([^)]*{finding}.*'second' stays current") as raised:
        nights.run("bad", lines)
    assert (raised.value.exit_code, nights.store.current, len(nights.load("bad")) >= 200) == (3, "second", True)
    assert all(file.read_bytes() == content for file, content in before.items() if file.name != "store.json")
    assert nights.run("third").counts.sum() == 80_000
    assert nights.statuses() == {"first": "accepted", "second": "accepted", "bad": "refused", "third": "current"}


@pytest.mark.parametrize("lines", [[], ["", "..."], ["only t0w0 rare words here"], ["t0w0", "t0w1"]])
def test_a_night_with_nothing_to_train_leaves_no_trace(nights, lines):
    before = nights.contents()
    with pytest.raises(sgspark.InputError):
        nights.run("third", lines)
    assert nights.contents() == before


def write_empty(file):
    if file.suffix == ".parquet":
        pq.write_table(pa.table({"text": pa.array([], pa.string())}), file)
    else:
        content = {"header.csv": b"text\n", "blank.txt": b"\n\n", "packed.txt.gz": gzip.compress(b"")}
        file.write_bytes(content.get(file.name, b""))
    return file


@pytest.mark.parametrize("name", ["none.txt", "none.jsonl", "blank.txt", "packed.txt.gz", "header.csv", "rows.parquet"])
def test_an_empty_night_may_be_allowed_and_changes_nothing(nights, name):
    file, before = write_empty(nights.folder / name), nights.contents()
    with pytest.raises(sgspark.InputError, match="--allow-empty"):
        nights.run("closed", file)
    assert nights.run("closed", file, allow_empty=True).counts.sum() == 70_000
    assert nights.contents() == before


def test_a_closed_shop_exits_with_zero(fresh):
    rows = [f"{order},{item}" for order, line in enumerate(topic_lines(lines=1000)) for item in line.split()]
    for day, lines in (("friday", rows), ("saturday", [])):
        (fresh.folder / f"{day}.csv").write_text("".join(f"{line}\n" for line in ["order,item", *lines]))
    fresh.run("friday", fresh.folder / "friday.csv", user="order", item="item", baskets=True)
    command = ["retrain", str(fresh.folder / "saturday.csv"), "--store", str(fresh.path), "--run-id", "saturday", "-q"]
    with pytest.raises(SystemExit, match="2"):
        main(command)
    main([*command, "--allow-empty"])
    assert fresh.statuses() == {"friday": "current"}


def test_allowing_an_empty_night_hides_no_other_fault(nights):
    empty = nights.file([])
    for corpus, options, cause in [
        (nights.folder / "gone.txt", {}, "does not exist"),
        (empty, {"from_scratch": True}, "needs data"),
        (empty, {"remove": ["t0w0"]}, "--remove"),
    ]:
        with pytest.raises(sgspark.InputError, match=cause):
            nights.run("closed", corpus, allow_empty=True, **options)


def test_a_tiny_second_night_is_the_one_refused_and_promoting_it_sets_no_norm(fresh):
    fresh.run("first", topic_lines(lines=4000))
    with pytest.raises(sgspark.GateError, match=r"gate volume \(250 tokens after a first corpus of 40,000"):
        fresh.run("tiny", topic_lines(lines=25))
    fresh.store.promote("tiny")
    fresh.run("ordinary")
    with pytest.raises(sgspark.GateError, match="250 tokens against 10,000"):
        fresh.run("tiny again", topic_lines(lines=25, seed=1))


@pytest.mark.parametrize(("first", "odd"), [(6000, 70), (1000, 8000)], ids=["small", "large"])
def test_an_odd_second_night_that_passes_does_not_jam_the_third(fresh, first, odd):
    for id, lines in (("first", first), ("odd", odd), ("ordinary", 1000)):
        fresh.run(id, topic_lines(lines=lines, seed=len(id)))
    assert fresh.store.current == "ordinary"


def test_a_half_broken_feed_is_refused_for_as_long_as_it_lasts(nights):
    for id in ("third", "fourth"):
        nights.run(id)
    broken = [re.sub(r"t\dw\d*[02468]\b", r"eu\g<0>", line) for line in topic_lines(lines=1000)]
    for id in "abcd":
        with pytest.raises(sgspark.GateError, match="history sets the limit at 85%"):
            nights.run(id, broken)
        assert nights.failed(id) == {"coverage"}
    nights.run("told", broken, config={"gates.min_coverage": 0.3})


def test_shuffled_words_are_refused_after_a_very_small_first_corpus(fresh):
    fresh.run("first", topic_lines(lines=300))
    with pytest.raises(sgspark.GateError, match="gate structure"):
        fresh.run("shuffled", in_lines(RANDOM.permutation(TOKENS)))
    fresh.run("ordinary")


def test_unusable_sessions_are_refused_before_a_first_version_trains(fresh, monkeypatch):
    monkeypatch.setattr(retrain, "start_run", lambda *_, **__: pytest.fail("it began to train"))
    (sessions := fresh.folder / "sessions.jsonl").write_text("{not json\n")
    with pytest.raises(sgspark.InputError, match=r"sessions\.jsonl"):
        fresh.run("first", sessions=sessions)


def test_a_mistyped_year_is_the_night_refused_and_jams_nothing_if_promoted(nights):
    nights.run("2027-01-14")
    with pytest.raises(sgspark.GateError, match=r"gate order .*days after that of '2027-01-14'"):
        nights.run("2072-01-15")
    nights.store.promote("2072-01-15")
    nights.run("2027-01-16")


def test_volume_goes_by_warm_starts_alone(fresh):
    fresh.run("first", topic_lines(lines=4000))
    fresh.run("small", topic_lines(lines=200))
    fresh.run("anew", topic_lines(lines=4000), from_scratch=True)
    fresh.run("small again", topic_lines(lines=200, seed=1))
    assert "2,000 tokens against 2,000" in str(fresh.store.record().checks)


def test_a_refusal_is_repeated_until_the_run_is_promoted_or_overwritten(nights):
    for id in ("a", "b"):
        with pytest.raises(sgspark.GateError):
            nights.run(id, topic_lines(lines=100))
    before = nights.contents()
    with pytest.raises(sgspark.GateError, match="gate volume"):
        nights.run("a")
    assert nights.contents() == before
    with pytest.raises(sgspark.InputError, match="promote"):
        nights.store.rollback("b")
    assert nights.store.promote("b") == nights.store.current == "b"
    assert nights.run("b", overwrite=True).counts.sum() == 71_000  # it has been current, so it stays as it is
    assert nights.run("a", overwrite=True).counts.sum() == 81_000
    assert len(list((nights.path / "versions").iterdir())) == 4


@pytest.mark.parametrize(
    ("spoil", "gates"),
    [
        (lambda rows: rows * np.float32("nan"), {"finite"}),
        (lambda rows: rows * 5, {"norms", "loss"}),
        (lambda rows: rows / 5, {"norms", "loss"}),
        (lambda rows: rows[::-1], {"loss", "overlap"}),
    ],
    ids=["nan", "long", "short", "mixed up"],
)
def test_spoilt_weights_are_refused(nights, monkeypatch, spoil, gates):
    write = warm.write_weights
    monkeypatch.setattr(
        warm.Blend,
        "write",
        lambda blend, folder: write(folder, 200, 16, (spoil(blend._rows(m, np.arange(200))) for m in (0, 1))),
    )
    with pytest.raises(sgspark.GateError):
        nights.run("bad")
    assert nights.failed("bad") == gates
    if "finite" in gates:
        with pytest.raises(sgspark.InputError, match="not finite"):
            nights.store.promote("bad")


def test_harm_that_comes_in_small_steps_adds_up(nights):
    """Two topics become one."""
    with pytest.raises(sgspark.GateError, match="gate forgetting"):  # noqa: PT012
        for night in range(10):
            lines = topic_lines(lines=1000, seed=night)
            nights.run(f"n{night}", [re.sub(r"t[01]w", lambda _: f"t{RANDOM.integers(2)}w", line) for line in lines])
    assert (night > 0, nights.failed(f"n{night}")) == (True, {"forgetting"})


def test_a_rebuild_on_part_of_the_data_loses_too_many_words(nights):
    with pytest.raises(sgspark.GateError, match="100 of the parent's 200 words are gone"):
        nights.run("anew", topic_lines(topics=5), from_scratch=True)


def test_the_users_own_scores(nights):
    pairs = nights.file([f"t{a}w0 t{b}w1 {int(a == b)}" for a in range(4) for b in range(4)])
    held = nights.file(lines=topic_lines(lines=100))
    with pytest.raises(sgspark.InputError, match=r"gone\.txt"):
        nights.run("third", pairs=nights.folder / "gone.txt")
    nights.run("third", pairs=pairs, text=[held], sessions=held)
    assert [score["measure"] for score in nights.store.record().scores] == ["spearman", "loss", "recall@10"]
    with pytest.raises(sgspark.GateError, match=r"spearman is 0\.7.*min_score is 0\.9"):
        nights.run("fourth", pairs=pairs, config={"gates.min_score": 0.9})
    mixed = [line.replace("t0w0", "x").replace("t1w0", "t0w0").replace("x", "t1w0") for line in topic_lines(lines=7000)]
    with pytest.raises(sgspark.GateError, match=r"spearman is .* against the parent's .*max_score_drop"):
        nights.run("anew", mixed, from_scratch=True, pairs=pairs)


def test_a_late_backfill_does_not_displace_a_newer_version(nights):
    nights.run("scheduled__2027-01-05T00:00:00+00:00")
    nights.run("undated")
    with pytest.raises(sgspark.GateError, match=r"gate order .*scheduled__2027-01-05"):
        nights.run("2027-01-03")
    assert nights.store.current == "undated"
    nights.run("2027-01-04", as_of="2027-01-06")
