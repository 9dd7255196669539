import itertools

import numpy as np
import pytest
import torch

import sgspark
from sgspark.model import lookup


def test_ranking_edge_cases(make):
    model = make({"a": (1, 0), "b": (1, 0), "c": (0, 1), "z": (0, 0)})
    assert model.most_similar("a", topn=100) == [("b", 1), ("c", 0), ("z", 0)]
    assert model.most_similar("b", topn=1) == [("a", 1)]
    assert model.most_similar(np.array([10, 0]), topn=3) == [("a", 1), ("b", 1), ("c", 0)]
    assert model.most_similar("z") == [("a", 0), ("b", 0), ("c", 0)]


def test_analogies_and_similarity(make):
    model = make({"man": (1, 0, 0), "woman": (0, 2, 0), "king": (1, 0, 1), "queen": (0, 1, 1), "cat": (1, 1, 0)})
    assert model.most_similar(["king", "woman"], ["man"], topn=1)[0][0] == "queen"
    assert model.similarity("woman", "queen") == pytest.approx(0.5**0.5)


def test_queries_use_the_tokenizer(make):
    model = make({"café": (1, 0), "don't": (0, 1)})
    assert model["CAFE\u0301!"].tolist() == [1, 0]
    assert "Don’t" in model
    with pytest.raises(sgspark.UnknownWordError, match="is 2 words"):
        model["café\u00a0café"]


def test_an_unknown_word_suggests_near_spellings(make):
    with pytest.raises(KeyError, match=r"^'angle' is not in .*did you mean angel\?"):
        make({"angel": (1, 0), "snow": (0, 1)}).most_similar("angle")


def test_ready_tokens_are_not_normalized_and_an_id_is_never_a_row(make):
    model = make({"500": (1, 0), "600": (0, 1), "New York": (1, 1)}, tokenized=False)
    assert [word in model for word in (500, np.int64(600), 1, "New York", "new york")] == [1, 1, 0, 1, 0]


@pytest.mark.parametrize("query", [np.ones(3), np.array([np.nan, 1]), []])
def test_a_bad_query_is_refused(make, query):
    with pytest.raises(sgspark.InputError):
        make({"a": (1, 0), "b": (0, 1)}).most_similar(query)


@pytest.fixture
def model(make):
    """The count of `w7` is 300 - 7."""
    return make({f"w{i}": vector for i, vector in enumerate(np.random.default_rng(0).normal(size=(300, 8)))})


def same(ours, theirs):
    return [word for word, _ in ours] == [word for word, _ in theirs] and dict(ours) == pytest.approx(
        dict(theirs), abs=1e-5
    )


def test_methods_with_gensims_names_give_gensims_answers(model):
    peer, words = model.to_gensim(), ["w1", "nothing", "w20", "w1"]
    assert same(model.most_similar(["w1", "w2"], ["w3"]), peer.most_similar(["w1", "w2"], ["w3"]))
    assert same(model.analogy("w3", "w1", "w2"), peer.most_similar(["w1", "w2"], ["w3"]))
    assert same(model.most_similar(negative=["w3"]), peer.most_similar(negative=["w3"]))
    assert same(model.similar_by_word("w99", restrict_vocab=40), peer.similar_by_word("w99", restrict_vocab=40))
    assert same(model.similar_by_vector(model["w5"], 3), peer.similar_by_vector(model["w5"], 3))
    assert model.similarity("w1", "w2") == pytest.approx(peer.similarity("w1", "w2"), abs=1e-6)
    assert np.allclose(model.get_vector("w4", norm=True), peer.get_vector("w4", norm=True))
    for options in ({}, {"pre_normalize": False}, {"post_normalize": True}):
        assert np.allclose(model.get_mean_vector(words, **options), peer.get_mean_vector(words, **options), atol=1e-6)


def test_a_vector_counts_at_its_own_length(make):
    model = make({"big": (10, 0), "small": (0, 1), "x": (1, 0.1), "y": (1, 1)})
    assert model.most_similar([model["big"], model["small"]], topn=1)[0][0] == "x"
    assert model.most_similar(["big", "small"], topn=1)[0][0] == "y"


