"""The defaults follow the corpus, and a run that learns nothing saves nothing."""

import numpy as np
import pytest

import sgspark
from sgspark.config import SamplingConfig
from sgspark.data.defaults import complete_sampling
from sgspark.errors import InputError, UntrainedError
from tests.corpora import purity, topic_lines

ONE_THREAD = {"config": {"run.threads": 1}}


def write_baskets(file, baskets, size, topics, seed=0):
    """Each basket holds distinct items of one topic of 20."""
    random = np.random.default_rng(seed)
    rows = zip(random.integers(topics, size=baskets), random.random((baskets, 20)).argsort()[:, :size], strict=True)
    file.write_text("".join(" ".join(f"t{topic}w{item}" for item in items) + "\n" for topic, items in rows))
    return file


@pytest.mark.parametrize(("size", "topics"), [(2, 125), (2, 3), (3, 190), (8, 250)])
def test_sparse_baskets_are_learnt_at_the_defaults(tmp_path, capsys, size, topics):
    model = sgspark.train(write_baskets(tmp_path / "b.txt", 10_000, size, topics), tmp_path / "m", baskets=True)
    assert purity(model.words, model.vectors, k=10) > 0.95
    assert f"epochs {model.card.settings.sampling.epochs}, sample" in capsys.readouterr().err


def test_a_large_text_keeps_five_epochs_and_the_usual_subsampling():
    counts = 1_000_000 // np.arange(1, 100_000)
    chosen = complete_sampling(SamplingConfig(), counts, np.bincount([30], [counts.sum()]))
    assert (chosen.epochs, chosen.sample, chosen.basket_contexts) == (5, 0.001, None)
    assert chosen.as_given() == SamplingConfig()


def test_what_the_user_set_stays():
    given = SamplingConfig(epochs=1, sample=0.5, baskets=True, basket_contexts=50)
    assert complete_sampling(given, np.array([5, 5]), np.array([0, 0, 10])) == given


@pytest.mark.parametrize(
    "settings",
    [
        {"epochs": 5},
        {"epochs": 10},
        {"epochs": 12, "negatives": 5},
        {"learning_rate": 1e-4},
        {"epochs": 5, "architecture": "cbow"},
    ],
)
def test_a_run_that_learns_nothing_saves_nothing(tmp_path, settings):
    corpus = write_baskets(tmp_path / "b.txt", 4000, 2, 50)
    with pytest.raises(UntrainedError, match=r"learnt nothing.*--epochs"):
        sgspark.train(corpus, tmp_path / "m", baskets=True, **settings, **ONE_THREAD)
    assert not (tmp_path / "m").exists()


def test_a_store_does_not_begin_with_an_untrained_version(tmp_path):
    corpus, store = write_baskets(tmp_path / "b.txt", 4000, 2, 50), tmp_path / "store"
    with pytest.raises(UntrainedError):
        sgspark.retrain(corpus, store, "first", baskets=True, epochs=5, **ONE_THREAD)
    with pytest.raises(InputError):
        sgspark.load(store)
    first = sgspark.retrain(corpus, store, "first", baskets=True, **ONE_THREAD).card.settings.sampling
    night = write_baskets(tmp_path / "night.txt", 4000, 2, 50, seed=1)
    second = sgspark.retrain(night, store, "second", **ONE_THREAD).card.settings.sampling
    assert 5 < second.epochs < first.epochs  # it follows the counts of both nights
    assert second.sample == first.sample


def test_a_prepared_folder_keeps_what_was_chosen(tmp_path, capsys):
    corpus = write_baskets(tmp_path / "b.txt", 2000, 3, 10)
    for _ in range(2):
        sgspark.prepare(corpus, tmp_path / "p", baskets=True)
    assert "already prepared" in capsys.readouterr().err
    model = sgspark.train(tmp_path / "p", tmp_path / "m", epochs=None, **ONE_THREAD)
    assert len(model.card.training.epoch_loss) == len(list((tmp_path / "p/triples").iterdir())) > 5


LONE = ["hermit"] * 9 + ["echo echo"] * 5 + [f"stranger rare{n}" for n in range(6)]


def test_words_that_never_have_company_get_no_vector(tmp_path):
    (corpus := tmp_path / "c.txt").write_text("\n".join([*topic_lines(lines=500), *LONE, *["shy"] * 5, "shy t1w1"]))
    model = sgspark.train(corpus, tmp_path / "m", **ONE_THREAD)
    assert [word for word in ("hermit", "echo", "stranger", "shy") if word in model] == ["shy"]
    accounts = model.card.corpus
    assert accounts.dropped_tokens["always_alone"] == 9 + 10 + 6
    assert accounts.known_tokens == model.counts.sum() == accounts.tokens - sum(accounts.dropped_tokens.values())


def test_in_a_store_a_lone_word_waits_for_company(tmp_path):
    def night(number, more):
        (file := tmp_path / f"{number}.txt").write_text("\n".join([*topic_lines(lines=1000, seed=number), *more]))
        return sgspark.retrain(file, tmp_path / "store", f"night-{number}", **ONE_THREAD)

    assert "hermit" not in night(1, LONE)
    model = night(2, ["hermit t1w1 t1w2"])
    assert model.counts[model.get_index("hermit")] == 10
    assert "echo" not in model
