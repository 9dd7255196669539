import os

import pytest

from sgspark.data.paths import find_files
from sgspark.errors import InputError
from sgspark.storage import Location

FILES = ["a.txt", "b.md", "_SUCCESS", ".a.txt.crc", "sub/c.txt", "sub/deep/d.txt", "x[1]/e.txt", "_tmp/f.txt"]


@pytest.fixture(autouse=True)
def tree(tmp_path, monkeypatch):
    for name in FILES:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("text")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("names", "found"),
    [
        (["."], "a.txt b.md c.txt d.txt e.txt"),
        (["*.txt"], "a.txt"),
        (["**/*.txt"], "a.txt c.txt d.txt e.txt"),
        (["s?b"], "c.txt d.txt"),
        (["x[1]"], "e.txt"),
        (["x[1]/*.txt"], "e.txt"),
        (["_SUCCESS", "_tmp"], "_SUCCESS f.txt"),
        (["a.txt", "sub/../a.txt", "*.txt"], "a.txt"),
    ],
)
def test_files_folders_and_globs(names, found):
    assert [file.location.name for file in find_files(names)] == found.split()


def test_file_uris_are_literal(tmp_path):
    assert [file.location.name for file in find_files([f"file://{tmp_path}/x[1]"])] == ["e.txt"]


def test_a_link_keeps_its_name_and_a_loop_of_links_repeats_nothing(tmp_path):
    (tmp_path / "link.gz").symlink_to("b.md")
    for name in ("loop", "another"):
        (tmp_path / "sub" / name).symlink_to(".")
    assert len(find_files(["sub/**/*.txt"])) == 2
    assert [file.location.name for file in find_files(["link.gz", "sub"])] == ["link.gz", "c.txt", "d.txt"]


def test_a_broken_link_in_a_folder_is_not_skipped(tmp_path):
    (tmp_path / "sub/part.txt").symlink_to("/unmounted/part.txt")
    with pytest.raises(InputError, match=r"part\.txt does not exist"):
        find_files(["sub"])


def test_a_name_that_is_not_utf8_is_an_input_error(tmp_path):
    (tmp_path / "sub/caf\udce9.txt").write_text("text")
    for name in ("sub", "sub/caf\udce9.txt", "~nobody-at-all/a.txt"):
        with pytest.raises(InputError, match="rename"):
            find_files([name])


def test_the_runs_own_output_is_not_input():
    assert len(find_files(["."], skip=[Location.of("sub")])) == 3


@pytest.mark.parametrize(
    ("name", "message"),
    [("gone.txt", "does not exist"), ("*.gone", "no file matches"), ("empty", "holds no files"), ("pipe", "regular")],
)
def test_one_bad_name_stops_the_run(tmp_path, name, message):
    (tmp_path / "empty").mkdir()
    os.mkfifo("pipe")
    with pytest.raises(InputError, match=message):
        find_files(["a.txt", name])


def test_the_files_of_a_delta_table_are_not_its_rows(tmp_path):
    (tmp_path / "sub/_delta_log").mkdir()
    with pytest.raises(InputError, match="is a Delta table"):
        find_files(["."])
