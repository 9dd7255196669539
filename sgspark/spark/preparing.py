"""The Spark jobs that turn a corpus into a prepared folder. The corpus is read and tokenized once."""

from collections.abc import Callable, Iterable, Iterator

import pyarrow as pa
from pyspark import RDD, StorageLevel

from sgspark.config import Config
from sgspark.data import counting, sentences
from sgspark.data.hashing import hash_words
from sgspark.data.prepared import Prepared, check_trainable, write_tables
from sgspark.data.sampling import SamplingTables
from sgspark.data.shards import Shard, estimate_bytes, shard_count, write_shards
from sgspark.data.tokenizer import Tokens
from sgspark.folders import Output, check_room
from sgspark.manifest import write_manifest
from sgspark.progress import Progress, Update
from sgspark.records import Corpus
from sgspark.spark.exchange import batches, exchange
from sgspark.spark.jobs import Jobs
from sgspark.spark.sources import Source
from sgspark.storage import Location, size_text

TOKENS_PER_COUNTER = 1 << 26


def prepare_corpus(
    jobs: Jobs,
    source: Source,
    output: Output,
    config: Config,
    fingerprint: str,
    progress: Progress,
    check_words: Callable[[int], None] = lambda words: None,
) -> Prepared:
    """`check_words` may refuse the vocabulary's size, before any shard is written."""
    blocks = source.blocks(jobs).persist(StorageLevel.DISK_ONLY)
    try:
        with progress.stage("Tokenizing") as update:
            sizes = jobs.collect(blocks.map(lambda block: (block.sentences, len(block.ids))), update)
        with progress.stage("Counting") as update:
            vocabulary, tally = _count(jobs, blocks, sum(size[1] for size in sizes), source.tokenized, config, update)
        corpus = counting.describe_corpus(vocabulary, tally, source.files, sum(s[0] for s in sizes), source.tokenized)
        progress.say(
            f"Read {corpus.tokens:,} tokens in {corpus.sentences:,} sentences; kept {len(vocabulary):,} of "
            f"{corpus.distinct_words:,} words, which cover {corpus.known_tokens / corpus.tokens:.1%} of the tokens"
        )
        check_words(len(vocabulary))
        counts = vocabulary["count"].to_numpy()
        size = estimate_bytes(counts, corpus.sentences, config.sampling)
        check_room(
            output.folder, size, "use a larger disk (--work-dir when training), or fewer --epochs or --negatives"
        )
        with output.filling(), progress.stage("Writing shards") as update:
            tables = SamplingTables.of(counts, config.sampling)
            digest = write_tables(output.folder, vocabulary, tables)
            shards = _write(jobs, blocks, vocabulary, tables, corpus, output.folder, config, update)
            check_trainable(shards)
            prepared = Prepared(fingerprint, config.portable(), corpus, len(vocabulary), digest, shards)
            write_manifest(output.manifest, prepared)
    finally:
        blocks.unpersist()
    triples, size = sum(shard.triples for shard in shards), sum(shard.bytes for shard in shards)
    progress.say(f"Wrote {triples:,} triples in {len(shards):,} shards ({size_text(size)})")
    return prepared


def _count(
    jobs: Jobs, blocks: RDD[Tokens], tokens: int, tokenized: bool, config: Config, update: Update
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
    if max_size and parts > 1:  # find the cut first, so that the words below it never reach the driver
        histograms = jobs.collect(totals.map(lambda part: counting.histogram(part[1])), update)
        quotas = counting.quotas(histograms, max_size)
        totals = totals.mapPartitionsWithIndex(lambda i, part: ((t, counting.head(c, quotas[i])) for t, c in part))
    tallies, tables = zip(*jobs.collect(totals, update), strict=True)
    tally = sum(tallies, counting.Tally())
    return counting.choose_vocabulary(tables, tally, config.vocabulary, config.tokenizer if tokenized else None), tally


def _write(
    jobs: Jobs,
    blocks: RDD[Tokens],
    vocabulary: pa.Table,
    tables: SamplingTables,
    corpus: Corpus,
    folder: Location,
    config: Config,
    update: Update,
) -> list[Shard]:
    sampling, parts = config.sampling, shard_count(corpus.known_tokens)
    shared = jobs.context.broadcast((vocabulary["word"].combine_chunks(), tables))

    def encode(blocks: Iterable[Tokens]) -> Iterator[pa.Table]:
        return (sentences.encode(batch, shared.value[0], sampling) for batch in batches(blocks))

    def number(part: Iterable[pa.Table]) -> Iterable[pa.Table]:
        return sentences.number_copies(received) if (received := list(part)) else ()

    def write(shard: int, part: Iterable[pa.Table]) -> Iterator[Shard]:
        if received := list(part):
            yield from write_shards(folder, shard, sentences.in_order(received), shared.value[1], sampling)

    def keys(table: pa.Table) -> pa.Array:
        return table["key"].to_numpy()

    try:
        tasks = min(parts, max(jobs.context.defaultParallelism, corpus.known_tokens // sentences.BATCH_TOKENS))
        numbered = exchange(blocks.mapPartitions(encode), keys, tasks).mapPartitions(number)
        return sorted(jobs.collect(exchange(numbered, keys, parts).mapPartitionsWithIndex(write), update))
    finally:
        shared.destroy()
