"""What a version carries over from its parent."""

import re

import numpy as np
import pyarrow.parquet as pq
import pytest

import sgspark
from sgspark.config import Config
from sgspark.data.sentences import Sentences
from sgspark.search.exact import unit
from sgspark.store import sample, warm
from sgspark.store.difference import difference
from sgspark.training import worker
from tests.corpora import purity
from tests.store.conftest import QUICK, topic_lines

FILLER = ["a b c d"] * 10


@pytest.fixture
def toy(fresh, monkeypatch):
    """A store for nights of a few dozen tokens, which need many passes to be learnt at all."""
    monkeypatch.setitem(QUICK, "epochs", 30)
    return fresh


def counts_of(model):
    return dict(zip(model.words, model.counts.tolist(), strict=True))


def test_a_slow_word_enters_and_a_night_sent_again_counts_nothing_twice(toy):
    file = toy.file([*FILLER, "z a", "b z"])
    assert ["z" in toy.run(id, file) for id in "123"] == [False, False, True]
    before = toy.contents()
    assert counts_of(toy.run("3", file)) == {"a": 33, "b": 33, "c": 30, "d": 30, "z": 6}
    assert counts_of(toy.run("2", toy.folder / "gone.txt"))["z"] == 6
    assert toy.contents() == before


def test_the_waiting_words_are_bounded_and_old_ones_give_way(toy):
    toy.run("1", [*FILLER, "old old old x y"], config={"memory.waiting_words": 1})
    for id, waiting in (("2", "new"), ("3", "new")):
        model = toy.run(id, [*FILLER, "new new w"])
        table = pq.read_table(f"{toy.store.versions()[-1]['path']}/counts.parquet")
        assert table["word"].to_pylist() == [*model.words, waiting]
    assert counts_of(toy.run("4", [*FILLER, "new a"]))["new"] == 5


def test_counts_decay_and_stale_words_retire(fresh):
    fresh.run("1", FILLER * 10 + ["faint a"] * 6 + ["gone a"] * 40, decay=0.5, retire_after=3)
    assert counts_of(fresh.run("2", FILLER * 10)) == {"a": 173, "b": 150, "c": 150, "d": 150, "gone": 20, "faint": 3}
    assert list(fresh.run("3", FILLER * 10))[4:] == ["gone"]
    assert len(fresh.run("4", FILLER * 10)) == 4
    assert fresh.store.diff("1").retired == ["gone", "faint"]


def test_a_cap_goes_by_the_counts_of_all_nights(toy):
    toy.run("1", [*FILLER, *["a e"] * 8, *["a f"] * 7], max_vocab=5)
    model = toy.run("2", [*FILLER, "f b", "f b", *["g b"] * 6])
    assert counts_of(model) == {"a": 35, "b": 28, "c": 20, "d": 20, "f": 9}
    assert model.card.corpus.dropped_tokens == {"over_max_vocab": 6}


def test_removed_words_never_return(nights):
    model = nights.run("third", remove=["T0W0", "never_seen"])
    assert (len(model), "t0w0" in model) == (199, False)
    assert (
        model.card.corpus.tokens
        == 10_000
        == model.card.corpus.known_tokens + model.card.corpus.dropped_tokens["removed"]
    )
    folder = nights.store.versions()[-1]["path"]
    assert all(
        "'t0w0'" not in str(pq.read_table(f"{folder}/{name}.parquet").to_pydict()) for name in ("counts", "held-out")
    )
    nights.store.rollback()
    assert "t0w0" not in nights.run("fourth")
    assert "t0w0" not in nights.run("anew", topic_lines(lines=8000), from_scratch=True)


def test_the_parents_phrases_are_applied_and_lose_their_removed_words(fresh):
    def lines(*phrases):
        return [
            f"{line} {phrases[i % len(phrases)]}" if i % 5 == 0 else line
            for i, line in enumerate(topic_lines(lines=300))
        ]

    first = fresh.run("1", lines("new york", "john smith"), phrases=1, config={"phrases.threshold": 5})
    second = fresh.run("2", lines("new york", "san diego", "john smith"))
    assert second.phrases.table == first.phrases.table
    assert (counts_of(second)["new_york"], counts_of(second)["diego"], "san_diego" in second) == (50, 20, False)
    third = fresh.run("3", lines("john smith"), remove=["Smith"])
    assert ("john_smith" in third.words, third.tokenize("john smith new york")) == (
        False,
        ["john", "smith", "new_york"],
    )


@pytest.mark.parametrize(
    "change", [{"dim": 8}, {"lowercase": False}, {"phrases": 1}, {"architecture": "cbow"}, {"tokenizer": str.split}]
)
def test_a_change_that_would_spoil_the_vectors_is_refused(nights, change):
    before = nights.contents()
    with pytest.raises(sgspark.InputError, match=f"--{next(iter(change))}.*'second'.*--from-scratch"):
        nights.run("third", **change)
    assert nights.contents() == before


def test_ready_tokens_cannot_follow_text(nights):
    (file := nights.folder / "tokens.jsonl").write_text('{"tokens": ["t0w0", "t0w1"]}\n')
    with pytest.raises(sgspark.InputError, match=r"ready tokens.*--from-scratch"):
        nights.run("third", file)


