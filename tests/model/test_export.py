import json
import os

import numpy as np
import pyarrow.parquet as pq
import pytest
from gensim.models import KeyedVectors
from tensorboard.plugins.base_plugin import TBContext
from tensorboard.plugins.projector.projector_plugin import ProjectorPlugin
from werkzeug.test import Client

import sgspark
from sgspark.io import mapped_files
from tests.corpora import save_model


@pytest.mark.parametrize("format", ["word2vec-text", "word2vec-binary"])
def test_gensim_reads_back_the_same_bits(tmp_path, format, monkeypatch):
    monkeypatch.setattr(mapped_files, "BLOCK_BYTES", 80)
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


def test_parquet_holds_any_word(make, tmp_path, monkeypatch):
    monkeypatch.setattr(mapped_files, "BLOCK_BYTES", 16)
    make({"new york": (1, 2), "a\nb": (3, 4), "": (5, 6)}).export(tmp_path / "v.parquet", "parquet")
    expected = {"word": ["new york", "a\nb", ""], "count": [3, 2, 1], "vector": [[1, 2], [3, 4], [5, 6]]}
    assert pq.read_table(tmp_path / "v.parquet").to_pydict() == expected


def test_tensorboards_projector_serves_the_vectors(make, tmp_path):
    model = make({"new york": (1, 0.1), "語": (-3e-9, 4), '"q': (5, 6)})
    model.export(tmp_path / "logs", "projector")
    routes = ProjectorPlugin(TBContext(logdir=str(tmp_path / "logs"))).get_plugin_apps()
    info, tensor, labels = (
        Client(routes[f"/{r}"]).get("/?run=.&name=sgspark").data for r in ("info", "tensor", "metadata")
    )
    assert json.loads(info)["embeddings"][0]["tensorShape"] == [3, 2]
    assert tensor == model.vectors.tobytes()
    assert labels.decode() == 'word\tcount\nnew york\t3\n語\t2\n"q\t1\n'


@pytest.mark.parametrize("format", ["mllib", "projector"])
def test_a_folder_is_replaced_only_on_request_and_only_if_it_is_such_an_export(make, tmp_path, format):
    model, folder = make({"a": (1, 2)}), tmp_path / "out"
    model.export(folder, format)
    (folder / "notes").write_text("mine")
    with pytest.raises(sgspark.InputError, match="--overwrite"):
        model.export(folder, format)
    model.export(folder, format, overwrite=True)
    assert (folder / "notes").read_text() == "mine"
    with pytest.raises(sgspark.InputError, match="not sgspark's"):
        model.export(tmp_path / "model", format, overwrite=True)
    assert sorted(os.listdir(tmp_path)) == ["model", "out"]


def test_no_export_lands_on_a_models_own_file(make, tmp_path):
    with pytest.raises(sgspark.InputError, match="part of a model"):
        make({"a": (1, 2)}).export(tmp_path / "model" / "vocab.parquet", "parquet", overwrite=True)
