"""Models, stores and locks on a local S3 server."""
# ruff: noqa: F811 (an imported fixture is named again as an argument)

import contextlib
import gc
import itertools
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest

import sgspark
from sgspark.io import contents, locks
from sgspark.io.location import Location
from sgspark.io.publishing import Output
from tests.buckets import SECRET, bucket  # noqa: F401
from tests.corpora import save_model


@pytest.mark.parametrize("megabytes", [0, 11])  # pyarrow sends a part for each 10 MB
def test_an_interrupted_write_leaves_the_old_object(bucket, megabytes):
    (file := Location.of("s3://corpora/vectors.txt")).write(b"old")
    with contextlib.suppress(SystemExit), file.writing() as stream:
        stream.write(b"half" + bytes(megabytes << 20))
        raise SystemExit(143)
    del stream
    gc.collect()
    assert bucket.Object("vectors.txt").get()["Body"].read() == b"old"


def test_a_model_opens_whichever_copy_is_refused_and_the_rerun_tidies_up(bucket):
    output, work = Output(Location.of("s3://corpora/model"), contents.MODEL, overwrite=True), Location.of("work")
    old, new = (Location.of(save_model(name, {name: (1, 2)})) for name in ("old", "new"))
    bring_to, seen = Location.bring_to, []

    def refusing(refused):
        copies = itertools.count()

        def copy(source, target):
            if next(copies) == refused:
                raise PermissionError("403")
            bring_to(source, target)

        return mock.patch.object(Location, "bring_to", copy)

    output.publish(old, work)
    for refused in (2, 4):  # the draft's last copy, and one to a plain name
        with refusing(refused), pytest.raises(PermissionError):
            output.publish(new, work)
        seen += sgspark.load("s3://corpora/model").words
    assert seen == ["old", "new"]
    output.recover(work)
    assert [entry.base_name for entry in output.folder.entries()] == sorted(os.listdir("new"))
    assert sgspark.load("s3://corpora/model").words == ["new"]


def test_a_live_lease_is_respected_and_a_dead_one_is_taken_over(bucket, monkeypatch):
    monkeypatch.setattr(locks, "RENEW_SECONDS", 0.1)
    work = Location.of("s3://corpora/work")
    with locks.locked(work, work), pytest.raises(sgspark.InputError, match="another run"), locks.locked(work, work):
        pass
    monkeypatch.setattr(locks, "SILENCE_SECONDS", 0.3)
    (work / locks.LOCK).write(b"a killed run's")
    with locks.locked(work, work):
        assert (len(work.entries()), (work / locks.LOCK).exists()) == (1, False)
    assert not work.entries()


def test_a_password_in_a_path_is_refused_without_being_repeated(bucket):
    with pytest.raises(sgspark.InputError, match="password") as raised:
        sgspark.load(f"s3://key:a/{SECRET}@corpora/model")
    assert SECRET not in str(raised.value)


@pytest.mark.usefixtures("bucket")
def test_a_store_in_a_bucket(tmp_path):
    path, store = "s3://corpora/vectors", sgspark.Store("s3://corpora/vectors")
    ids = [f"scheduled__2027-01-0{day}T00:00:00+00:00" for day in (1, 2)]
    (night := tmp_path / "night.txt").write_text("a b\n" * 200)
    for id in (*ids, ids[1]):
        sgspark.retrain(night, path, id, epochs=2, sample=0, work_dir=tmp_path / "work", quiet=True)
    assert [sgspark.load(name).counts[0] for name in (path, f"{path}@{ids[0]}")] == [400, 200]
    assert (store.rollback(), store.prune(1)) == (ids[0], [ids[1]])
    assert (sgspark.load(path).counts[0], len((store.folder / "versions").entries())) == (200, 1)


@pytest.mark.usefixtures("bucket")
def test_of_two_claims_at_once_one_wins_and_a_holder_learns_that_it_was_taken_for_dead(monkeypatch):
    monkeypatch.setattr(locks, "RENEW_SECONDS", 0.1)
    work, write, together, told = (
        Location.of("s3://corpora/work"),
        Location.write,
        threading.Barrier(2),
        threading.Event(),
    )
    met = set()

    def slow_write(place, data):  # both have found the lock free before either claims it
        if place not in met:
            met.add(place)
            together.wait()
        write(place, data)

    def contend(_):
        try:
            with locks.locked(work, work) as check_held:
                assert told.wait(60)
                check_held()
                return "won"
        except sgspark.InputError:
            told.set()
            return "told"

    with monkeypatch.context() as patch, ThreadPoolExecutor(2) as pool:
        patch.setattr(Location, "write", slow_write)
        assert sorted(pool.map(contend, range(2))) == ["told", "won"]
    monkeypatch.setattr(locks, "RENEW_SECONDS", 60)
    with locks.locked(work, work) as check_held:
        work.remove()
        with pytest.raises(sgspark.InputError, match="another run"):
            check_held()