def test_mixtures_of_words_vectors_and_weights_give_gensims_answers(model):
    peer, long, short = model.to_gensim(), 3 * model["w1"], model["w2"] / 5
    terms = [None, "w3", long, [long, short], ["w4", short], [("w5", 0.3), (short, 4), "w6"], model.vectors[7:10]]
    for positive, negative in itertools.permutations(terms, 2):
        assert same(model.most_similar(positive, negative), peer.most_similar(positive, negative))
    assert same(model.analogy(short, "w3", long), peer.most_similar(["w3", long], [short]))
    assert same(model.similar_by_vector(vector=long), peer.similar_by_vector(vector=long))
    for limits in ((5, 40), (5, 0), (0,)):
        assert same(model.similar_by_word("w9", *limits), peer.similar_by_word("w9", *limits))
    assert np.allclose(model.similar_by_word("w9", None, 40), peer.similar_by_word("w9", None, 40), atol=1e-6)
    keys = ["w1", short, "nothing", "w3"]
    for options in itertools.product([None, [2, -1, 5, 0.5]], [True, False], [True, False]):
        assert np.allclose(model.get_mean_vector(keys, *options), peer.get_mean_vector(keys, *options), atol=1e-6)
    with pytest.raises(KeyError, match="nothing"):
        model.get_mean_vector(keys, ignore_missing=False)
    assert np.array_equal(model[["w2", "w1"]], peer[["w2", "w1"]])
    assert model.get_index("nothing", -1) == peer.get_index("nothing", -1)


def test_a_batch_gives_what_single_queries_give(model):
    for queries in (model.words, model.vectors):
        assert all(map(same, model.most_similar_batch(queries, 4), (model.most_similar(q, topn=4) for q in queries)))
    assert model.most_similar_batch([]) == []


def test_filters_apply_before_the_cut(model):
    everything, stock = model.most_similar("w0", topn=299), {f"w{i}" for i in range(0, 300, 7)}
    assert same(model.most_similar("w0", candidates=stock | {"gone"}), [e for e in everything if e[0] in stock][:10])
    assert same(model.most_similar("w0", min_count=280), [e for e in everything if int(e[0][1:]) <= 20][:10])
    assert {word for word, _ in model.most_similar("w0", candidates=iter(stock), min_count=280)} == {"w7", "w14"}
    assert model.most_similar("w0", candidates=["w0"]) == []


@pytest.mark.parametrize(
    ("among", "message"),
    [({"candidates": []}, "none of the"), ({"candidates": "w1"}, "not the string"), ({"min_count": 301}, "is 300")],
)
def test_a_filter_that_leaves_nothing_is_refused(model, among, message):
    with pytest.raises(sgspark.InputError, match=message):
        model.most_similar("w0", **among)


def test_unknown_words_do_not_shrink_a_mean(make):
    model = make({"a": (2, 0), "b": (0, 4)})
    assert model.embed(["a", "unknown"]).tolist() == [2, 0]
    assert model.embed("A, b... and what?").tolist() == [1, 2]
    with pytest.raises(sgspark.UnknownWordError, match="knows no word"):
        model.embed("what else")


def test_a_rare_word_or_another_case_is_suggested_too(make, monkeypatch):
    monkeypatch.setattr("sgspark.model.spelling.FREQUENT", 1)
    model = make({"the": (1,), "C++(x": (2,), "USA": (3,), "zebra\x1b": (4,)}, tokenized=False)
    for typed, meant in {"C++(y": "C++(x", "usa": "USA", "zebra": "'zebra\\x1b'"}.items():
        with pytest.raises(sgspark.UnknownWordError) as raised:
            model[typed]
        assert f"(did you mean {meant}?)" in str(raised.value)


def test_scanning_and_the_index_find_the_same_rows(model):
    assert len(model) > lookup.SCANS
    assert [model.get_index(f"W{i}") for i in range(300)] == list(range(300))


def test_torch_and_gensim_get_copies_that_they_can_change(model):
    layer, peer = model.to_torch(freeze=False), model.to_gensim()
    assert not model.to_torch().weight.requires_grad
    layer(torch.tensor(model.get_index("w7"))).sum().backward()
    torch.optim.SGD(layer.parameters(), lr=1).step()
    assert np.array_equal(layer.weight[7].detach(), model["w7"] - 1)
    peer.add_vectors(["new"], [np.ones(8)])
    peer.unit_normalize_all()
    assert (peer.get_vecattr("w7", "count"), "new" in peer, "new" in model) == (293, True, False)
