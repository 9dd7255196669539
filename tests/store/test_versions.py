"""The store itself: its commands, and what kills and races do to it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import sgspark
from sgspark.cli.main import build_parser
from sgspark.model import files
from sgspark.pipeline import retrain
from sgspark.store import scoring
from sgspark.training.checkpoint import Checkpoints
from tests.store.conftest import topic_lines


@pytest.fixture
def command(capsys):
    def command(*arguments):
        options = build_parser().parse_args(list(map(str, arguments)))
        options.command(options)
        return "".join(capsys.readouterr())

    return command


def test_any_id_stays_inside_the_store_and_apart_from_the_others(fresh):
    fresh.path = fresh.folder / "me@work" / "store@home"
    ids = ["../../../out", "Night", "night", "a@b:c/*", "夜"]
    for number, id in enumerate(ids, 1):
        fresh.run(id, ["a b c"] * 10, epochs=30)
        assert fresh.load(id).counts[0] == 10 * number
    assert [fresh.load(id).counts[0] for id in ids] == [10, 20, 30, 40, 50]
    assert len({name.lower() for name in os.listdir(fresh.path / "versions")}) == 5
    assert {path.name for path in fresh.folder.glob("*") if path.is_dir()} == {"me@work"}
    with pytest.raises(sgspark.InputError, match="no version 'nihgt'"):
        fresh.load("nihgt")


def test_a_folder_that_is_not_a_store_is_left_alone(fresh):
    with pytest.raises(sgspark.InputError, match="does not exist"):
        fresh.run("1", fresh.folder / "gone.txt")
    assert not fresh.path.exists()
    with pytest.raises(sgspark.InputError, match=r"holds files, but no store\.json"):
        sgspark.retrain(fresh.file(), fresh.folder, "1")
    for action in (sgspark.Store.prune, sgspark.Store.rollback, sgspark.Store.versions):
        with pytest.raises(sgspark.InputError, match="is not a store"):
            action(sgspark.Store(fresh.folder))
    assert len(os.listdir(fresh.folder)) == 1


def test_the_commands(nights, command):
    file, store = nights.file(topic_lines(lines=1000) + ["t0w0 novel t0w1"] * 9), nights.path
    assert "'third' is now the current" in command(
        "retrain", file, "--store", store, "--run-id=third", "--max-vocab=300"
    )
    assert "nothing was changed" in command("retrain", file, "--store", store, "--run-id=third")
    listed = json.loads(command("versions", store, "--json"))
    assert [(v["id"], v["parent"], v["kind"]) for v in listed[::2]] == [
        ("first", None, "first"),
        ("third", "second", "warm"),
    ]
    assert command("versions", store).splitlines()[3].split()[:4] == ["third", "current", "warm", "second"]
    assert str(file) in command("versions", store, "third")
    assert command("diff", store).startswith("added              1: novel\nretired            0\n")
    found = json.loads(command("diff", store, "third", "first", "-k", 3, "--json"))
    assert (found["retired"], len(found["moved"]), found["overlap"] > 0.5) == (["novel"], 3, True)
    assert "t0w" in command("similar", store, "novel", "-k", 1)
    assert "lacks the data of 'third'" in command("rollback", store)
    assert "novel" not in sgspark.load(store)
    assert "novel" in command("vector", f"{store}@third", "novel")
    command("promote", store, "third")
    command("retrain", nights.file(), "--store", store, "--run-id=fourth", "--set=max_vocab=")
    assert sgspark.load(store).card.settings.vocabulary.max_size is None
    assert command("prune", store, "--keep=3") == "first\nPruned 1 version\n"
    with pytest.raises(sgspark.InputError, match="part of a store"):
        command("export", store, "--format=parquet", "-o", store / "store.json", "--overwrite")


def test_the_commands_escape_control_characters(nights, command):
    path = nights.path.rename(nights.folder / "odd\x1b[2J")
    for file in (path / "store.json", *path.glob("versions/*/version.json")):
        text = file.read_text().replace('"refusal": null', r'"refusal": "\u001b[2J"')
        text = text.replace('"finding": "', r'"finding": "\u001b[2J').replace('"first"', r'"fir\u009bst"')
        file.write_text(text.replace(r'"kind": "fir\u009bst"', '"kind": "first"'))
    for name, *rest in (["versions"], ["versions", "second"], ["prune", "--keep=1", "--dry-run"], ["rollback"]):
        output = command(name, path, *rest)
        assert r"fir\x9bst" in output
        assert output.replace("\n", "").isprintable()


def test_a_query_on_a_store_loads_nothing_heavy(nights):
    script = """
