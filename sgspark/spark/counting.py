"""The Spark jobs that read, tokenize and count a corpus, and choose its vocabulary."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from pyspark import RDD, StorageLevel

from sgspark.config import Config
from sgspark.data import counting
from sgspark.data.carried import Carried, Chosen, shortlist
from sgspark.data.defaults import complete_sampling, describe_choices
from sgspark.data.ledger import Ledger
from sgspark.data.lone_words import check_company, company_in, find_lone_words
from sgspark.data.phrases import Phrases
from sgspark.data.shards import estimate_bytes, estimate_triples
from sgspark.data.tokenizer import Tokens
from sgspark.progress import Progress, Update
from sgspark.records import Corpus
from sgspark.spark.exchange import batches, by_word, counters, pack, unpack
from sgspark.spark.jobs import Jobs
from sgspark.spark.phrasing import joined, with_phrases
from sgspark.spark.sources import Source
from sgspark.storage import Location

TOKENS_PER_COUNTER = 1 << 26
COUNTS = "counts"  # the kept words reach the driver through this folder, so spark.driver.maxResultSize is no limit


@dataclass(frozen=True)
class Counted:
    """A corpus that has been read and counted. The executors hold its tokens on their disks."""

    config: Config
    blocks: RDD[Tokens]
    vocabulary: pa.Table
    totals: Corpus
    length: float  # of the sentence that a token lies in, on average
    phrases: Phrases | None = None
    chosen: Chosen | None = None  # for a store

    @property
    def counts(self) -> np.ndarray:
        return self.vocabulary["count"].to_numpy()

    @property
    def triples(self) -> int:
        return estimate_triples(self.counts, self.config.sampling)

    @property
    def shard_bytes(self) -> int:
        sampling, sentences = self.config.sampling, self.totals.sentences
        if sampling.baskets and sampling.shards == "triples":  # most pairs are in the large baskets
            sentences = int(self.totals.known_tokens / self.length)
        return estimate_bytes(self.counts, sentences, sampling)


@contextlib.contextmanager
def counted(
    jobs: Jobs,
    source: Source,
    config: Config,
    work: Location,
    progress: Progress,
    carry: Callable[[bool], Carried | None] = lambda tokenized: None,
) -> Iterator[Counted]:
    """`carry` gives what a store has counted before, once it is known whether the input is text."""

    def sizes_of(block: Tokens) -> tuple[int, int, float, Ledger]:
        lengths = np.diff(block.offsets).astype(np.float64)
        return block.sentences, len(block.ids), float((lengths**2).sum()), block.ledger or Ledger()

    with source.held as held:
        held.callback((work / COUNTS).remove)
        with progress.stage("Tokenizing") as update:
            blocks = source.blocks(jobs, update).persist(StorageLevel.DISK_ONLY)
            held.callback(blocks.unpersist)
            sizes = jobs.collect(blocks.map(sizes_of), update)
        lines, tokens, squares = (sum(size[i] for size in sizes) for i in range(3))
        ledger = sum((size[3] for size in sizes), source.ledger + Ledger())
        carried, phrases, chosen, left = carry(source.tokenized), None, None, tokens
        if carried and (phrases := carried.phrases):
            with progress.stage("Joining phrases") as update:
                blocks, left = joined(jobs, blocks, phrases, held, update)
        elif config.phrases.passes:
            with progress.stage("Finding phrases") as update:
                blocks, left, phrases = with_phrases(jobs, blocks, tokens, config.phrases, work / COUNTS, held, update)
            progress.say(f"Phrases found: {len(phrases.table):,}")
        ledger.dropped_tokens["joined"] += tokens - left
        with progress.stage("Counting") as update:
            tables, tally = _count(jobs, blocks, tokens, config, work / COUNTS, update, carried, held)
            tokenizer = config.tokenizer if source.tokenized else None
            if carried:
                chosen = carried.choose(tables, tally, config.vocabulary, tokenizer, ledger, phrases)
                vocabulary, phrases = chosen.vocabulary, chosen.phrases
            else:
                vocabulary = counting.choose_vocabulary(tables, tally, config.vocabulary, tokenizer, ledger)
            del tables
            is_lone, tokens_by_length = _lone_words(jobs, blocks, vocabulary, update)
            check_company(tokens_by_length)
            if chosen:
                is_lone &= chosen.is_new  # the others have vectors already
                chosen = chosen.without(is_lone)
            ledger.dropped_tokens["always_alone"] += counting.total(vocabulary.filter(is_lone))
            vocabulary = vocabulary.filter(~is_lone)
        totals = counting.describe_corpus(vocabulary, tally, source.files, lines, source.tokenized, ledger)
        totals = replace(totals, columns=source.columns)
        progress.say(totals.describe())
        share = totals.known_tokens / totals.tokens
        progress.say(f"Kept {len(vocabulary):,} of {tally.words:,} words, which cover {share:.1%} of the tokens")
        counts = chosen.known_counts if chosen else vocabulary["count"].to_numpy()  # a store's are of all its runs
        config = replace(config, sampling=complete_sampling(config.sampling, counts, tokens_by_length))
        if config.sampling.automatic:
            progress.say(describe_choices(config.sampling))
        yield Counted(config, blocks, vocabulary, totals, squares / tokens, phrases, chosen)


def _lone_words(jobs: Jobs, blocks: RDD[Tokens], vocabulary: pa.Table, update: Update) -> tuple[np.ndarray, np.ndarray]:
    words = jobs.context.broadcast(vocabulary["word"].combine_chunks())
    try:
        parts = blocks.mapPartitions(lambda blocks: (company_in(batch, words.value) for batch in batches(blocks)))
        return find_lone_words(jobs.collect(parts, update), vocabulary["count"].to_numpy())
    finally:
        words.destroy()


def _count(
    jobs: Jobs,
    blocks: RDD[Tokens],
    tokens: int,
    config: Config,
    folder: Location,
    update: Update,
    carried: Carried | None,
    held: contextlib.ExitStack,
) -> tuple[list[pa.Table], counting.Tally]:
    """Tables of the words that could be kept, and totals over all words."""
    min_count, max_size = config.vocabulary.min_count, config.vocabulary.max_size
    vocabulary, wanted = config.vocabulary, jobs.context.broadcast(carried.wanted) if carried else None
    if wanted:
        held.callback(wanted.destroy)

    def total(tables: Iterable[pa.Table]) -> Iterator[tuple[counting.Tally, pa.Table]]:
        counts = counting.NO_COUNTS
        for batch in batches(tables):
            counts = counting.add_counts([counts, *batch])
        tally = counting.Tally.of(counts, min_count)
        if wanted:
            yield tally, shortlist(counts, wanted.value, vocabulary)
        else:
            yield tally, counting.most_frequent(counts, min_count, max_size)

    partial = blocks.mapPartitions(lambda blocks: map(counting.count_words, batches(blocks)))
    parts = counters(tokens, jobs.context.defaultParallelism, TOKENS_PER_COUNTER)
    totals = by_word(partial, parts).mapPartitions(total)
    quotas = None
    if carried or (max_size and parts > 1):  # find the cut first, so that the words below it never reach the driver
        histograms = jobs.collect(totals.map(lambda part: counting.histogram(part[1])), update)
        quotas = counting.quotas(histograms, carried.room(histograms, vocabulary) if carried else max_size or 0)

    def save(parts: Iterable[tuple[int, counting.Tally, pa.Table]]) -> Iterator[counting.Tally]:
        for number, tally, kept in parts:
            (folder / str(number)).write(pack(kept[: quotas[number]] if quotas else kept))
            yield tally

    folder.make_folder()
    numbered = totals.mapPartitionsWithIndex(lambda number, part: ((number, *item) for item in part))
    tallies = jobs.collect(numbered.mapPartitions(jobs.reporting(save)), update)
    counting.check_size(tally := sum(tallies, counting.Tally()), config.vocabulary)
    return [unpack((folder / str(number)).read()) for number in range(parts)], tally
