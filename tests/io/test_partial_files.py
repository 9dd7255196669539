import os
import subprocess
import sys

import pytest

from sgspark.io import contents, partial_files
from sgspark.io.location import Location
from sgspark.io.outputs import staging, writing

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux says which processes share their ids")

WRITER = """
import sys
from sgspark.io.location import Location

with Location.of(sys.argv[1]).writing() as stream:
    stream.write(b"theirs")
    print("writing", flush=True)
    sys.stdin.read()
"""


def start_writer(file):
    writer = subprocess.Popen([sys.executable, "-c", WRITER, file], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert writer.stdout.readline() == b"writing\n"
    return writer


def kill_a_writer(file):
    with start_writer(file) as writer:
        writer.kill()


def partials(folder):
    return set(folder.rglob(f".*{partial_files.PARTIAL}"))


def write(file):
    with writing(Location.of(file)) as stream:
        stream.write(b"ours")


def test_a_later_write_removes_a_killed_writers_file_and_not_a_live_writers(tmp_path):
    kill_a_writer(tmp_path / "killed")
    (abandoned,) = partials(tmp_path)
    with start_writer(tmp_path / "live"):
        (live,) = partials(tmp_path) - {abandoned}
        write(tmp_path / "later")
        assert partials(tmp_path) == {live}
    assert sorted(os.listdir(tmp_path)) == ["later", "live"]
    assert (tmp_path / "live").read_bytes() == b"theirs"


def test_a_file_stays_unless_its_writer_is_proved_dead(tmp_path, monkeypatch):
    kill_a_writer(tmp_path / "killed")
    (tmp_path / f".{'0' * 32}{partial_files.PARTIAL}").touch()  # it names no writer
    before = partials(tmp_path)
    for scope in ("0123456789abcdef", None):  # another machine or container, and a system that does not say
        monkeypatch.setattr(partial_files, "_process_scope", lambda scope=scope: scope)
        write(tmp_path / "later")
        assert partials(tmp_path) == before


def test_replacing_a_result_removes_abandoned_files_from_its_subfolders(tmp_path):
    def publish():
        with staging(tmp_path / "result", contents.MLLIB, overwrite=True) as draft:
            for name in ("data/part-00000.parquet", contents.MLLIB.manifest):
                (draft / name).parent.make_folder()
                (draft / name).write(b'"sgspark_version"')

    publish()
    kill_a_writer(tmp_path / "result/data/part-00000.parquet")
    assert partials(tmp_path)
    publish()
    assert not partials(tmp_path)
