"""Stalls, failures and kills at each storage call of each change to a store, and a full disk."""

import contextlib
import dataclasses
import errno
import itertools
import json
import random
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import sgspark
from sgspark.errors import SgsparkError
from sgspark.io.location import Location
from sgspark.io.manifest import write_manifest
from sgspark.model.catalog import Removed, Version, folder_of, log_files, read_catalog
from sgspark.store import changes
from tests.buckets import bucket  # noqa: F401
from tests.store.memory_bucket import MemoryBucket

FORMAT_2 = Path(__file__).parents[1] / "formats/2/store"
FIRST, SECOND = "2027-01-01", "2027-01-02"
OBJECTS = {f"b/store/{f.relative_to(FORMAT_2)}": f.read_bytes() for f in FORMAT_2.rglob("*") if f.is_file()}
VERSION_FILES = {file.name: file.read_bytes() for file in next(FORMAT_2.glob("versions/000002-*")).iterdir()}


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(changes, "PAUSE_SECONDS", 0)


def add(place, id, accepted=True):
    """What `retrain` does to a store. The run also removes the word `id`."""
    store = sgspark.Store(place)
    catalog = store.catalog()
    if catalog.find(id) and catalog.find(id).accepted:
        return
    with store.running():
        folder = store.new_folder(id)
        for name, content in VERSION_FILES.items():
            (folder / name).write(content)
        version = Version(id, folder.name, catalog.current, "warm", "2027", None, words=7, tokens=1, accepted=accepted)
        store.add(version, [id])


@pytest.fixture(scope="module")
def objects():
    """A store of format 2 that has since gained a refused version, and the folder of a killed run."""
    memory = MemoryBucket(OBJECTS)
    add(memory.location("b/store"), "refused", accepted=False)
    return memory.objects | {"b/store/versions/000004-killed-01234567/vocab.parquet": b""}


# Each change, and what shows that it was made.
CHANGES = {
    "add": (lambda place: add(place, "ours"), lambda catalog: catalog.current == "ours"),
    "rollback": (lambda place: sgspark.Store(place).rollback(FIRST), lambda catalog: catalog.current == FIRST),
    "promote": (lambda place: sgspark.Store(place).promote("refused"), lambda c: c.find("refused").accepted),
    "prune": (lambda place: sgspark.Store(place).prune(1), lambda catalog: any(v.pruned for v in catalog.versions)),
}
RIVALS = {
    "add": lambda place: add(place, "theirs"),
    "rollback": lambda place: sgspark.Store(place).rollback(FIRST),
    "promote": lambda place: sgspark.Store(place).promote("refused"),
    "prune": lambda place: sgspark.Store(place).prune(1),
}


def at_each_step(objects, change, event):
    """For each step of `change`, makes it in a new store with `event` there. Yields the bucket, and if it succeeded."""
    for chosen in itertools.count():
        memory, steps, thread = MemoryBucket(objects), itertools.count(), threading.current_thread()

        def step(memory=memory, steps=steps, chosen=chosen, thread=thread):
            if threading.current_thread() is thread and next(steps) == chosen:
                event(memory)

        memory.step, succeeded = step, False
        with contextlib.suppress(OSError, SgsparkError):
            change(memory.location("b/store"))
            succeeded = True
        memory.step = lambda: None
        if next(steps) <= chosen:
            assert succeeded
            return
        expire_leases(memory)
        yield memory, succeeded


def expire_leases(memory):
    for key in memory.under("b/store/_locks"):
        del memory.objects[key]


def whole_catalog(place):
    catalog = read_catalog(place)
    for version in catalog.versions:
        assert version.pruned or {entry.base_name for entry in folder_of(place, version).entries()} == {*VERSION_FILES}
    assert not catalog.find(catalog.current).pruned
    return catalog


def document(file):
    return json.loads(file.read().to_pybytes())