import sys
from sgspark.cli.main import main
main(["similar", sys.argv[1], "t0w0"])
main(["info", sys.argv[1] + "@first"])
assert "pandas" not in sys.modules
main(["versions", sys.argv[1]])
main(["rollback", sys.argv[1]])
sys.exit(", ".join({"pyspark", "torch", "numba", "triton"} & set(sys.modules)) or 0)
"""
    result = subprocess.run([sys.executable, "-c", script, nights.path], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_after_a_rollback_the_next_night_starts_from_the_current_version(nights):
    assert nights.store.rollback() == "first"
    assert nights.run("second").counts.sum() == 60_000
    assert nights.run("third").counts.sum() == 70_000
    assert nights.statuses() == {"first": "accepted", "second": "rolled back", "third": "current"}
    nights.store.rollback()
    with pytest.raises(sgspark.InputError, match="first version"):
        nights.store.rollback()


def test_a_damaged_version_cannot_become_current_and_can_be_left(nights):
    Path(nights.store.versions()[1]["path"], "counts.parquet").write_bytes(b"")
    with pytest.raises(sgspark.InputError, match=r"counts\.parquet"):
        nights.run("third")
    nights.store.rollback()
    with pytest.raises(sgspark.InputError, match=r"counts\.parquet"):
        nights.store.promote("second")
    assert nights.store.current == "first"


def test_prune_keeps_the_current_version_and_all_that_it_needs(nights):
    nights.run("third")
    nights.run("fourth")
    nights.store.rollback("second")
    (nights.path / "versions/notes").mkdir()
    assert nights.store.prune(3, dry_run=True) == ["third"]
    assert nights.store.prune(2) == ["third", "fourth"]
    assert nights.store.prune(1) == ["first"]
    assert len(os.listdir(nights.path / "versions")) == 2
    with pytest.raises(sgspark.InputError, match="pruned"):
        nights.store.rollback()
    with pytest.raises(sgspark.InputError, match="--keep"):
        nights.store.prune(0)
    assert nights.run("first").counts.sum() == 70_000  # its id is remembered
    assert nights.run("fifth").counts.sum() == 80_000


def test_a_reader_follows_a_store_that_moves_on_and_is_pruned_under_it(nights, monkeypatch):
    read = files.read_table

    def interrupted(*arguments):
        monkeypatch.undo()
        nights.store.rollback()
        nights.store.prune(1)
        return read(*arguments)

    monkeypatch.setattr(files, "read_table", interrupted)
    assert sgspark.load(nights.path).counts.sum() == 60_000


def test_a_rollback_need_not_wait_for_a_run_which_then_publishes_nothing(nights, monkeypatch):
    def meanwhile(*arguments):
        for other in (nights.store.prune, lambda: nights.run("rival")):
            with pytest.raises(sgspark.BusyError, match="another run"):
                other()
        nights.store.rollback()
        return fit(*arguments)

    fit, file = retrain.fit, nights.file()
    monkeypatch.setattr(retrain, "fit", meanwhile)
    with pytest.raises(sgspark.BusyError, match="now 'first': nothing was published"):
        nights.run("third", file)
    monkeypatch.undo()
    assert nights.run("third", file).counts.sum() == 70_000


def test_a_run_that_another_overtakes_as_it_starts_is_told(nights, monkeypatch):
    monkeypatch.setattr(scoring, "check_files", lambda *_: (monkeypatch.undo(), nights.run("rival")))
    with pytest.raises(sgspark.BusyError, match="run again"):
        nights.run("third")
    assert list(nights.statuses()) == ["first", "second", "rival"]


def test_an_unfinished_run_resumes_and_gives_the_same_version(nights, monkeypatch):
    file, offer = nights.file(), Checkpoints.offer
    expected = nights.run("whole", file, epochs=4)
    nights.store.rollback()

    def stop_after_two(self, weights, number, *rest):
        offer(self, weights, number, *rest)
        if number == 2:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(Checkpoints, "offer", stop_after_two)
        nights.run("stopped", file, epochs=4)
    model = nights.run("stopped", file, epochs=4)
    assert model.card.resumed_from_round == 2
    np.testing.assert_array_equal(model.vectors, expected.vectors)


def test_kills_at_every_step_and_a_race_between_processes(nights):
    """tests/store/crashes.py forks, which is safe only in a process of its own."""
    command = [sys.executable, "-m", "tests.store.crashes", nights.path, nights.file(topic_lines(lines=260))]
    result = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])
    assert result.returncode == 0, result.stderr
    found = json.loads(result.stdout)
    for name, states in (
        ("retrain", ["second", "third"]),
        ("first", [None, "third"]),
        ("rollback", ["second", "first"]),
        ("promote", ["second", "first"]),
    ):
        assert list(dict.fromkeys(found[name])) == states
    assert (len(found["retrain"]) > 10, set(found["prune"])) == (True, {"second"})
    assert found["race"] == [0, 1]
