import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sgspark
from sgspark.cli.main import main
from sgspark.errors import InputError, UnknownWordError
from sgspark.parts import fitting
from sgspark.search.exact import unit
from sgspark.text.features import ngram_features
from tests.corpora import topic_lines

STEMS = ["garden", "kitchen", "ποτάμι", "гора", "किताब", "winter"]
QUICK = {"dim": 16, "quiet": True, "config": {"run.threads": 1}}


def sentences(seed=0):
    """A topic's words share a stem."""
    lines = topic_lines(topics=len(STEMS), lines=2500, seed=seed)
    return [" ".join(STEMS[int(word[1])] + word[3:] for word in line.split()) for line in lines]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    sgspark.train(sentences(), folder := tmp_path_factory.mktemp("subwords") / "model", subwords="3-6", **QUICK)
    return folder


@given(st.lists(st.text("ab<é𝄞", max_size=7), max_size=5), st.integers(1, 4), st.integers(0, 3))
def test_words_share_a_key_just_where_they_share_an_ngram_of_characters(words, shortest, more):
    marked = [("start", *word, "end") for word in words]
    sizes = range(shortest, shortest + more + 1)
    grams = [[word[i : i + n] for i in range(len(word)) for n in sizes if i + n <= len(word)] for word in marked]
    offsets, keys, _ = ngram_features(words, shortest, shortest + more)
    assert np.diff(offsets).tolist() == list(map(len, grams))
    pairs = set(zip((gram for word in grams for gram in word), keys.tolist(), strict=True))
    assert len(pairs) == len({gram for gram, _ in pairs}) == len({key for _, key in pairs})


@pytest.mark.parametrize("stem", STEMS)
def test_an_unknown_word_lands_among_its_kin_in_every_query(folder, stem):
    model, word = sgspark.load(folder), f"{stem}999"
    assert word not in model
    assert all(other.startswith(stem) for other, _ in model.most_similar(word) + model.most_similar_batch([word])[0])
    assert model.most_similar(word, topn=1, score="predict")[0][0].startswith(stem)
    vector = model[word]
    for same in (model.embed(word), model.embed([word, "zzz"]), model.embed_batch([word])[0], model[[word]][0]):
        np.testing.assert_allclose(same, vector, atol=1e-6)
    assert model.similarity(word, f"{stem}1") > 0.8
    assert model.doesnt_match([word, f"{stem}1", STEMS[STEMS.index(stem) - 1]]) == STEMS[STEMS.index(stem) - 1]


def test_a_word_with_no_known_ngram_is_an_error(folder):
    model = sgspark.load(folder)
    for ask in (model.__getitem__, model.most_similar, model.embed, lambda word: model.embed_batch([word])):
        with pytest.raises(UnknownWordError):
            ask("zzz")


def test_a_finished_model_is_extended_to_the_same_vectors_which_exports_carry(folder, tmp_path):
    model = sgspark.load(folder)
    model.as_trained.save(tmp_path / "plain")
    main(["extend", str(tmp_path / "plain"), "--subwords", "3-6", "-o", str(tmp_path / "extended")])
    assert np.array_equal(sgspark.load(tmp_path / "extended").vectors, model.vectors)
    model.export(tmp_path / "vectors.bin", "word2vec-binary")
    assert np.array_equal(
        sgspark.import_vectors(tmp_path / "vectors.bin", tmp_path / "imported").vectors, model.vectors
    )
    imported = sgspark.extend(tmp_path / "imported", tmp_path / "both", subwords=(3, 6), quiet=True)
    assert imported.most_similar("winterish")[0][0].startswith("winter")
    with pytest.raises(InputError, match="two lengths from 1 to 12"):
        sgspark.extend(folder, tmp_path / "other", subwords="6-3")


def test_words_past_the_limit_are_fitted_by_the_frequent_ones(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "MOST_FITTED", 70)
    monkeypatch.setattr(fitting, "BLOCK_ROWS", 16)
    cut = sgspark.extend(folder, tmp_path / "cut", subwords="3-6", quiet=True)
    assert (unit(cut.vectors) * unit(sgspark.load(folder).vectors)).sum(axis=1).min() > 0.97


def test_a_store_trains_on_from_the_plain_vectors_and_stays_in_one_space(tmp_path):
    versions = {}
    for name, subwords in (("plain", None), ("fitted", "3-6")):
        first = sgspark.retrain(sentences(), tmp_path / name, "1", subwords=subwords, **QUICK)
        versions[name] = sgspark.retrain(sentences(1), tmp_path / name, "2", **QUICK)
    assert np.array_equal(versions["fitted"].as_trained.vectors, versions["plain"].vectors)
    assert versions["fitted"].similarity("gardening", first["gardening"]) > 0.98


@pytest.mark.parametrize(("shortest", "longest"), [(3, 6), (1, 2), (0, 0)])
def test_fasttexts_own_model_gives_fasttexts_own_vectors(tmp_path, shortest, longest):
    fasttext = pytest.importorskip("fasttext")
    (text := tmp_path / "text.txt").write_text("\n".join(sentences()[:300]))
    settings = {"dim": 8, "bucket": 5000, "epoch": 1, "minCount": 1, "thread": 12, "verbose": 0}
    theirs = fasttext.train_unsupervised(str(text), minn=shortest, maxn=longest, **settings)
    theirs.save_model(str(file := tmp_path / "model.bin"))
    ours = sgspark.import_vectors(file, tmp_path / "model")
    assert ours.words == theirs.words
    for word in ours.words + (["gardens", "горами", "𝄞é", "x"] if longest else []):
        np.testing.assert_allclose(unit(ours[word]), unit(theirs.get_word_vector(word)), atol=1e-5)
    file.write_bytes(file.read_bytes()[:3000])
    with pytest.raises(InputError, match="cut short"):
        sgspark.import_vectors(file, tmp_path / "other")
