"""A store on a local S3 server, and a warm start under spark-submit."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import sgspark
from sgspark.io import locks
from sgspark.io.location import Location
from tests.corpora import purity, write_topics
from tests.spark.processes import submit
from tests.spark.test_object_store import bucket  # noqa: F401


def test_a_warm_start_on_two_workers_under_spark_submit(run, topics_file, tmp_path):
    sgspark.retrain(topics_file, "store", "2027-01-01", dim=16, epochs=2, sample=0, quiet=True)
    night = write_topics(tmp_path / "night.txt", topics=11, lines=3000, seed=1)
    arguments = night, "--store=store", "--run-id=2027-01-02", "--workers=2"
    assert "Training with 2 workers" in run(submit("retrain", *arguments, spark="--master local[2]"))
    model, found = sgspark.load("store"), sgspark.Store("store").diff()
    assert (len(found.added), model.counts.sum(), found.mean_cosine > 0.98) == (20, 70_000, True)
    assert purity(model.words, model.vectors) > 0.98


@pytest.mark.usefixtures("bucket")
def test_a_store_in_a_bucket(tmp_path):
    path, store = "s3://corpora/vectors", sgspark.Store("s3://corpora/vectors")
    ids = [f"scheduled__2027-01-0{day}T00:00:00+00:00" for day in (1, 2)]
    (night := tmp_path / "night.txt").write_text("a b c\n" * 10)
    for id in (*ids, ids[1]):
        sgspark.retrain(night, path, id, epochs=1, sample=0, work_dir=tmp_path / "work", quiet=True)
    assert [sgspark.load(name).counts[0] for name in (path, f"{path}@{ids[0]}")] == [20, 10]
    assert (store.rollback(), store.prune(1)) == (ids[0], [ids[1]])
    assert (sgspark.load(path).counts[0], len((store.folder / "versions").entries())) == (10, 1)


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
