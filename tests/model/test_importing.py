"""The files from `datapath` come with gensim, and were written by word2vec.c, fastText and GloVe themselves."""

import gzip
import lzma
import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from gensim.models import KeyedVectors
from gensim.models.fasttext import load_facebook_vectors
from gensim.test.utils import datapath

import sgspark
from sgspark.model.formats import fasttext, word2vec

ROW = np.array([1, 2], "<f4").tobytes()


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def imported(content, name="vectors.txt", format=None, **options):
    Path(name).write_bytes(content)
    model = sgspark.import_vectors(name, "imported", format, **options)
    return dict(zip(model.words, model.vectors.tolist(), strict=True))


@pytest.mark.parametrize(
    ("name", "format", "peer_options"),
    [
        ("word2vec_pre_kv_c", "word2vec-text", {}),
        ("euclidean_vectors.bin", "word2vec-binary", {"binary": True}),
        ("lee_fasttext.vec", "fasttext", {}),
        ("test_glove.txt", "glove", {"no_header": True}),
    ],
)
def test_other_tools_files_are_read_as_gensim_reads_them(name, format, peer_options, monkeypatch):
    monkeypatch.setattr(word2vec, "BLOCK_BYTES", 5000)
    peer = KeyedVectors.load_word2vec_format(datapath(name), **peer_options)
    for chosen in (format, None):
        model = sgspark.import_vectors(datapath(name), "imported", chosen, overwrite=True)
        assert model.words == peer.index_to_key
        assert np.array_equal(model.vectors, peer.vectors)


@pytest.mark.parametrize("format", ["word2vec-text", "word2vec-binary", "parquet", "mllib"])
def test_an_export_comes_back_with_the_same_bits(make, format, monkeypatch):
    monkeypatch.setattr(word2vec, "BLOCK_BYTES", 64)
    spaces_and_newlines = np.frombuffer(b" \n \n\n\n\n     ", "<f4")
    model = make({"café": spaces_and_newlines, "1984": (1e-30, -0.0, 3), **{f"w{i}": (i, 0.1, 7) for i in range(20)}})
    model.export("exported", format)
    again = sgspark.import_vectors("exported", "imported", format)
    assert (again.words, again.vectors.tobytes()) == (model.words, model.vectors.tobytes())
    assert again.counts.tolist() == (model.counts * (format == "parquet")).tolist()
    assert (again.card.imported_from, again.card.training, again.output_vectors) == (format, None, None)


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf2 2\r\na 1 2 \r\nb 3 4 \r\n",
        b"2 2\ra 1 2\rb 3 4\r",
        b"\n2  2\n\n a\t1.0\t+2\n\nb   3e0 4",
        b"a 1 2\nb 3 4\n\n",
    ],
)
def test_text_as_editors_save_it(content):
    assert imported(content) == {"a": [1, 2], "b": [3, 4]}


def test_compression_encodings_and_odd_words():
    assert imported(gzip.compress(b"1 2\na " + ROW), "vectors.bin.gz") == {"a": [1, 2]}
    assert imported(lzma.compress(b"1 2\na " + ROW), "vectors.bin.XZ", overwrite=True) == {"a": [1, 2]}
    assert imported(b"caf\xe9 1\n", encoding="cp1252", overwrite=True) == {"café": [1]}
    odd = imported("the 1 2\n. . . 3 4\na\u00a0b 5 6\nThe 7 8\nnan 9 0\n".encode(), overwrite=True)
    assert list(odd) == ["the", ". . .", "a\u00a0b", "The", "nan"]
    assert imported(b"a 1\nb 2\na 3\n", keep_first=True, overwrite=True) == {"a": [1], "b": [2]}


@pytest.mark.parametrize(
    ("content", "format", "message"),
    [
        (b"", None, "holds no vectors"),
        (b"3 2\na 1 2\nb 3 4\n", None, "promises 3 words, and it holds 2"),
        (b"1 2\na 1 2\nb 3 4\n", None, "promises 1 words, and it holds 2"),
        (b"2 2\na 1 2\nb 3", None, "line 3, 'b 3', ends in 1 numbers where 2"),
        (b"a 1 2\n\nb 3 4 5\n", None, "line 3, .* 3 numbers where 2"),
        (b"a 1,5 2,5\n", None, "line 1, .* such as 0.25"),
        (b"a 1 2\nb nan 4\n", None, "'b' is NaN"),
        (b"a 1\nb 2\na 3\n", None, r"\('a'\): give --keep-first"),
        (b"caf\xe9 1\n", None, "--encoding"),
        ("a 1\n".encode("utf-16"), None, "UTF-16"),
        (b"a 1 2\n", "word2vec-text", "is `glove`"),
        (b"2 2\na 1 2\nb 3 4\n", "glove", "line 2"),
        (b"1 2\na 1.0 2.0\n", "word2vec-binary", "is `word2vec-text`"),
        (b"1 2\na " + ROW, "word2vec-text", "line 2"),
        (b"3 2\na " + ROW + b"b " + ROW, "word2vec-binary", "promises 3 words"),
        (b"2 2\na " + ROW + b"b " + ROW[:-1], "word2vec-binary", "row 2 is cut short"),
        (fasttext.MAGIC + b"\x0c\0\0\0", "word2vec-binary", "cut short"),
        (gzip.compress(b"a 1\n"), None, r"gzip: end its name in \.gz"),
        (lzma.compress(b"a 1\n"), None, r"xz: end its name in \.xz"),
        (b"PK\x03\x04\x14\0", None, "an archive: unpack it"),
        (b"\x80\x04\x95", None, "save_word2vec_format"),
        (b"<!DOCTYPE html>\n<html>", None, "a web page"),
        (b"PAR1", "parquet", "is not parquet"),
        (b"a 1\n", "mllib", "no folder `metadata`"),
    ],
)
def test_damage_is_reported_by_name_and_nothing_is_written(content, format, message):
    with pytest.raises(sgspark.InputError, match=rf"vectors\.txt.*{message}"):
        imported(content, format=format)
    assert os.listdir() == ["vectors.txt"]