def test_settings_are_inherited_but_a_relaxed_gate_is_not(nights):
    nights.run("third", window=2, decay=0.9, skip_undecodable=True, config={"gates.min_volume": 0})
    settings = sgspark.retrain(nights.file(), nights.path, "fourth", quiet=True).card.settings
    assert (settings.training.dim, settings.sampling.window, settings.input.skip_undecodable) == (16, 2, False)
    policy = nights.store.record().policy
    assert (policy.memory.decay, policy.gates.min_volume) == (0.9, 0.25)


@pytest.mark.parametrize("architecture", ["skipgram", "cbow"])
def test_new_words_find_their_place_and_absent_ones_keep_theirs(fresh, architecture):
    old = fresh.run("1", topic_lines(lines=6000), architecture=architecture, shards="tokens")
    lines = [re.sub(r"w3\b", "w99", line) for line in topic_lines(topics=5, lines=2000, seed=1)]
    new = fresh.run("2", lines)
    assert sorted(fresh.store.diff().added) == [f"t{topic}w99" for topic in range(5)]
    assert purity(new.words, new.vectors) > 0.98
    absent = [word for word in old if word[1] >= "5"]
    for matrix in ("vectors", "output_vectors"):
        before, after = (getattr(model, matrix)[model.rows_of(absent)] for model in (old, new))
        np.testing.assert_allclose(after @ after.T, before @ before.T, atol=1e-3)
        assert (unit(before) * unit(after)).sum(axis=1).min() > 0.99


def test_tiers_and_shares_follow_the_nights_own_data(nights, monkeypatch):
    seen, exposure_of = [], worker.Exposure
    monkeypatch.setattr(worker, "Exposure", lambda classes, *rest: seen.append(classes) or exposure_of(classes, *rest))
    lines = topic_lines(topics=4, lines=1000) + ["t9w19 t9w18 t9w19"] * 1000  # the rarest words until now
    nights.run("third", lines)
    _, counts = np.unique(" ".join(lines).split(), return_counts=True)
    assert np.repeat(*seen[0]).tolist() == sorted(counts, reverse=True)


def test_items_in_sessions(fresh):
    def events(seed):
        sessions = enumerate(topic_lines(lines=2000, seed=seed))
        rows = [f"{user},{i},{item.upper()}" for user, line in sessions for i, item in enumerate(line.split())]
        return fresh.file(["user,at,item", *rows]).rename(fresh.folder / f"{seed}.csv")

    fresh.run("1", events(1), user="user", item="item", baskets=True)
    model = fresh.run("2", events(2), remove=["T0W0", "t0w1"])
    assert (len(model), model.counts.sum() < 40_000, "T0W1" in model) == (199, True, True)
    assert purity([word.lower() for word in model], model.vectors) > 0.95


def test_a_row_keeps_the_part_of_its_change_that_its_history_allows():
    config = Config().updated({"sample": 0})
    before, now = np.array([0, 2, 9e6]), np.array([3, 1, 1e6])
    new, rare, frequent = warm.kept_parts(before, now, 30 * now.sum(), config)
    assert (new, frequent) == pytest.approx((1, 0.1))
    assert 0.95 < rare < 1


def test_a_rebuild_lands_in_its_parents_space(nights):
    nights.run("anew", topic_lines(lines=7000), from_scratch=True, seed=7)
    found = nights.store.diff()
    assert (found.mean_cosine > 0.95, nights.store.record().aligned) == (True, True)
    wider = nights.run("wider", topic_lines(lines=7000), from_scratch=True, dim=24)
    assert (wider.dim, nights.store.diff().mean_cosine, nights.store.record().aligned) == (24, None, False)


def test_alignment_undoes_a_rotation_and_the_moved_word_tops_the_list(nights, tmp_path):
    parent, random = nights.load("second"), np.random.default_rng(0)
    order, turn = random.permutation(200), np.linalg.qr(random.normal(size=(16, 16))).Q
    matrices = [(matrix[order] @ turn).astype(np.float32) for matrix in warm.matrices_of(parent)]
    matrices[0][7] = -matrices[0][7]
    blend = warm.Blend(vocabulary := parent.vocabulary.take(order), vocabulary["word"], matrices)
    assert blend.align_to(parent)
    inputs, outputs = (blend._rows(matrix, np.arange(200)) for matrix in (0, 1))
    np.testing.assert_allclose(np.delete(inputs, 7, 0), np.delete(parent.vectors[order], 7, 0), atol=1e-5)
    np.testing.assert_allclose(outputs, parent.output_vectors[order], atol=1e-5)
    found = difference(parent, sgspark.Embeddings(vocabulary, inputs, outputs, parent.card), 2)
    assert found.moved == [(parent.words[order[7]], pytest.approx(-1)), (found.moved[1][0], pytest.approx(1))]


def test_held_out_sentences_are_not_trained_unless_a_new_word_has_no_other():
    keys, ids = np.array([1, 2, 3, 2**63], np.uint64), np.array([0, 1, 0, 2, 0, 3, 1, 3], np.int32)
    sentences, counts = Sentences(keys, ids, np.arange(0, 9, 2)), np.array([5000, 2, 1, 2])
    taken, rest = sample.take_sample(sentences, counts, np.ones(4, bool), Config().sampling)
    assert (taken["held"].to_pylist(), rest.ids.tolist()) == ([True, False, True, False], [0, 2, 1, 3])
