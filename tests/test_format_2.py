"""These files were written by a release, and must never be regenerated."""

import shutil
from pathlib import Path

import sgspark
from sgspark.nn import TripleDataset
from tests.corpora import write_topics

FILES = Path(__file__).parent / "formats/2"


def test_a_model_opens_with_its_phrases_and_accounts():
    model = sgspark.load(FILES / "model")
    assert model.tokenize("New York is") == model.words[1::-1] == ["new_york", "is"]
    assert model.vectors.shape == model.output_vectors.shape == (9, 3)
    assert model.card.corpus.dropped_tokens == {"joined": 40}


def test_shards_of_tokens_give_the_triples_that_they_always_gave(tmp_path):
    dataset = TripleDataset(FILES / "prepared", batch_size=1000)
    dataset.set_epoch(1)
    (batch,) = dataset
    assert (batch.contexts[:6].tolist(), batch.targets[-1].tolist()) == ([3, 0, 3, 1, 0, 3], [2, 2, 4, 7, 1, 2])
    assert (len(batch.contexts), int(batch.targets.sum())) == (525, 8789)
    assert sgspark.train(FILES / "prepared", tmp_path / "model", quiet=True).card.training.triples == 361


def test_baskets_give_the_triples_that_they_always_gave():
    """Every item had its whole basket for contexts. The same release wrote both folders from the same input."""
    drawn, stored = (TripleDataset(FILES / name, batch_size=1000) for name in ("baskets", "basket-triples"))
    for epoch in range(2):
        drawn.set_epoch(epoch)
        stored.set_epoch(epoch)
        (ours,), (theirs,) = drawn, stored
        assert ours.contexts.equal(theirs.contexts)
        assert ours.targets.equal(theirs.targets)


def test_a_store_opens_and_takes_another_night(tmp_path):
    store = shutil.copytree(FILES / "store", tmp_path / "store")
    assert (len(sgspark.load(f"{store}@2027-01-01")), len(sgspark.load(store))) == (8, 7)
    night = write_topics(tmp_path / "night.txt", topics=2, size=4, lines=520, seed=9)
    sgspark.retrain(night, store, "2027-01-03", quiet=True)
    assert [version["parent"] for version in sgspark.Store(store).versions()] == [None, "2027-01-01", "2027-01-02"]
    assert "t0w3" not in sgspark.load(store)
