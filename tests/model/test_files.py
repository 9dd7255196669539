import json
import pickle
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from safetensors.numpy import load_file

import sgspark
from tests.corpora import save_model

DAMAGE = {
    "missing": Path.unlink,
    "emptied": lambda file: file.write_bytes(b""),
    "truncated": lambda file: file.write_bytes(file.read_bytes()[:-4]),
    "changed": lambda file: file.write_bytes(file.read_bytes()[:-2] + b"@@"),
}


@pytest.fixture
def folder(tmp_path):
    return save_model(tmp_path / "my model #1", {"a": (1, 2, 3), "b": (4, 5, 6)})


def test_other_tools_read_the_files(folder):
    weights = {name: matrix.tolist() for name, matrix in load_file(folder / "weights.safetensors").items()}
    assert weights == {"input": [[1, 2, 3], [4, 5, 6]], "output": [[-1, -2, -3], [-4, -5, -6]]}
    assert pq.read_table(folder / "vocab.parquet").to_pydict() == {"word": ["a", "b"], "count": [2, 1]}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("name", ["model.json", "vocab.parquet", "weights.safetensors"])
def test_damage_is_reported_at_load_by_name(folder, name, damage):
    DAMAGE[damage](folder / name)
    with pytest.raises(sgspark.InputError, match=name):
        sgspark.load(folder)


def test_a_loaded_model_pickles_as_a_broadcast_needs(folder):
    model = sgspark.load(folder)
    nearest = model.most_similar("A")
    copy = pickle.loads(pickle.dumps(model))
    assert (copy.most_similar("A"), copy.words, copy.card) == (nearest, model.words, model.card)


def test_a_later_format_asks_for_an_upgrade(folder):
    card = folder / "model.json"
    card.write_text(json.dumps(json.loads(card.read_text()) | {"format_version": 99}))
    with pytest.raises(sgspark.InputError, match=r"format 99.*upgrade"):
        sgspark.load(folder)


def test_a_model_of_format_1_opens_whole():
    """These files were written by the first release, and must never be regenerated."""
    folder = Path(__file__).parents[1] / "formats/1/model"
    model = sgspark.load(folder)
    assert (model.words, model.counts.tolist()) == (["the", "café", "cat", "sat"], [4, 2, 2, 2])
    assert model.vectors.shape == model.output_vectors.shape == (4, 3)
    assert model["CAFÉ"].tolist() == load_file(folder / "weights.safetensors")["input"][1].tolist()
    assert (model.card.settings.sampling.window, len(model.card.training.epoch_loss)) == (2, 2)
