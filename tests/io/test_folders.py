import os
import tempfile
from pathlib import Path

import pytest

from sgspark.errors import InputError, SgsparkError
from sgspark.io.contents import Contents
from sgspark.io.folders import UNFINISHED, check_room, work_folder, working_in
from sgspark.io.location import Location
from sgspark.io.publishing import Output

WORK = Location.of("work")  # only its name is used
MANIFEST = '{"sgspark_version": "0"}'


def fill(folder, **files):
    folder.mkdir(exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text)
    return Location.of(folder)


def content(folder):
    return {file.name: file.read_text() for file in folder.iterdir()}


def output(folder, overwrite=False):
    return Output(Location.of(folder), Contents("a test", "card", "weights"), overwrite)


def test_an_earlier_result_is_replaced_only_on_request_and_other_files_stay(tmp_path):
    fill(tmp_path / "model", card=MANIFEST, weights="old", notes="mine")
    staged = fill(tmp_path / "staged", card=MANIFEST, weights="new")
    with pytest.raises(InputError, match="--overwrite"):
        output(tmp_path / "model").publish(staged, WORK)
    assert content(tmp_path / "model")["weights"] == "old"
    output(tmp_path / "model", overwrite=True).publish(staged, WORK)
    assert content(tmp_path / "model") == {"card": MANIFEST, "weights": "new", "notes": "mine"}


@pytest.mark.parametrize("files", [{"notes": "mine"}, {"card": "another tool's"}, {"weights": "mine"}])
def test_a_folder_of_other_files_is_never_taken(tmp_path, files):
    fill(tmp_path / "model", **files)
    with pytest.raises(InputError, match="not sgspark's"):
        output(tmp_path / "model", overwrite=True).check_free()


def test_a_folder_left_by_a_killed_run_is_taken(tmp_path):
    fill(tmp_path / "model", weights="half", **{UNFINISHED: ""})
    output(tmp_path / "model").publish(fill(tmp_path / "staged", card=MANIFEST, weights="new"), WORK)
    assert content(tmp_path / "model") == {"card": MANIFEST, "weights": "new"}


def test_a_failed_publish_leaves_no_half_result(tmp_path):
    with pytest.raises(FileNotFoundError):
        output(tmp_path / "model").publish(fill(tmp_path / "staged", weights="new"), WORK)
    assert not (tmp_path / "model").exists()


@pytest.mark.skipif(not Path("/dev/shm").is_dir(), reason="needs a second disk")
def test_publishing_across_disks(tmp_path):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as other:
        output(tmp_path / "model").publish(fill(Path(other), card=MANIFEST, weights="new"), WORK)
    assert content(tmp_path / "model") == {"card": MANIFEST, "weights": "new"}
    assert os.listdir(tmp_path) == ["model"]


@pytest.mark.parametrize("error", [InputError, SgsparkError, KeyboardInterrupt])
@pytest.mark.parametrize("kept", [True, False])
def test_after_a_failure_the_work_folder_stays_only_if_it_holds_work(tmp_path, error, kept):
    model = Location.of(tmp_path / "new" / "parents" / "model")
    work = work_folder(model, None)

    def run():
        with working_in(work, model):
            if kept:
                (work / "shard").write(b"")
            raise error

    with pytest.raises(error):
        run()
    assert (work / "shard").exists() == kept
    assert any(tmp_path.iterdir()) == kept


def test_a_work_dir_keeps_the_users_files(tmp_path):
    model = Location.of(tmp_path / "model")
    fill(tmp_path / "scratch", notes="mine")
    with working_in(work := work_folder(model, str(tmp_path / "scratch")), model):
        (work / "shard").write(b"")
    assert content(tmp_path / "scratch") == {"notes": "mine"}


@pytest.mark.parametrize("work_dirs", [(None, None), ("a", "a"), ("a", "b"), ("a", None), (None, "a")])
def test_a_second_run_on_one_output_is_refused(tmp_path, work_dirs):
    model = Location.of(tmp_path / "new" / "model")
    first, second = (work_folder(model, name and str(tmp_path / name)) for name in work_dirs)
    with working_in(first, model):
        for _ in range(2):  # the first refusal must leave the lock in place
            with pytest.raises(InputError, match="another run"), working_in(second, model):
                pass
        assert first.exists()
    assert not os.listdir(tmp_path)


def test_an_output_whose_parent_cannot_be_written_is_locked_too(tmp_path, monkeypatch):
    model = fill(tmp_path / "mount")
    first, second = (work_folder(model, str(tmp_path / name)) for name in "ab")
    monkeypatch.setattr(os, "access", lambda path, mode: path != str(tmp_path))  # no mode would stop root
    with working_in(first, model):
        with pytest.raises(InputError, match="another run"), working_in(second, model):
            pass
        assert sorted(os.listdir(tmp_path)) == ["a", "mount"]


def test_a_run_with_a_work_dir_spares_the_work_of_one_without(tmp_path):
    model = Location.of(tmp_path / "model")
    shard = fill(Path(work_folder(model, None).path), shard="") / "shard"
    with working_in(work_folder(model, str(tmp_path / "scratch")), model):
        pass
    assert shard.exists()


def test_a_disk_too_small_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"needs about 5000\.0 TB"):
        check_room(Location.of(tmp_path / "shards"), 5 * 10**15, "")


def test_a_file_appears_whole_or_not_at_all(tmp_path):
    file = Location.of(tmp_path / "a #1 [é].gz")
    file.write(b"old")

    def fail():
        with file.writing() as stream:
            stream.write(b"half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fail()
    assert content(tmp_path) == {"a #1 [é].gz": "old"}