@pytest.mark.parametrize("rival", RIVALS)
@pytest.mark.parametrize("name", CHANGES)
def test_a_stalled_process_never_undoes_the_change_of_another(objects, name, rival):
    (change, is_made), seen = CHANGES[name], {}

    def stall(memory):
        expire_leases(memory)
        seen["was_made"] = is_made(read_catalog(memory.location("b/store")))
        with contextlib.suppress(sgspark.InputError):  # its version was pruned
            RIVALS[rival](memory.location("b/store"))
        seen["catalog"] = read_catalog(memory.location("b/store"))

    for memory, succeeded in at_each_step(objects, change, stall):
        place = memory.location("b/store")
        theirs, final = seen["catalog"], whole_catalog(place)
        for version in theirs.versions:
            now = final.find(version.id)
            assert (now.folder, now.accepted >= version.accepted) == (version.folder, True)
            assert now.pruned == version.pruned or (name == "prune" and now.pruned)
        if name == "prune" or not succeeded:
            assert final.current == theirs.current
        if name == "add":
            assert succeeded == bool(final.find("ours"))
            assert final.current == theirs.current or final.find("ours").parent == theirs.current
        elif succeeded:
            assert is_made(final) or seen["was_made"]
        assert document(place / "store.json")["current"] == final.current
        removed = {"t0w3", *(version.id for version in final.versions[2:])}
        assert removed <= set(document(place / "removed.json")["words"])


@pytest.mark.parametrize("is_killed", [False, True])
@pytest.mark.parametrize("name", CHANGES)
def test_a_change_that_fails_or_is_killed_is_whole_or_absent_and_can_be_made_again(objects, name, is_killed):
    (change, is_made), outcomes = CHANGES[name], set()

    def fail(memory):
        if is_killed:
            memory.step = lambda: fail(memory)
        raise OSError("injected")

    for memory, succeeded in at_each_step(objects, change, fail):
        place = memory.location("b/store")
        catalog = whole_catalog(place)
        assert is_made(catalog) or (catalog.current == SECOND and not succeeded)
        assert not catalog.find(document(place / "store.json")["current"]).pruned
        outcomes.add(is_made(catalog))
        change(place)
        catalog = whole_catalog(place)
        assert is_made(catalog)
        assert document(place / "store.json")["current"] == catalog.current
    assert outcomes == {False, True}


def test_a_late_write_of_the_removed_words_loses_none_even_if_its_writer_then_dies(objects):
    memory = MemoryBucket(objects)
    place = memory.location("b/store")
    late = memory.objects["b/store/removed.json"]
    add(place, "secret")
    memory.objects["b/store/removed.json"] = late
    assert sgspark.Store(place).removed() == ["refused", "secret", "t0w3"]
    add(place, "next")
    edited = document(place / "removed.json") | {"words": ["next"]}
    memory.objects["b/store/removed.json"] = json.dumps(edited).encode()
    assert sgspark.Store(place).removed() == ["next"]
    write_manifest(place / "removed.json", Removed([]))
    add(place, "last")
    assert sgspark.Store(place).removed() == ["last"]


def test_a_prune_that_stalls_while_a_run_writes_its_version_never_leaves_half_of_it(objects):
    runs = []

    def begin_a_run(memory):
        expire_leases(memory)
        folder = (store := sgspark.Store(memory.location("b/store"))).new_folder("theirs")
        for name, content in VERSION_FILES.items():
            (folder / name).write(content)
        runs.append((store, Version("theirs", folder.name, SECOND, "warm", "2027", None, 7, 1, accepted=True)))

    outcomes = set()
    for _ in at_each_step(objects, CHANGES["prune"][0], begin_a_run):
        store, version = runs.pop()
        with contextlib.suppress(sgspark.BusyError):
            store.add(version, [])
        outcomes.add(whole_catalog(store.folder).current)
    assert outcomes == {SECOND, "theirs"}


@pytest.mark.parametrize("seed", range(10))
def test_writers_in_any_order_each_make_their_change_once(monkeypatch, seed):
    """Three threads take turns of random length, and each adds a digit of its own."""
    for limit in ("ATTEMPTS", "REVISIONS_KEPT"):
        monkeypatch.setattr(changes, limit, 1000)
    memory, chance, turn = MemoryBucket(OBJECTS), random.Random(seed), threading.Condition()
    place, running, local, state = memory.location("b/store"), [1, 10, 100], threading.local(), {"turn": 1}

    def step():
        with turn:
            if state["turn"] == local.digit and chance.random() < 0.25:
                state["turn"] = chance.choice(running)
                turn.notify_all()
            turn.wait_for(lambda: state["turn"] == local.digit)

    def write(digit):
        local.digit = digit
        with turn:
            turn.wait_for(lambda: state["turn"] == digit)
        try:
            for _ in range(5):
                changes.commit(place, lambda catalog: dataclasses.replace(catalog, abandoned=catalog.abandoned + digit))
        finally:
            with turn:
                running.remove(digit)
                state["turn"] = running and running[0]
                turn.notify_all()

    memory.step = step
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(write, list(running)))
    memory.step = lambda: None
    assert read_catalog(place).abandoned == document(place / "store.json")["abandoned"] == 555


