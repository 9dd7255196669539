from pathlib import Path

import numpy as np
import pytest
from gensim.test.utils import datapath

import sgspark
from sgspark import evaluate
from sgspark.evaluate.questions import read_analogies, read_pairs
from tests.corpora import save_model

RULES = [{}, {"restrict_vocab": 700}, {"case_insensitive": False}]


@pytest.fixture(scope="module")
def questions(tmp_path_factory):
    lines = Path(datapath("questions-words.txt")).read_text().splitlines(keepends=True)
    file = tmp_path_factory.mktemp("questions") / "questions.txt"
    file.write_text("".join(line for i, line in enumerate(lines) if line[0] == ":" or i % 15 == 0))
    return file


@pytest.fixture(scope="module")
def model(tmp_path_factory, questions):
    """Knows most of the words, some of them in two cases, and gets some analogies right."""
    random, vectors = np.random.default_rng(0), {}
    for asked in read_analogies(questions).values():
        offset = random.normal(size=16)
        for a, b, *_ in asked:
            vectors.setdefault(b, vectors.setdefault(a, random.normal(size=16)) + offset + random.normal(0, 0.7, 16))
    vectors |= {word.swapcase(): vector + random.normal(0, 0.1, 16) for word, vector in list(vectors.items())[::3]}
    vectors |= {word: random.normal(size=16) for pair in read_pairs(datapath("wordsim353.tsv")) for word in pair[:2]}
    kept = {word: vectors[word] for word in random.permutation(list(vectors))[100:].tolist()}
    return sgspark.load(save_model(tmp_path_factory.mktemp("model"), kept))


@pytest.mark.parametrize("rules", RULES)
def test_correlations_agree_with_gensim(model, rules):
    score = evaluate.word_pairs(model, datapath("wordsim353.tsv"), **rules)
    pearson, spearman, unknown = model.to_gensim().evaluate_word_pairs(datapath("wordsim353.tsv"), **rules)
    assert (score.value, score.beside["pearson"]) == pytest.approx((spearman[0], pearson[0]), abs=1e-4)
    assert (score.total, 100 - 100 * score.coverage) == pytest.approx((353, unknown))


@pytest.mark.parametrize("rules", RULES)
def test_accuracies_agree_with_gensim(model, questions, rules):
    score = evaluate.analogies(model, questions, **rules)
    accuracy, sections = model.to_gensim().evaluate_word_analogies(questions, **rules)
    assert 0.05 < score.value == accuracy < 0.95
    ours = [(round((part.value or 0) * part.covered), part.covered) for part in (*score.sections, score)]
    assert ours == [(len(part["correct"]), len(part["correct"] + part["incorrect"])) for part in sections]


def test_with_nothing_covered_there_is_no_score(tmp_path, questions):
    model = sgspark.load(save_model(tmp_path, {"zzz": (1, 0)}))
    for score in (evaluate.word_pairs(model, datapath("wordsim353.tsv")), evaluate.analogies(model, questions)):
        assert (score.value, score.covered, score.coverage, score.cells()[2]) == (None, 0, 0, "-")


@pytest.mark.parametrize(
    "text",
    [
        "# a comment\ntiger\tcat\t7.35\nlove\tsex\t6\n",
        "\ufefftiger  cat 7.35 \r\n\r\nlove sex 6",
        'Ratings\n\nWord 1,Word 2,Human (mean)\n"tiger","cat","7.35"\n,,\nlove, sex, 6\n',
        "a;b;c;\rtiger;cat;7,35;\rlove;sex;6;\r",
        ",a,b,c\n0,tiger,cat,7.35\n1,love,sex,6\n",
        "word1\tword2\tPOS\tconc\tSimLex999\ntiger\tcat\tN\t1\t7.35\nlove\tsex\tN\t2\t6\n",
    ],
)
def test_pairs_as_they_are_published_or_saved(tmp_path, text):
    (tmp_path / "pairs").write_bytes(text.encode())
    assert read_pairs(tmp_path / "pairs") == [("tiger", "cat", 7.35), ("love", "sex", 6)]


@pytest.mark.parametrize("text", ["My list of questions\n: family\na b c d\n", ": family,,,\r\n\r\na,b,c,d\r\n"])
def test_questions_as_they_are_saved(tmp_path, text):
    (tmp_path / "questions").write_bytes(text.encode())
    assert read_analogies(tmp_path / "questions") == {"family": [["a", "b", "c", "d"]]}


@pytest.mark.parametrize(
    ("read", "content", "message"),
    [
        (read_pairs, b"", "no line of two words"),
        (read_pairs, b"a b 1\nc d high\n", "line 2 of"),
        (read_pairs, b"a b n/a\nc d 1\n", "line 1 of"),
        (read_pairs, b"one,two,score\na,b,\nc,d,1\n", "line 2 of"),
        (read_pairs, b"a b 1 2\nc d 3 4\n", "which column"),
        (read_pairs, b"caf\xe9 b 1\n", "not UTF-8"),
        (read_analogies, b"a b 1\n", "no line of four words"),
        (read_analogies, b": one\na b c\na b c d\n", "line 2 of"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, read, content, message):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(sgspark.InputError, match=message):
        read(tmp_path / "file")
