"""Finding phrases, a pass at a time, and joining their words."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import pyarrow as pa

from sgspark.batching import batches
from sgspark.data import collocations
from sgspark.data.collocations import Terms
from sgspark.pipeline.run import Run
from sgspark.pipeline.tokenizing import Tokenized
from sgspark.pipeline.word_tables import gather_tables, shuffle_by_word
from sgspark.text.phrases import SCHEMA, Phrases
from sgspark.text.tokenizer import Tokens

TOKENS_PER_COUNTER = 1 << 22  # most pairs occur once, so a counter holds about a row for each token
ORDER = [("pass", "ascending"), ("score", "descending"), ("first", "ascending"), ("second", "ascending")]


def find_phrases(run: Run, corpus: Tokenized) -> Tokenized:
    """`corpus`, with the phrases of every pass that its settings ask for joined."""
    if not (passes := corpus.source.config.phrases.passes):
        return corpus
    found = []
    with run.progress.stage("Finding phrases"):
        for number in range(1, passes + 1):
            found.append(_phrases_of_pass(run, corpus, number))
            if not len(found[-1]):
                break
            corpus = _join(run, corpus, Phrases(found[-1]))
    phrases = Phrases(pa.concat_tables(found))
    run.progress.say(f"Phrases found: {len(phrases.table):,}")
    return replace(corpus, phrases=phrases)


def join_phrases(run: Run, corpus: Tokenized, phrases: Phrases) -> Tokenized:
    """`corpus`, with `phrases` that are known already joined."""
    with run.progress.stage("Joining phrases"):
        return _join(run, corpus, phrases)


def _join(run: Run, corpus: Tokenized, phrases: Phrases) -> Tokenized:
    engine, shared = run.engine, run.engine.share(phrases)
    blocks = engine.persist(engine.map(corpus.blocks, lambda blocks: map(shared.value.join, blocks)))
    tokens = sum(engine.gather(engine.map(blocks, lambda blocks: (len(block.ids) for block in blocks))))
    engine.release(corpus.blocks)
    corpus.accounts.dropped_tokens["joined"] += corpus.tokens - tokens
    return replace(corpus, blocks=blocks, tokens=tokens, phrases=phrases)


def _phrases_of_pass(run: Run, corpus: Tokenized, number: int) -> pa.Table:
    """Only the frequent words, and the phrases themselves, reach the driver."""
    engine, config, tokens = run.engine, corpus.source.config.phrases, corpus.tokens

    def count(blocks: Iterable[Tokens]) -> Iterator[pa.Table]:
        return map(pa.concat_tables, batches(map(collocations.count_terms, blocks)))

    def add_up(tables: Iterable[pa.Table]) -> Iterator[Terms]:
        if received := list(tables):
            yield collocations.total_terms(received, config.min_count)

    by_word = shuffle_by_word(engine, engine.map(corpus.blocks, count), tokens, TOKENS_PER_COUNTER)
    terms = engine.persist(engine.map(by_word, add_up))
    distinct = sum(engine.gather(engine.map(terms, lambda parts: (part.distinct for part in parts))))
    if not distinct:
        return SCHEMA.empty_table()
    word_counts = gather_tables(run, engine.map(terms, lambda parts: (part.words for part in parts)))
    words = engine.share(pa.concat_tables(word_counts))

    def choose(parts: Iterable[Terms]) -> Iterator[pa.Table]:
        for part in parts:
            yield collocations.choose_phrases(part.pairs, words.value, distinct, tokens, number, config)

    phrases = pa.concat_tables(gather_tables(run, engine.map(terms, choose))).sort_by(ORDER)
    engine.release(terms)
    engine.release(words)
    return phrases
