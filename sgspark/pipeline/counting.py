"""The count stage: tokenize a corpus, count its words, and choose its vocabulary and its unset sampling settings."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from sgspark.batching import batches
from sgspark.config import Config
from sgspark.data import vocabulary as vocabularies
from sgspark.data.corpus import Corpus
from sgspark.data.defaults import complete_sampling, describe_choices
from sgspark.data.lone_words import check_company, company_in, find_lone_words
from sgspark.data.shards import estimate_bytes, estimate_triples
from sgspark.data.vocabulary import Tally
from sgspark.data.word_index import WordIndex
from sgspark.engines.protocol import Dataset, Task
from sgspark.pipeline.phrase_finding import find_phrases
from sgspark.pipeline.run import Run
from sgspark.pipeline.sources import Source
from sgspark.pipeline.tokenizing import Tokenized, tokenize
from sgspark.pipeline.word_tables import gather_tables, shuffle_by_word
from sgspark.text.phrases import Phrases

TOKENS_PER_COUNTER = 1 << 26


@dataclass(frozen=True, kw_only=True)
class Counted:
    config: Config  # with a value for every sampling setting
    fingerprint: str  # the source's
    blocks: Dataset  # of `Tokens`
    vocabulary: pa.Table
    phrases: Phrases | None
    totals: Corpus
    mean_length: float  # of the sentence that a token lies in

    @property
    def counts(self) -> np.ndarray:
        return self.vocabulary["count"].to_numpy()

    @property
    def triples(self) -> int:
        """The estimated number of triples in an epoch."""
        return estimate_triples(self.counts, self.config.sampling)

    @property
    def shard_bytes(self) -> int:
        sampling, sentences = self.config.sampling, self.totals.sentences
        if sampling.baskets and sampling.shards == "triples":  # most pairs are in the large baskets
            sentences = int(self.totals.known_tokens / self.mean_length)
        return estimate_bytes(self.counts, sentences, sampling)


def count(run: Run, source: Source) -> Counted:
    return count_tokenized(run, tokenize(run, source))


def count_tokenized(run: Run, corpus: Tokenized) -> Counted:
    limits = corpus.source.config.vocabulary
    corpus = find_phrases(run, corpus)
    with run.progress.stage("Counting"):
        parts, tally = count_words(
            run,
            corpus,
            rank=lambda counts: vocabularies.most_frequent(counts, limits.min_count, limits.max_size),
            words_needed=lambda histograms: limits.max_size,
        )
        vocabulary = vocabularies.choose_vocabulary(parts, tally, limits, corpus.tokenizer, corpus.accounts)
        del parts
        is_lone, tokens_by_length = find_words_without_company(run, corpus, vocabulary)
    return summarize(run, corpus, vocabulary, is_lone, tally, tokens_by_length)


def count_words(
    run: Run,
    corpus: Tokenized,
    rank: Callable[[pa.Table], pa.Table],
    words_needed: Callable[[Sequence[np.ndarray]], int | None],
) -> tuple[list[pa.Table], Tally]:
    """Tables of the words that could be kept, with no word in two of them, and totals over all words.

    `rank` orders one task's words by their `count`, and may leave some out. Given the histograms of those counts,
    `words_needed` says how many of the best the driver needs in all, or None for all. The others never reach it.
    """
    engine, limits = run.engine, corpus.source.config.vocabulary

    def add_up(tables: Iterable[pa.Table]) -> Iterator[tuple[Tally, pa.Table]]:
        counts = vocabularies.NO_COUNTS
        for batch in batches(tables):
            counts = vocabularies.add_counts([counts, *batch])
        yield Tally.of(counts, limits.min_count), rank(counts)

    def describe(parts: Iterable[tuple[Tally, pa.Table]]) -> Iterator[tuple[Tally, np.ndarray]]:
        return ((tally, vocabularies.histogram(ranked)) for tally, ranked in parts)

    partial_counts = engine.map(corpus.blocks, lambda blocks: map(vocabularies.count_words, batches(blocks)))
    by_word = shuffle_by_word(engine, partial_counts, corpus.tokens, TOKENS_PER_COUNTER)
    totals = engine.persist(engine.map(by_word, add_up))
    tallies, histograms = zip(*engine.gather(engine.map(totals, describe)), strict=True)
    tally = sum(tallies, Tally())
    vocabularies.check_size(tally, limits)
    needed = words_needed(histograms)
    quotas = [None] * len(histograms) if needed is None else vocabularies.quotas(histograms, needed)

    def best(task: Task, parts: Iterable[tuple[Tally, pa.Table]]) -> Iterator[pa.Table]:
        return (ranked[: quotas[task.number]] for _, ranked in parts)

    tables = gather_tables(run, engine.map_tasks(totals, best))
    engine.release(totals)
    return tables, tally


def find_words_without_company(run: Run, corpus: Tokenized, vocabulary: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    """Which words never share a sentence with another, and the tokens in sentences of each length."""
    engine = run.engine
    words = engine.share(WordIndex.of(vocabulary["word"]))
    parts = engine.map(corpus.blocks, lambda blocks: (company_in(batch, words.value) for batch in batches(blocks)))
    is_lone, tokens_by_length = find_lone_words(engine.gather(parts), vocabulary["count"].to_numpy())
    engine.release(words)
    check_company(tokens_by_length)
    return is_lone, tokens_by_length


def summarize(
    run: Run,
    corpus: Tokenized,
    vocabulary: pa.Table,
    is_lone: np.ndarray,
    tally: Tally,
    tokens_by_length: np.ndarray,
    counts_so_far: np.ndarray | None = None,
) -> Counted:
    """Drop the lone words, print the accounts, and choose the unset settings: by `counts_so_far`, if it is given."""
    source = corpus.source
    corpus.accounts.dropped_tokens["always_alone"] += vocabularies.total(vocabulary.filter(is_lone))
    vocabulary = vocabulary.filter(~is_lone) if is_lone.any() else vocabulary
    totals = vocabularies.describe_corpus(
        vocabulary, tally, len(source.files), corpus.sentences, bool(corpus.tokenizer), corpus.accounts
    )
    totals = replace(totals, columns=corpus.reader.column_names)
    run.progress.say(totals.describe())
    coverage = totals.known_tokens / totals.tokens
    run.progress.say(f"Kept {len(vocabulary):,} of {tally.words:,} words, which cover {coverage:.1%} of the tokens")

    counts = vocabulary["count"].to_numpy() if counts_so_far is None else counts_so_far
    config = source.config
    sampling = complete_sampling(config.sampling, counts, tokens_by_length, config.is_about_items, config.is_graph)
    if sampling.automatic:
        run.progress.say(describe_choices(sampling))
    return Counted(
        config=replace(source.config, sampling=sampling),
        fingerprint=source.fingerprint,
        blocks=corpus.blocks,
        vocabulary=vocabulary,
        phrases=corpus.phrases,
        totals=totals,
        mean_length=corpus.mean_length,
    )
