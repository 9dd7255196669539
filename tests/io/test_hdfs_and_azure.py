"""Kills and errors on storage that shows a file before it is whole, and cannot replace one in a single rename."""
# ruff: noqa: F811 (an imported fixture is named again as an argument)

import contextlib
import itertools
import threading

import pytest

import sgspark
from sgspark.io import contents, locks
from sgspark.io.location import Location
from sgspark.io.publishing import Output
from tests.corpora import save_model
from tests.io.faults import Killed
from tests.io.stand_ins import azure, hdfs  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # a killed upload is freed


@pytest.fixture(params=["hdfs", "azure"])
def storage(request):
    return request.getfixturevalue(request.param), {"hdfs": "hdfs:///a", "azure": "abfss://c@a/a"}[request.param]


def stopped_at_each_step(store, action, error=Killed, lasting=True):
    """Run `action` from the same start, failing at its first storage call, then its second... Yields after each."""
    start = dict(store.objects)
    for last in itertools.count():
        store.objects, calls = dict(start), itertools.count()

        def step(calls=calls, last=last):
            if (call := next(calls)) == last or (lasting and call > last):
                raise error

        store.step = step
        with contextlib.suppress(error, sgspark.SgsparkError):
            action()
        store.step = lambda: None
        yield
        if next(calls) <= last:
            return


def test_a_file_that_is_being_replaced_is_always_the_old_one_or_the_new(storage):
    store, root = storage
    (file := Location.of(f"{root}/removed.json")).write(b"old")
    seen = set()
    for _ in stopped_at_each_step(store, lambda: file.write(b"newer")):
        seen.add((file.info().size, file.read().to_pybytes()))
        file.remove()
        assert not file.exists()
    assert seen == {(3, b"old"), (5, b"newer")}


@pytest.mark.parametrize("fault", [{}, {"error": OSError, "lasting": False}], ids=["kill", "one error"])
def test_a_model_that_is_being_replaced_opens_and_the_rerun_tidies_up(storage, tmp_path, fault):
    store, root = storage
    output, work = Output(Location.of(f"{root}/model"), contents.MODEL, overwrite=True), Location.of("work")
    old, new = (Location.of(save_model(tmp_path / name, {name: (1, 2)})) for name in ("old", "new"))
    output.publish(old, work)
    seen = set()
    for _ in stopped_at_each_step(store, lambda: output.publish(new, work), **fault):
        seen.update(sgspark.load(output.folder).words)
        output.recover(work)
        assert [name for name in output.folder.file_names() if not name.startswith(".")] == new.file_names()
    assert seen == {"old", "new"}


def test_a_name_node_that_is_down_is_not_taken_for_a_missing_folder(hdfs):
    def refuse():
        raise ConnectionRefusedError("the name node is down")

    (file := Location.of("hdfs:///model/model.json")).write(b"{}")
    hdfs.step = refuse
    for question in (file.exists, file.read, file.parent.is_folder, file.parent.entries, file.parent.size):
        with pytest.raises(ConnectionRefusedError):
            question()


def test_a_lease_is_listed_throughout_its_renewal(storage, monkeypatch):
    store, root = storage
    monkeypatch.setattr(locks, "RENEW_SECONDS", 0.001)
    work, listings, enough = Location.of(root), [], threading.Event()

    def look():
        listings.append(tuple(name for name in store.under(work.path) if not name.endswith("/")))
        if len(listings) > 50:
            enough.set()

    with locks.locked(work, work):
        store.step = look
        assert enough.wait(60)
        assert [len(names) for names in set(listings[:50])] == [1]
