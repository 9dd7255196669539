"""The Spark jobs that turn a corpus into a prepared folder. The corpus is read and tokenized once."""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyspark import RDD, StorageLevel

from sgspark.config import Config
from sgspark.data import counting, sentences
from sgspark.data.hashing import hash_words
from sgspark.data.prepared import Prepared, check_trainable, write_tables
from sgspark.data.sampling import SamplingTables
from sgspark.data.shards import Shard, estimate_bytes, estimate_triples, shard_count, write_shards
from sgspark.data.tokenizer import Tokens
from sgspark.folders import Output
from sgspark.manifest import write_manifest
from sgspark.progress import Progress, Update
from sgspark.records import Corpus
from sgspark.spark.exchange import batches, exchange, pack, unpack
from sgspark.spark.jobs import Jobs
from sgspark.spark.sources import Source
from sgspark.storage import Location, size_text

TOKENS_PER_COUNTER = 1 << 26
COUNTS = "counts"  # the kept words reach the driver through this folder, so spark.driver.maxResultSize is no limit


@dataclass(frozen=True)
class Counted:
    """A corpus that has been read and counted. The executors hold its tokens on their disks."""

    config: Config
    blocks: RDD[Tokens]
    vocabulary: pa.Table
    totals: Corpus

    @property
    def counts(self) -> np.ndarray:
        return self.vocabulary["count"].to_numpy()

    @property
    def triples(self) -> int:
        return estimate_triples(self.counts, self.config.sampling)

    @property
    def shard_bytes(self) -> int:
        return estimate_bytes(self.counts, self.totals.sentences, self.config.sampling)


@contextlib.contextmanager
def counted(jobs: Jobs, source: Source, config: Config, work: Location, progress: Progress) -> Iterator[Counted]:
    blocks = source.blocks(jobs).persist(StorageLevel.DISK_ONLY)
    try:
        with progress.stage("Tokenizing") as update:
            sizes = jobs.collect(blocks.map(lambda block: (block.sentences, len(block.ids))), update)
        lines, tokens = sum(size[0] for size in sizes), sum(size[1] for size in sizes)
        with progress.stage("Counting") as update:
            vocabulary, tally = _count(jobs, blocks, tokens, source.tokenized, config, work / COUNTS, update)
        totals = counting.describe_corpus(vocabulary, tally, source.files, lines, source.tokenized)
        progress.say(
            f"Read {totals.tokens:,} tokens in {totals.sentences:,} sentences; kept {len(vocabulary):,} of "
            f"{totals.distinct_words:,} words, which cover {totals.known_tokens / totals.tokens:.1%} of the tokens"
        )
        yield Counted(config, blocks, vocabulary, totals)
    finally:
        (work / COUNTS).remove()
        blocks.unpersist()


def write_prepared(jobs: Jobs, corpus: Counted, output: Output, fingerprint: str, progress: Progress) -> Prepared:
    with output.filling(), progress.stage("Writing shards") as update:
        tables = SamplingTables.of(corpus.counts, corpus.config.sampling)
        digest = write_tables(output.folder, corpus.vocabulary, tables)
        shards = _write(jobs, corpus, tables, output.folder, update)
        check_trainable(shards)
        prepared = Prepared(fingerprint, corpus.config.portable(), corpus.totals, len(tables.keep), digest, shards)
        write_manifest(output.manifest, prepared)
    triples, size = sum(shard.triples for shard in shards), sum(shard.bytes for shard in shards)
    progress.say(f"Wrote {triples:,} triples in {len(shards):,} shards ({size_text(size)})")
    return prepared


def _count(
    jobs: Jobs, blocks: RDD[Tokens], tokens: int, tokenized: bool, config: Config, folder: Location, update: Update
) -> tuple[pa.Table, counting.Tally]:
    min_count, max_size = config.vocabulary.min_count, config.vocabulary.max_size

    def total(tables: Iterable[pa.Table]) -> Iterator[tuple[counting.Tally, pa.Table]]:
        counts = counting.NO_COUNTS
        for batch in batches(tables):
            counts = counting.add_counts([counts, *batch])
        yield counting.Tally.of(counts), counting.most_frequent(counts, min_count, max_size)

    partial = blocks.mapPartitions(lambda blocks: map(counting.count_words, batches(blocks)))
    parts = max(min(jobs.context.defaultParallelism, tokens >> 20), 1 + tokens // TOKENS_PER_COUNTER)
    totals = exchange(partial, lambda table: hash_words(table["word"].combine_chunks()), parts).mapPartitions(total)
    quotas = None
    if max_size and parts > 1:  # find the cut first, so that the words below it never reach the driver
        quotas = counting.quotas(jobs.collect(totals.map(lambda part: counting.histogram(part[1])), update), max_size)

    def save(parts: Iterable[tuple[int, counting.Tally, pa.Table]]) -> Iterator[counting.Tally]:
        for number, tally, kept in parts:
            (folder / str(number)).write(pack(kept[: quotas[number]] if quotas else kept))
            yield tally

    folder.make_folder()
    numbered = totals.mapPartitionsWithIndex(lambda number, part: ((number, *item) for item in part))
    tallies = jobs.collect(numbered.mapPartitions(jobs.reporting(save)), update)
    tables = [unpack((folder / str(number)).read()) for number in range(parts)]
    tally = sum(tallies, counting.Tally())
    return counting.choose_vocabulary(tables, tally, config.vocabulary, config.tokenizer if tokenized else None), tally


def _write(jobs: Jobs, corpus: Counted, tables: SamplingTables, folder: Location, update: Update) -> list[Shard]:
    sampling, tokens = corpus.config.sampling, corpus.totals.known_tokens
    shared = jobs.context.broadcast((corpus.vocabulary["word"].combine_chunks(), tables))

    def encode(blocks: Iterable[Tokens]) -> Iterator[pa.Table]:
        return (sentences.encode(batch, shared.value[0], sampling) for batch in batches(blocks))

    def number(part: Iterable[pa.Table]) -> Iterable[pa.Table]:
        return sentences.number_copies(received) if (received := list(part)) else ()

    def write(part: Iterable[tuple[int, list[pa.Table]]]) -> Iterator[Shard]:
        ((shard, received),) = part
        if received:
            yield from write_shards(folder, shard, sentences.in_order(received), shared.value[1], sampling)

    def keys(table: pa.Table) -> np.ndarray:
        return table["key"].to_numpy()

    try:
        parts = shard_count(tokens)
        tasks = min(parts, max(jobs.context.defaultParallelism, tokens // sentences.BATCH_TOKENS))
        numbered = exchange(corpus.blocks.mapPartitions(encode), keys, tasks).mapPartitions(number)
        placed = exchange(numbered, keys, parts).mapPartitionsWithIndex(lambda shard, part: [(shard, list(part))])
        return sorted(jobs.collect(placed.mapPartitions(jobs.reporting(write)), update))
    finally:
        shared.destroy()