def test_the_log_stays_short_and_a_reader_makes_few_calls(objects):
    memory, calls = MemoryBucket(objects), itertools.count()
    store = sgspark.Store(memory.location("b/store"))
    for id in [FIRST, SECOND] * 20:
        store.rollback(id)
    assert (len(log_files(store.folder)), len(read_catalog(store.folder).revisions)) == (1, changes.REVISIONS_KEPT)
    memory.step = lambda: next(calls)
    assert store.current == SECOND
    assert next(calls) <= 5


def test_a_store_goes_from_a_bucket_to_a_disk_and_back(objects, tmp_path):
    for key, content in objects.items():
        if not key.endswith("/"):
            (tmp_path / key).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / key).write_bytes(content)
    sgspark.Store(tmp_path / "b/store").rollback()
    copied = {str(file.relative_to(tmp_path)): file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}
    assert sgspark.Store(MemoryBucket(objects | copied).location("b/store")).current == FIRST


@pytest.mark.usefixtures("bucket")
@pytest.mark.parametrize("stalled_at", ["_catalog/", "store.json"])
def test_a_stalled_rollback_on_s3(monkeypatch, stalled_at):
    place = Location.of("s3://corpora/b/store")
    for key, content in OBJECTS.items():
        Location.of(f"s3://corpora/{key}").write(content)

    def stall(file, record):
        if stalled_at in file.path:
            monkeypatch.setattr(changes, "write_manifest", write_manifest)
            add(place, "theirs")
        write_manifest(file, record)

    monkeypatch.setattr(changes, "write_manifest", stall)
    with pytest.raises(sgspark.BusyError) if stalled_at == "_catalog/" else contextlib.nullcontext():
        sgspark.Store(place).rollback()
    catalog = whole_catalog(place)
    assert catalog.current == document(place / "store.json")["current"] == "theirs"
    assert catalog.find("theirs").parent == (SECOND if stalled_at == "_catalog/" else FIRST)


@pytest.fixture
def on_disk(tmp_path):
    """Four accepted nights, and then five refused."""
    place = Location.of(shutil.copytree(FORMAT_2, tmp_path / "store"))
    for number in range(3, 10):
        add(place, f"night-{number}", accepted=number < 5)
    return sgspark.Store(place)


def test_refused_versions_never_push_out_accepted_ones(on_disk):
    assert on_disk.prune() == ["night-5", "night-6"]
    assert on_disk.prune(3) == [FIRST, "night-7", "night-8", "night-9"]


def test_a_dry_run_changes_nothing_and_waits_for_no_run(on_disk, objects):
    shutil.rmtree((path := Path(on_disk.folder.path)) / "_locks")
    before = {file: file.stat().st_mtime_ns for file in (path, *path.rglob("*"))}
    assert on_disk.prune(dry_run=True) == ["night-5", "night-6"]
    assert {file: file.stat().st_mtime_ns for file in (path, *path.rglob("*"))} == before
    with on_disk.running():
        assert on_disk.prune(8, dry_run=True) == ["night-5"]
    memory = MemoryBucket(objects)
    assert sgspark.Store(memory.location("b/store")).prune(2, dry_run=True) == ["refused"]
    assert memory.objects == objects


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EDQUOT])
def test_prune_works_on_a_full_disk(on_disk, monkeypatch, code):
    full, write = on_disk.folder.size(), Location.write

    def write_if_room(file, data):
        if on_disk.folder.size() + len(data) >= full:
            raise OSError(code, "no room")
        write(file, data)

    monkeypatch.setattr(Location, "write", write_if_room)
    assert on_disk.prune(9) == []
    assert on_disk.prune() == ["night-5", "night-6"]
    assert sum(not version.pruned for version in whole_catalog(on_disk.folder).versions) == 7
    assert len((on_disk.folder / "versions").entries()) == 7
