"""Ids reach the vocabulary whole and exact, however their rows are written."""

import json
import random

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sgspark
from sgspark.config import Config, TokenizerConfig
from sgspark.errors import InputError
from sgspark.io.listing import find_files
from sgspark.readers.reader import Reader
from sgspark.readers.rows import Rows, to_tokens
from sgspark.text.accounts import Accounts
from sgspark.text.tokenizer import split_words, tokenize
from tests.corpora import read_corpus, sentences_of, topic_lines

SKUS = ["SKU-1", "Whole milk"]


def read_column(texts, **settings):
    """As the rows of a DataFrame are read."""
    (block,) = to_tokens(Rows(pa.table({"corpus": texts}), Accounts()), Config().updated(settings))
    return sentences_of(block), block.accounts


@pytest.fixture
def lines(tmp_path):
    def write(content, name="a.txt"):
        (tmp_path / name).write_text(content)
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    ("text", "items"),
    [
        ("['SKU-1', 'Whole milk']", SKUS),
        ("[u'SKU-1', None, ' Whole milk', nan]", SKUS),
        ("('SKU-1', 'Whole milk')", SKUS),
        ("frozenset({'SKU-1', 'Whole milk'})", SKUS),
        ('["SKU-1",null,"Whole milk"]', SKUS),
        ("['SKU-1' None\n 'Whole milk']", SKUS),
        ("array(['SKU-1', 'Whole milk'], dtype='<U10')", SKUS),
        ("[np.str_('SKU-1'), np.str_('Whole milk')]", SKUS),
        ('{SKU-1,NULL,"Whole milk"}', SKUS),
        ("[SKU-1, Whole milk]", SKUS),
        ("WrappedArray(SKU-1, Whole milk)", SKUS),
        ('c("SKU-1", "Whole milk")', SKUS),
        ("""["Ben's, large", 'a "b"', 'c\\'"d']""", ["Ben's, large", 'a "b"', "c'\"d"]),
        (r'["a\/b", "\ud83d\ude00"]', ["a/b", "😀"]),
        ("('SKU-1',)", ["SKU-1"]),
        ("[-1, 9007199254740993]", ["-1", "9007199254740993"]),
        ("[  1  22\n 333]", ["1", "22", "333"]),
        ("[ 1. nan 22.]", ["1", "22"]),
        ("[1.0, 22.0]", ["1", "22"]),
        ("[np.int64(1), np.int64(22)]", ["1", "22"]),
        ("{007,8}", ["007", "8"]),
    ],
)
def test_a_list_written_as_text_is_its_items_in_training_and_in_queries(text, items):
    assert read_column([text, "[]", None, "nan"])[0] == [items, [], [], []]
    assert sentences_of(tokenize(pa.array([text]), TokenizerConfig())) == [items]
    assert split_words(text, TokenizerConfig()) == items


@given(
    items=st.lists(st.text("aB-1é語😀,'\"\\[]{}:\x07", min_size=1), min_size=1, max_size=30),
    spelling=st.sampled_from([repr, json.dumps, lambda items: str(np.array(items))]),
)
def test_what_python_and_numpy_write_is_read_back(items, spelling):
    assert read_column([spelling(items)])[0] == [items]


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.jsonl", "a.parquet"])
@pytest.mark.parametrize("baskets", [["['SKU-1', 'SKU-2']", "['SKU-3']"], ["[10, 20]", "[30]"]])
def test_a_column_of_lists_is_found_and_read_in_any_table(tmp_path, name, baskets):
    frame, path = pd.DataFrame({"order": [1, 2], "items": baskets}), tmp_path / name
    match path.suffix:
        case ".jsonl":
            frame.to_json(path, orient="records", lines=True)
        case ".parquet":
            frame.to_parquet(path)
        case _:
            frame.to_csv(path, sep="," if name == "a.csv" else "\t")
    expected = [list(map(str, json.loads(basket.replace("'", '"')))) for basket in baskets]
    assert read_corpus(path)[0] == expected


@pytest.mark.parametrize("bad", ["['a', 'b", "[  0   1   2 ... 997 998 999]", "['a' ... 'z']", "[1.2346e+11 2.e+00]"])
def test_a_list_that_has_lost_items_stops_the_run_or_is_counted(bad):
    texts = ["['a', 'b']", bad, "['c']"]
    with pytest.raises(InputError, match=r"holds lists.*--skip-malformed"):
        read_column(texts)
    sentences, accounts = read_column(texts, skip_malformed=True)
    assert (sentences, +accounts.dropped_rows) == ([["a", "b"], ["c"]], {"malformed": 1})


@pytest.mark.parametrize("text", ["[['a', 'b'], ['c']]", "[{'sku': 'a'}]", "[(1, 2), (3, 4)]"])
def test_lists_of_lists_are_refused(text):
    with pytest.raises(InputError, match="holds lists"):
        read_column([text])


@pytest.mark.parametrize(
    "texts",
    [
        ["[Deleted]", "[Deleted]", "Well-known."],
        ["[Laughter, applause]", "Thank you.", "Good night (all)"],
        ["(He leaves, slowly.)"],
        ["[[Paris]] lies in [[France]]"],
        ["['How are you on this fine day, dear?', 'I am very well, thank you for asking.']"],
    ],
)
def test_prose_in_brackets_is_prose(texts):
    words = [split_words(text.strip("[]()"), TokenizerConfig()) for text in texts]
    assert read_column(texts)[0] == words


