import numpy as np
import pytest
from gensim.models import KeyedVectors

import sgspark
from sgspark.model import export
from tests.corpora import save_model


@pytest.mark.parametrize("format", export.FORMATS)
def test_gensim_reads_back_the_same_bits(tmp_path, format, monkeypatch):
    monkeypatch.setattr(export, "BLOCK_VALUES", 20)
    words = ["the", "café", "語", "new_york", "1984"]
    vectors = np.random.default_rng(0).normal(size=(5, 7)) * 10.0 ** np.arange(-12, 9, 3)
    model = sgspark.load(save_model(tmp_path / "model", dict(zip(words, vectors, strict=True))))
    model.export(tmp_path / "new" / "vectors", format)
    read = KeyedVectors.load_word2vec_format(tmp_path / "new" / "vectors", binary=format.endswith("binary"))
    assert read.index_to_key == words
    assert np.array_equal(read.vectors, model.vectors)


def test_words_with_white_space_are_refused_by_name(tmp_path):
    model = sgspark.load(save_model(tmp_path / "model", {"new york": (1,), "new_york": (2,), "a\nb": (3,)}))
    with pytest.raises(sgspark.InputError, match=r"\('new york', 'a\\nb'\)"):
        model.export(tmp_path / "vectors", "word2vec-text")
    assert not (tmp_path / "vectors").exists()


def test_a_file_is_replaced_only_on_request(tmp_path):
    model, file = sgspark.load(save_model(tmp_path / "model", {"a": (1, 0.5), "b": (0, -2)})), tmp_path / "vectors"
    file.write_text("mine")
    with pytest.raises(sgspark.InputError, match="--overwrite"):
        model.export(file, "word2vec-text")
    assert file.read_text() == "mine"
    model.export(file, "word2vec-text", overwrite=True)
    assert file.read_text() == "2 2\na 1 0.5\nb 0 -2\n"
