"""Files whose names pass them off as a corpus."""

import gzip

import pytest

import sgspark
from sgspark.errors import InputError
from tests.corpora import read_corpus, save_model

RECORDS = {
    "JSON Lines": '{{"id": {n}, "text": "a b"}}',
    "MovieLens 1M": "{n}::1{n}::5::17000000{n}",
    "MovieLens titles": "{n}::Toy Story ({n})::Comedy|Drama",
    "MovieLens 100k": "{n}\t1{n}\t3\t8812509{n}",
    "ratings": "{n},1{n},4.5",
    "ratings between spaces": "{n} 1{n} 4",
    "clicks": "u{n},i{n},2024-01-31T12:00:{n}Z",
    "numbered sentences": "{n}\tThe cat sat, and the dog too.",
    "labelled sentences": "spam\tWin {n} pounds and a car today",
    "Hive": "u{n}\x01i{n}",
    "bars": "{n}|milk|2",
}


def rows(template):
    return "".join(template.format(n=n) + "\n" for n in range(10, 40))


@pytest.mark.parametrize("name", ["part-00000", "ratings.dat", "a.txt.gz"])
@pytest.mark.parametrize("kind", RECORDS)
def test_records_are_not_read_as_prose_unless_asked(tmp_path, name, kind):
    content = rows(RECORDS[kind]).encode()
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    (tmp_path / "prose.txt").write_text("a b\n")
    with pytest.raises(InputError, match=rf"{name} is plain text.*--format {'jsonl' if 'JSON' in kind else 'csv'}"):
        read_corpus(tmp_path)
    assert len(read_corpus(tmp_path, format="text", split="words")[0]) == 31


@pytest.mark.parametrize("content", ["user,item\n" + rows("u{n},i{n}"), '[\n  {\n    "text": "a b"\n  }\n]\n'])
def test_a_header_or_a_json_document_gives_records_away(tmp_path, content):
    (tmp_path / "a.txt").write_text(content)
    with pytest.raises(InputError, match="--format"):
        read_corpus(tmp_path)


@pytest.mark.parametrize(
    "template",
    [
        "Well, the cat sat on mat number {n}",
        "In 19{n}, the cat sat; the dog, too",
        "{n} In the beginning was the word",
        "order {n} was sent",
        "{{{{cite}}}} said {n}",
        "\tAn indented paragraph, number {n}",
        "use std::vector or std::map {n} times",
    ],
)
def test_prose_is_never_refused(tmp_path, template):
    (tmp_path / "a.txt").write_text(rows(template))
    assert len(read_corpus(tmp_path)[0]) == 30


@pytest.mark.parametrize("separator", [None, "::"])
def test_two_colons_are_a_separator(tmp_path, separator):
    (tmp_path / "ratings.dat").write_text('1::"a::b"::5::1700000060\n1::10::5::1700000000\n2::c:d, e::1::1700000000\n')
    settings = {"input.header": False, "input.separator": separator, "user": "1", "item": "2", "time": "4"}
    assert sorted(read_corpus(tmp_path, format="csv", **settings)[0]) == [["10", "a::b"], ["c:d, e"]]


@pytest.mark.parametrize(
    ("format", "name"),
    [
        ("word2vec-text", "vectors.txt"),
        ("word2vec-text", "vectors.tsv"),
        ("word2vec-binary", "vectors.bin"),
        ("parquet", "vectors.parquet"),
        ("mllib", "mllib"),
        ("projector", "projector"),
        (None, "model"),
    ],
)
def test_sgsparks_own_output_is_no_corpus_even_among_many_files(tmp_path, format, name):
    (corpus := tmp_path / "corpus").mkdir()
    for number in range(250):
        (corpus / f"day-{number}.txt").write_text("a b\n")
    model = save_model(tmp_path / "model" if format else corpus / name, {"a": [0.5, -0.25], "b": [1.5, 2.0]})
    if format:
        sgspark.load(model).export(corpus / name, format)
    with pytest.raises(InputError, match=rf"corpus/{name}.* not a corpus.*--format"):
        read_corpus(corpus, skip_undecodable=True)
