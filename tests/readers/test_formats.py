import gzip
import json
import lzma
from pathlib import Path
from unittest import mock

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import orc

from sgspark.config import InputConfig
from sgspark.errors import InputError
from sgspark.io.listing import find_files
from sgspark.io.location import Location
from sgspark.readers import lines, sizes
from sgspark.readers.columns import TEXT, Column
from sgspark.readers.tables import read_tables
from sgspark.text.accounts import Accounts
from tests.corpora import read_corpus

LINES = ["Café au lait", None, "thé vert"]
WORDS = [["café", "au", "lait"], ["thé", "vert"]]
WRITERS = {
    "jsonl": lambda table, path: Path(path).write_text("".join(f"{json.dumps(row)}\n" for row in table.to_pylist())),
    "csv": lambda table, path: table.to_pandas().to_csv(path, compression=None),
    "tsv": lambda table, path: table.to_pandas().to_csv(path, sep="\t", compression=None),
    "parquet": lambda table, path: pq.write_table(table, path, row_group_size=3),
    "orc": orc.write_table,
}


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, **columns):
    WRITERS[name.rpartition(".")[2].lower()](pa.table(columns), name)
    return name


def write_text(content, name="a.jsonl"):
    Path(name).write_text(content)
    return name


@pytest.mark.parametrize("format", WRITERS)
def test_each_format_by_its_extension_or_by_name_compressed_or_not(format):
    name = write(f"_a [1] #語.{format.upper()}", id=[1, 2, 3], Body=LINES)
    content = Path(name).read_bytes()
    for copy, data in {f"{name}.GZ": gzip.compress(content), f"{name}.xz": lzma.compress(content)}.items():
        Path(copy).write_bytes(data)
        assert read_corpus(copy)[0] == WORDS
    Path("000000_0").write_bytes(content)
    for sentences, accounts in (read_corpus(name), read_corpus("000000_0", format=format, column="body")):
        assert (sentences, accounts.rows, accounts.dropped_rows) == (WORDS, 3, {"empty": 1})


def test_parquet_as_pandas_names_and_types_it():
    pd.DataFrame({"text": pd.Categorical(LINES), "url": "x"}).to_parquet("a.parquet.gzip", compression="gzip")
    assert read_corpus("a.parquet.gzip")[0] == WORDS


def test_files_may_differ_in_format_and_in_the_case_and_place_of_the_column():
    write("a.csv", body=["a b"], id=[1])
    write("b.parquet", id=[1], BODY=pa.array(["c d"], pa.large_string()))
    write_text('{"Body": "e f"}\n{"body": "g h"}', "c.json")
    write_text("i j", "d.txt")
    assert read_corpus(".")[0] == [list(pair) for pair in ("ab", "cd", "ef", "gh", "ij")]


@pytest.mark.parametrize("format", WRITERS)
def test_a_file_that_lacks_the_column_is_named(format):
    write("a.parquet", body=["a b"])
    with pytest.raises(InputError, match=rf"b\.{format} has .*'body'"):
        read_corpus("a.parquet", write(f"b.{format}", content=["c d"]))


def test_text_and_arrays_do_not_mix_and_plain_text_has_no_columns():
    write("a.parquet", body=[["a", "b"]])
    for other in (write("b.orc", body=["c d"]), write_text("c d", "b.txt")):
        with pytest.raises(InputError, match=f"{other} is unlike the other files"):
            read_corpus("a.parquet", other)
    with pytest.raises(InputError, match=r"plain text.*no column 'body'"):
        read_corpus("b.txt", column="body")


@pytest.mark.parametrize("format", ["parquet", "orc"])
def test_a_damaged_file_is_named(format):
    path = Path(write(f"a.{format}", text=LINES))
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match=rf"cannot read .*a\.{format}"):
        read_corpus(path)


@pytest.mark.parametrize("nested", [False, True])
def test_invalid_bytes_in_parquet_stop_the_run_or_are_counted(nested):
    values = pa.array([b"a", b"b", b"\xff", b"c", b"d"]).view(pa.string())
    write("a.parquet", text=pa.ListArray.from_arrays(list(range(6)), values) if nested else values)
    with pytest.raises(InputError, match=r"a\.parquet holds bytes that are not UTF-8"):
        read_corpus("a.parquet")
    sentences, accounts = read_corpus("a.parquet", skip_undecodable=True)
    assert (sentences, accounts.dropped_rows) == ([["a"], ["b"], ["c"], ["d"]], {"undecodable": 1})


