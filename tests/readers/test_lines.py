import bz2
import gzip
import itertools
import lzma
from unittest import mock

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sgspark.config import InputConfig
from sgspark.errors import InputError
from sgspark.io.listing import find_files
from sgspark.io.location import Location
from sgspark.readers import lines
from tests.corpora import read_corpus

CLEAN = "café au lait\nthé vert\n"


def lines_of(splits, encoding="utf-8"):
    return [line.strip() for block in lines.read_lines(splits, encoding) for line in block.to_pylist() if line.strip()]


def read(file, **options):
    config, files = InputConfig(**options), find_files([file])
    lines.check_not_empty(files)
    return lines_of(itertools.chain(*lines.plan_splits(files, config, 2)), config.encoding)


@pytest.mark.parametrize(
    ("name", "content", "encoding"),
    [
        ("a.txt", CLEAN.replace("\n", "\r\n").encode(), "utf-8"),
        ("a.txt", CLEAN.replace("\n", "\r").encode(), "utf-8"),
        ("a.txt", CLEAN.replace("\n", "\n\n \n").rstrip().encode(), "utf-8"),
        ("a.txt", CLEAN.encode("utf-16"), "utf-16"),
        ("a.txt", CLEAN.encode("cp1252"), "cp1252"),
        ("a.txt.GZ", gzip.compress(CLEAN[:13].encode()) + gzip.compress(CLEAN[13:].encode()), "utf-8"),
        ("a.txt.gz", gzip.compress(CLEAN.encode("cp1252")), "cp1252"),
        ("a.bz2", bz2.compress(CLEAN.encode()), "utf-8"),
        ("a.xz", lzma.compress(CLEAN.encode()), "utf-8"),
        ("a.zst", pa.compress(CLEAN.encode(), "zstd", asbytes=True), "utf-8"),
        ("_a [1] #2: 語%20.txt", CLEAN.encode(), "utf-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_as_users_save_them(tmp_path, name, content, encoding):
    (tmp_path / name).write_bytes(content)
    assert read(tmp_path / name, encoding=encoding) == CLEAN.splitlines()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", CLEAN.encode("cp1252"), "not utf-8 text.*--encoding"),
        ("a.txt", "plain".encode("utf-16-le"), "NUL bytes.*--encoding"),
        ("a.gz", gzip.compress(CLEAN.encode())[:-12], "cannot read"),
        ("a.xz", lzma.compress(CLEAN.encode())[:-30], "cannot read"),
        ("a.XLSX", b"PK", "save it as CSV"),
        ("a.tar.gz", b"?", "unpack it"),
        ("a.txt", b"", "0 bytes"),
        ("a.txt", b"x" * (lines.BLOCK_BYTES + 1), "no space or line break"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unreadable_files_are_named(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message) as raised:
        read(tmp_path / name)
    assert name in str(raised.value)


@pytest.mark.parametrize(("encoding", "bad"), [("utf-8", b"\xe9"), ("cp1252", b"\x81"), ("utf-16-le", b"\x00\xd8")])
def test_lines_that_do_not_decode_can_be_skipped_and_are_counted(tmp_path, encoding, bad):
    (tmp_path / "a.txt").write_bytes("é a\nb ".encode(encoding) + bad + " c\n...\n\nd".encode(encoding))
    with pytest.raises(InputError, match=r"a\.txt is not .*--skip-undecodable"):
        read_corpus(tmp_path, encoding=encoding)
    sentences, accounts = read_corpus(tmp_path, encoding=encoding, skip_undecodable=True)
    assert sentences == [["é", "a"], ["d"]]
    assert (accounts.rows, accounts.dropped_rows) == (4, {"undecodable": 1, "no_tokens": 1})


def test_a_table_can_be_read_as_text_on_request(tmp_path):
    (tmp_path / "a.csv").write_text("a,b\n")
    assert read(tmp_path / "a.csv", format="text") == ["a,b"]


@given(
    written=st.lists(st.lists(st.text("aé語", min_size=1, max_size=3), max_size=20).map(" ".join), min_size=1),
    end=st.sampled_from(["\n", "\r\n", "\r"]),
    step=st.integers(1, 90),
)
def test_splits_change_neither_the_tokens_nor_where_long_lines_are_cut(tmp_path_factory, written, end, step):
    path = tmp_path_factory.getbasetemp() / "split.txt"
    size, file = path.write_bytes(end.join(written).encode()), Location.of(path)
    with mock.patch.object(lines, "BLOCK_BYTES", 32):
        whole = lines_of([lines.Split(file)])
        assert lines_of(lines.Split(file, start, start + step) for start in range(0, size, step)) == whole
    assert " ".join(whole).split() == " ".join(written).split()
    assert {line for line in written if 0 < len(line.encode()) < 31} <= set(whole)


def test_large_files_are_divided_and_small_ones_share_tasks(tmp_path):
    (tmp_path / "large.txt").write_text("a b\n" * 2**20)
    for i in range(100):
        (tmp_path / f"small{i}.txt").write_text("c d")
    tasks = lines.plan_splits(find_files([tmp_path]), InputConfig(), 4)
    assert 3 <= len(tasks) <= 5
    assert lines_of(itertools.chain(*tasks)) == ["a b"] * 2**20 + ["c d"] * 100