@pytest.mark.parametrize("content", [lzma.compress(b"a 1\n")[:-30], b"plain text, whatever its name says"])
def test_a_damaged_xz_file_is_named(content):
    with pytest.raises(sgspark.InputError, match=r"vectors\.txt\.xz is damaged"):
        imported(content, "vectors.txt.xz")


@pytest.mark.parametrize("name", ["lee_fasttext.bin", "cp852_fasttext.bin"])
@pytest.mark.parametrize("format", [None, "fasttext", "glove"])
def test_an_old_fasttext_model_is_named(name, format):
    with pytest.raises(sgspark.InputError, match=r"bin is a model of fastText's from before.*import the \.vec"):
        sgspark.import_vectors(datapath(name), "imported", format)


def test_a_model_that_fasttext_saved_gives_what_gensim_reads_from_it():
    ours = sgspark.import_vectors(file := datapath("lee_fasttext_new.bin"), "imported")
    theirs = load_facebook_vectors(file)
    for word in ("the", "night", "nightingales", "żółć"):
        np.testing.assert_allclose(ours[word], theirs[word], atol=1e-6)


def test_a_pipe_is_named():
    reading, writing = os.pipe()
    with (
        os.fdopen(reading),
        os.fdopen(writing, "w"),
        pytest.raises(sgspark.InputError, match=r"is a pipe.*save the content"),
    ):
        sgspark.import_vectors(f"/dev/fd/{reading}", "imported")


@pytest.mark.parametrize(("name", "values"), [("vectors.bin", ROW), ("vectors.txt", b"1 2\n")])
def test_a_word_cut_inside_a_character_is_numbered_or_skipped(name, values, monkeypatch, capsys):
    monkeypatch.setattr(word2vec, "BLOCK_BYTES", 16)
    words = [b"a", b"b", b"caf\xc3", "é".encode(), b"\xe4\xb8"]
    content = b"5 2\n" + b"".join(word + b" " + values for word in words)
    with pytest.raises(sgspark.InputError, match=r"2 words that are not utf-8.*word 3, b'caf.*--skip-bad-words"):
        imported(content, name)
    assert imported(content, name, skip_bad_words=True) == {"a": [1, 2], "b": [1, 2], "é": [1, 2]}
    assert capsys.readouterr().err.startswith("Skipped 2 words that are not utf-8, of 5")


def test_a_failed_import_leaves_the_earlier_model():
    imported(b"a 1\n")
    with pytest.raises(sgspark.InputError, match="--overwrite"):
        imported(b"b 1\n")
    with pytest.raises(sgspark.InputError, match="damaged"):
        imported(gzip.compress(b"b 1\n")[:-12], "vectors.txt.gz", overwrite=True)
    assert sgspark.load("imported").words == ["a"]


def test_a_table_is_put_in_order_of_count_and_checked():
    pq.write_table(pa.table({"vector": [[1.0], [2.0]], "word": [7, 2**53 + 1], "count": [1, 5]}), "items.parquet")
    model = sgspark.import_vectors("items.parquet", "imported")
    assert (model.words, model.vectors.tolist()) == (["9007199254740993", "7"], [[2], [1]])
    pq.write_table(pa.table({"word": ["a", "b"], "vector": [[1.0], [2.0, 3.0, 4.0]]}), "items.parquet")
    with pytest.raises(sgspark.InputError, match="one length"):
        sgspark.import_vectors("items.parquet", "other")


def test_what_needs_counts_or_output_vectors_says_so():
    imported(b"a 1\nb 2\n")
    model = sgspark.load("imported")
    with pytest.raises(sgspark.InputError, match="without counts"):
        model.most_similar("a", min_count=2)
    with pytest.raises(sgspark.InputError, match="output vectors"):
        sgspark.evaluate.held_out_loss(model, [["a", "b"]])
    assert sgspark.evaluate.next_item_recall(model, [["a", "b"]]).beside == {}