@pytest.mark.parametrize(
    ("line", "message", "reason"),
    [
        ('{"text": "cut sho', "not JSON", "malformed"),
        ('{"text": "a"} {"text": "b"}', "one object", "malformed"),
        ('"a b"', "one object", "malformed"),
        ('{"text": ["a"]}', r"types are not text \(string\)", "malformed"),
        ("[" * 5000, "not JSON", "malformed"),
        (r'{"text": "half \ud83d"}', "half of a character", "undecodable"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_json_stops_the_run_or_is_counted(line, message, reason):
    write_text(f'\ufeff{{"text": "a b"}}\r\n\r\n{line}\r\n{{"text": NaN}}\r\n{{"id": 1}}\r\n{{"text": 1984}}')
    with pytest.raises(InputError, match=rf"a\.jsonl .*{message}.*--skip-{reason}"):
        read_corpus("a.jsonl")
    sentences, accounts = read_corpus("a.jsonl", **{f"skip_{reason}": True})
    assert (sentences, accounts.dropped_rows) == ([["a", "b"], ["1984"]], {reason: 1, "empty": 2})


@pytest.mark.parametrize("indent", [None, 2])
def test_a_json_array_is_refused_even_when_bad_lines_are_skipped(indent):
    with pytest.raises(InputError, match="is a JSON array"):
        read_corpus(write_text(json.dumps([{"text": "a b"}], indent=indent), "a.json"), skip_malformed=True)


def test_a_string_among_arrays_is_not_taken_as_its_letters():
    with pytest.raises(InputError, match=r"types are not items \(array\)"):
        read_corpus(write_text('{"items": []}\n{"items": ["a", 1]}\n{"items": "abc"}'))


@given(
    rows=st.lists(st.lists(st.integers(-(2**63), 2**63 - 1) | st.none()), max_size=9)
    | st.lists(st.lists(st.text(st.characters(codec="utf-8")) | st.none()), max_size=9),
    format=st.sampled_from(["jsonl", "parquet", "orc"]),
)
def test_arrays_survive_exactly(tmp_path_factory, rows, format):
    if expected := [tokens for row in rows if (tokens := [str(token) for token in row if token is not None])]:
        sentences, accounts = read_corpus(write(f"{tmp_path_factory.getbasetemp()}/arrays.{format}", items=rows))
        assert sentences == expected
        assert accounts.dropped_tokens["null"] == sum(row.count(None) for row in rows)


@given(rows=st.integers(1, 20), step=st.integers(7, 400), format=st.sampled_from(["jsonl", "parquet", "orc"]))
def test_splits_read_every_row_once(tmp_path_factory, rows, step, format):
    values = [f"row {i} " * (1 + i % 7) for i in range(rows)]
    file = Location.of(write(f"{tmp_path_factory.getbasetemp()}/split.{format}", body=values))
    splits = [lines.Split(file, start, start + step) for start in range(0, file.info().size, step)]
    with mock.patch.object(lines, "BLOCK_BYTES", 32):
        tables = read_tables(splits, InputConfig(), {"corpus": Column("body", "string", "text")}, Accounts())
        assert [value for table in tables for value in table["corpus"].to_pylist()] == values


@pytest.mark.parametrize("format", WRITERS)
def test_a_long_value_is_cut_as_a_long_line_is_and_past_the_limit_is_refused(format, monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 64)
    value = " ".join(f"w{i}" for i in range(300))
    sentences, accounts = read_corpus(write(f"a.{format}", text=[value]))
    assert (sentences, accounts) == read_corpus(write_text(value, "a.txt"))
    assert ([word for sentence in sentences for word in sentence], accounts.rows) == (value.split(), 1)
    with pytest.raises(InputError, match="no space or line break"):
        read_corpus(write(f"b.{format}", text=["x" * 65]))
    monkeypatch.setattr(lines, "RECORD_BYTES", 1000)
    with pytest.raises(InputError, match="has a record of over"):
        read_corpus(f"a.{format}")


def test_a_ready_token_or_a_basket_past_the_limit_is_refused():
    with pytest.raises(InputError, match="a token is over 4 MiB"):
        read_corpus(write("a.parquet", items=[["x" * (lines.BLOCK_BYTES + 1)]]))
    with pytest.raises(InputError, match="a basket has 5,001 items"):
        read_corpus(write("b.parquet", items=[list(range(5001))]), baskets=True)


@pytest.mark.parametrize("as_tokens", [False, True])
def test_a_parquet_corpus_is_sized_by_its_footer(monkeypatch, as_tokens):
    monkeypatch.setattr(sizes, "MEASURED_BYTES", 0)
    lines = [" ".join(f"w{(n * step) % 997:04}" for step in range(1, 21)) + f" {n:05}" for n in range(2000)]
    pq.write_table(pa.table({"text": [line.split() for line in lines] if as_tokens else lines}), "a.parquet")
    (size,) = sizes.unpacked_sizes(find_files(["."]), InputConfig(), TEXT)
    assert size == pytest.approx(sum(map(len, lines)), rel=0.1)


def test_a_small_file_is_not_taken_for_a_small_corpus(monkeypatch):
    monkeypatch.setattr(sizes, "MEASURED_BYTES", 100_000)
    Path("a.gz").write_bytes(gzip.compress(b"a b\n" * 100))
    write("b.parquet", text=["a b " * 50_000])
    small, large = sizes.unpacked_sizes(find_files(["."]), InputConfig(), TEXT)
    assert (small, large > 200_000) == (400, True)
