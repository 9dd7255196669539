from xml.etree import ElementTree

import numpy as np
import pytest

import sgspark
from sgspark.reporting import wordmap
from tests.corpora import purity, save_model


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    random = np.random.default_rng(0)
    topics = random.normal(size=(10, 20))
    vectors = {f"t{i % 10}w{i // 10}": topics[i % 10] + random.normal(0, 0.3, 20) for i in range(200)}
    return sgspark.load(save_model(tmp_path_factory.mktemp("model"), vectors))


def labels(file):
    texts = ElementTree.parse(file).iter("{http://www.w3.org/2000/svg}text")
    return {text.text: (float(text.get("x")), float(text.get("y"))) for text in texts}


def test_the_frequent_words_are_drawn_with_their_topics_together(model, tmp_path):
    sgspark.plot(model, tmp_path / "map.svg")
    drawn = labels(tmp_path / "map.svg")
    assert list(drawn) == model.words[:150]
    on_a_sphere = np.column_stack([list(drawn.values()), np.full(150, 1e5)])  # so that cosines follow distances
    assert purity(list(drawn), on_a_sphere) > 0.85


def test_given_words_are_drawn_with_their_neighbours(model, tmp_path):
    sgspark.plot(model, tmp_path / "map.svg", ["T1W19", "t2w0"], k=3)
    neighbours = {word for found in model.most_similar_batch(["t1w19", "t2w0"], 3) for word, _ in found}
    assert set(labels(tmp_path / "map.svg")) == {"t1w19", "t2w0", *neighbours}


@pytest.mark.parametrize("words", [["$\\frac$"], ["<b>&", "$x$", "語", "_a"]])
def test_any_word_stays_text_even_on_a_map_with_no_spread(tmp_path, words):
    model = sgspark.load(save_model(tmp_path / "model", dict.fromkeys(words, (0,))))
    sgspark.plot(model, tmp_path / "map.svg")
    assert list(labels(tmp_path / "map.svg")) == words


def test_a_letter_that_no_font_has_is_named(tmp_path):
    model = sgspark.load(save_model(tmp_path / "model", {"\U00017000": (1,)}))
    with pytest.warns(UserWarning, match="no installed font has \U00017000"):
        sgspark.plot(model, tmp_path / "map.PNG")
    assert (tmp_path / "map.PNG").read_bytes().startswith(b"\x89PNG")


def test_too_many_words_are_refused_at_once(model, tmp_path, monkeypatch):
    monkeypatch.setattr(wordmap, "MOST_MAP_WORDS", 100)
    with pytest.raises(sgspark.InputError, match="1 to 100 words"):
        sgspark.plot(model, tmp_path / "map.svg")
