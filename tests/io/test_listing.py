import gzip
import os

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sgspark
from sgspark.config import Config
from sgspark.errors import EmptyInputError, InputError, SgsparkError
from sgspark.io.listing import find_files
from sgspark.io.location import Location
from sgspark.model.word_lists import read_words
from sgspark.pipeline import sources
from sgspark.readers.reader import Reader
from tests.corpora import read_corpus, write_topics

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
    assert find_files(["**/*"], skip=[Location.of("sub")]) == find_files(["."], skip=[Location.of("sub")])


@pytest.mark.parametrize(
    ("name", "message"),
    [("gone.txt", "does not exist"), ("*.gone", "no file matches"), ("empty", "holds no files"), ("pipe", "regular")],
)
def test_one_bad_name_stops_the_run(tmp_path, name, message):
    (tmp_path / "empty").mkdir()
    os.mkfifo("pipe")
    with pytest.raises(InputError, match=message):
        find_files(["a.txt", name])


def test_the_input_is_empty_only_if_all_of_it_is(tmp_path):
    (tmp_path / "night").mkdir()
    with pytest.raises(EmptyInputError):
        find_files(["night"])
    for names in (["night", "a.txt"], ["night", "gone"], ["night/*"]):
        with pytest.raises(InputError) as raised:
            find_files(names)
        assert raised.type is InputError
    pq.write_table(pa.table({"text": []}), "night/0.parquet")
    with pytest.raises(EmptyInputError):
        read_corpus("night")
    pq.write_table(pa.table({"text": ["a b"]}), "night/1.parquet")
    assert read_corpus("night")[0] == [["a", "b"]]


def test_the_files_of_a_delta_table_are_not_its_rows(tmp_path):
    (tmp_path / "sub/_delta_log").mkdir()
    with pytest.raises(InputError, match="is a Delta table"):
        find_files(["."])


@pytest.mark.parametrize("read", [lambda name: find_files([name]), read_words])
def test_a_pipe_is_called_a_pipe(read):
    output, into = os.pipe()
    with os.fdopen(output), os.fdopen(into, "w"):
        for name in (f"/dev/fd/{output}", "-"):
            with pytest.raises(InputError, match=f"^{name} is a pipe.*save the content to a file"):
                read(name)


def test_a_descriptor_of_a_file_stands_for_that_file(tmp_path):
    with (tmp_path / "a.txt").open() as file:
        assert find_files([f"/dev/fd/{file.fileno()}"]) == find_files(["a.txt"])


def rewrite(file):
    before = file.stat()
    file.write_bytes(file.read_bytes())
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns + 10**6))


def swap(file):
    """For a copy with the same size and time, as `rsync -t` would make."""
    before, copy = file.stat(), file.with_name("copy")
    copy.write_bytes(file.read_bytes())
    while copy.stat().st_ctime_ns == before.st_ctime_ns or copy.stat().st_mtime_ns != before.st_mtime_ns:
        os.utime(copy, ns=(before.st_atime_ns, before.st_mtime_ns))
    copy.replace(file)


CHANGES = {
    "truncated": lambda file: os.truncate(file, file.stat().st_size // 2),
    "emptied": lambda file: os.truncate(file, 0),
    "grown": lambda file: file.write_bytes(file.read_bytes() * 2),
    "deleted": os.remove,
    "rewritten": rewrite,
    "swapped": swap,
}
CONTENTS = {"in.txt": b"a b\n" * 9, "in.gz": gzip.compress(b"a b\n" * 9), "in.jsonl": b'{"text": "a b"}\n' * 9}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("name", CONTENTS)
def test_a_file_that_changes_after_it_is_listed_stops_the_reader(tmp_path, name, change):
    (tmp_path / name).write_bytes(CONTENTS[name])
    files = find_files(["a.txt", name])
    reader = Reader.for_files(files, Config())
    CHANGES[change](tmp_path / name)
    with pytest.raises(SgsparkError, match=f"{name} changed during the run"):
        list(reader.read_on_this_thread(files)[0])


def test_an_empty_file_may_not_grow_but_permissions_may_change(tmp_path):
    (tmp_path / "late.txt").touch()
    files = find_files(["a.txt", "late.txt"])
    reader = Reader.for_files(files, Config())
    (tmp_path / "a.txt").chmod(0o400)
    assert [len(block.ids) for block in reader.read_on_this_thread(files)[0]] == [1]
    (tmp_path / "late.txt").write_text("more")
    with pytest.raises(SgsparkError, match=r"late\.txt changed during the run .it had 0 bytes, and has 4"):
        reader.read_on_this_thread(files)


def test_nothing_is_published_from_a_truncated_file(tmp_path, monkeypatch):
    corpus = write_topics(tmp_path / "night.txt", lines=300)
    read_files = sources._read_files

    def truncating(*arguments):
        CHANGES["truncated"](corpus)
        return read_files(*arguments)

    monkeypatch.setattr(sources, "_read_files", truncating)
    with pytest.raises(SgsparkError, match=r"night\.txt changed during the run"):
        sgspark.retrain(corpus, "store", "1", quiet=True)
    assert not list(tmp_path.glob("store/versions/*"))