@pytest.mark.parametrize(
    ("content", "baskets"),
    [
        ("SKU-A-12  SKU-B-7\nsku_a.1/x\n", [["SKU-A-12", "SKU-B-7"], ["sku_a.1/x"]]),
        ("SKU-1,SKU-2,,\n", [["SKU-1", "SKU-2"]]),
        ("whole milk, rolls/buns\nwhole milk\n", [["whole milk", "rolls/buns"], ["whole milk"]]),
        ("milk, whole;Jam\nJam ; Tea\n", [["milk, whole", "Jam"], ["Jam", "Tea"]]),
        ("milk, whole\tJam\n", [["milk, whole", "Jam"]]),
        ('"milk, whole",12" pizza\n', [["milk, whole", '12" pizza']]),
        ("A b|C\n", [["A b", "C"]]),
        ("shop|1 shop|2\n" * 3, [["shop|1", "shop|2"]] * 3),
        ("shop::1,shop::2\n" * 3, [["shop::1", "shop::2"]] * 3),
    ],
)
def test_baskets_keep_their_ids_and_queries_agree(lines, content, baskets):
    sentences, accounts = read_corpus(lines(content), baskets=True)
    assert (sentences, accounts.dropped_tokens.total()) == (baskets, 0)
    stored = Config().updated({"baskets": True}).portable().tokenizer
    assert split_words(content.splitlines()[0], stored) == baskets[0]


@pytest.mark.parametrize(
    ("settings", "items"),
    [
        ({"split": "words"}, ["sku", "1", "sku", "2"]),
        ({"split": "whitespace"}, ["sku-1", "sku-2"]),
        ({"lowercase": True}, ["sku-1", "sku-2"]),
        ({"lowercase": False}, ["SKU-1", "SKU-2"]),
        ({"stop_words": ["SKU-1"]}, ["SKU-2"]),
    ],
)
def test_a_tokenizer_setting_wins_over_baskets(settings, items):
    assert read_column(["SKU-1 SKU-2"], baskets=True, **settings)[0] == [items]


def test_a_stored_tokenizer_keeps_its_meaning():
    stored = TokenizerConfig()
    assert Config(tokenizer=stored).updated({"baskets": True}).tokenizer == stored
    assert split_words("milk, jam", TokenizerConfig(pattern="[^,]+")) == ["milk", " jam"]


@pytest.mark.parametrize("separator", ",;|")
def test_spaces_around_a_patterns_matches_go(lines, separator):
    content = "milk, bread,\u00a0plum jam , \nbread,\tmilk\n".replace(",", separator)
    sentences, _ = read_corpus(lines(content), pattern=f"[^{separator}]+")
    assert sentences == [["milk", "bread", "plum jam"], ["bread", "milk"]]


@pytest.mark.parametrize(
    ("content", "settings", "split"),
    [
        ("SKU-A-12 SKU-B-7 4711\n", {}, "items"),
        ("SKU-A-12,SKU-B-7\n", {"stop_words": ["x"]}, "items"),
        ("red-wine blue-cheese\n" * 50, {}, "items"),
        ("['A', 'B']\n", {}, "items"),
        ("SKU-A-12 SKU-B-7\n", {"split": "words"}, "words"),
        ("well-known new_york\n", {}, "words"),
        ("A well-known B-52 flew at 10:30, as it did in 1984.\n" * 200, {}, "words"),
        ("COVID-19, said the doctor in charge\n" * 200, {}, "words"),
    ],
)
def test_lines_of_ids_choose_their_tokenizer(lines, content, settings, split):
    config = Reader.for_files(find_files([lines(content)]), Config().updated(settings)).config
    assert (config.tokenizer.split, config.tokenizer.lowercase) == (split, split == "words")


def test_ids_in_a_dataframe_are_never_cut_up_unasked():
    with pytest.raises(InputError, match=r"hold ids.*--split items"):
        read_column(["SKU-A-12 SKU-B-7"])
    assert read_column(["SKU-A-12 SKU-B-7"], split="items", lowercase=False)[0] == [["SKU-A-12", "SKU-B-7"]]


@pytest.mark.parametrize("separator", [" ", ",", ", ", "\t", "|", ";"])
@pytest.mark.parametrize("size", [2, 3, 4, 8])
@pytest.mark.parametrize("spelling", ["{}", "SKU-{}", "{}.5", "10000000{:02}"])
def test_baskets_of_one_size_are_not_taken_for_records(lines, separator, size, spelling):
    generator = random.Random(1)
    baskets = [[spelling.format(n) for n in sorted(generator.sample(range(60), size))] for _ in range(50)]
    assert read_corpus(lines("\n".join(map(separator.join, baskets))), baskets=True)[0] == baskets


@pytest.mark.parametrize(("spelling", "separator", "baskets"), [("SKU-{}", " ", False), ("Whole {}", ", ", True)])
def test_a_store_keeps_ids_whole_night_after_night_and_queries_agree(lines, tmp_path, spelling, separator, baskets):
    for night in range(2):
        rows = [separator.join(map(spelling.format, line.split())) for line in topic_lines(lines=1500, seed=night)]
        model = sgspark.retrain(lines("\n".join(rows)), tmp_path / "store", str(night), baskets=baskets, dim=16)
    assert (len(model), model.card.tokenizer.split) == (200, "items")
    first, second = spelling.format("t0w0"), spelling.format("t0w1")
    np.testing.assert_allclose(model.embed(first), model[first])
    np.testing.assert_allclose(model.embed(first + separator + second), (model[first] + model[second]) / 2, atol=1e-6)


def test_the_estimator_leaves_the_tokenizer_of_baskets_unset():
    from sgspark.ml import Word2Vec

    assert Config().updated(Word2Vec(baskets=True).settings()).tokenizer.split == "items"
    assert Config().updated(Word2Vec(baskets=True, split="words").settings()).tokenizer.split == "words"
