import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sgspark.config import TokenizerConfig, VocabularyConfig
from sgspark.data import vocabulary as counting
from sgspark.errors import InputError
from sgspark.hashing import hash_words, split_by_key
from sgspark.text.accounts import Accounts
from sgspark.text.tokenizer import tokenize


def table(counts):
    return pa.table({"word": list(counts), "count": list(counts.values())}, counting.NO_COUNTS.schema)


def vocabulary_of(lines, min_count=1, **options):
    tokenizer = TokenizerConfig(**options)
    counts = counting.count_words([tokenize(pa.array([line]), tokenizer) for line in lines])
    chosen = counting.choose_vocabulary([counts], counting.Tally.of(counts), VocabularyConfig(min_count), tokenizer)
    return dict(zip(*chosen.to_pydict().values(), strict=True))


def test_ids_follow_falling_count_then_the_word():
    assert list(vocabulary_of(["z b a z", "a b z c"], min_count=2).items()) == [("z", 3), ("a", 2), ("b", 2)]


def test_long_tokens_are_kept_whole():
    assert vocabulary_of(["x" * 40 + "a " + "x" * 40 + "b"]) == {"x" * 40 + "a": 1, "x" * 40 + "b": 1}


def test_counts_are_64_bit():
    total = counting.add_counts([table({"a": 3 * 10**9, "c": 5}), table({"a": 2 * 10**9})])
    assert counting.Tally.of(total).tokens == 5_000_000_005


@given(st.dictionaries(st.text("abc", min_size=1), st.integers(1, 5), min_size=1), st.integers(1, 7), st.integers(2, 9))
def test_a_size_cap_is_the_same_for_any_partitioning(counts, parts, cap):
    whole = table(counts)
    tables = [part for _, part in split_by_key(whole, hash_words(whole["word"].combine_chunks()), parts)]
    quotas = counting.quotas([counting.histogram(part) for part in tables], cap)
    sent = pa.concat_tables(counting.most_frequent(t, 1, None)[:quota] for t, quota in zip(tables, quotas, strict=True))
    expected = sorted(counts, key=lambda word: (-counts[word], word))[:cap]
    assert counting.most_frequent(sent, 1, cap)["word"].to_pylist() == expected
    assert min(sent["count"].to_pylist()) == counts[expected[-1]]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["", " ... "], "no words"),
        (["a b c"], "vocabulary is empty.*--min-count"),
        (["a a a"], "one distinct word"),
        (["a a b"], "only 'a' occurs 2 times"),
        (["我喜欢吃苹果，他喜欢喝咖啡。"] * 2, "no spaces between its words"),
        (["私は毎日学校へ行きます。"] * 2, "no spaces between its words"),
        (["ฉันชอบกินข้าวผัดมากที่สุด เขาชอบดื่มกาแฟตอนเช้า"] * 2, "no spaces between its words"),
    ],
)
def test_each_cause_has_its_own_message(lines, message):
    with pytest.raises(InputError, match=message):
        vocabulary_of(lines, min_count=2)


def test_segmented_chinese_is_taken_as_it_is():
    assert "中华人民共和国" in vocabulary_of(["我 喜欢 吃 苹果", "他 喜欢 喝 咖啡"] * 3 + ["中华人民共和国 成立"])
    assert "我喜欢吃苹果" in vocabulary_of(["我喜欢吃苹果 a"], segmented=True)
    with pytest.raises(InputError, match="no spaces between its words"):
        vocabulary_of(["我喜欢吃苹果 a"], split="whitespace")


def test_a_stray_clause_is_dropped():
    assert vocabulary_of(["mostly english"] * 100 + ["我喜欢吃苹果"]) == {"english": 100, "mostly": 100}


def test_every_token_that_is_not_kept_has_its_reason():
    counts = table({"a": 900, "b": 800, "我喜欢吃苹果": 4, "c": 3, "d": 2, "e": 1, "f": 1})
    accounts, tally = Accounts(rows=9), counting.Tally.of(counts, 2)
    accounts.dropped_tokens["stop_word"] = 7
    vocabulary = counting.choose_vocabulary([counts], tally, VocabularyConfig(2, 3), TokenizerConfig(), accounts)
    corpus = counting.describe_corpus(vocabulary, tally, 1, 9, True, accounts)
    assert corpus.describe().splitlines() == [
        "Read 1,718 tokens in 9 sentences from 9 rows of 1 file",
        "Dropped 18 tokens: stop word 7, over max vocab 5, unspaced 4, under min count 2",
    ]
    assert corpus.known_tokens == 1700


def test_a_vocabulary_past_the_limit_is_refused_unless_it_is_capped():
    tally = counting.Tally(words=3 * 10**9, rare_words=10**9)
    counting.check_size(tally, VocabularyConfig(max_size=10**6))
    with pytest.raises(InputError, match="2,000,000,000 words"):
        counting.check_size(tally, VocabularyConfig())
