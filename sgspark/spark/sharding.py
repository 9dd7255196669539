"""The Spark jobs that turn a counted corpus into a prepared folder."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from sgspark.data import sentences
from sgspark.data.carried import CARRIED
from sgspark.data.drawing import Drawer
from sgspark.data.phrases import write_phrases
from sgspark.data.prepared import MANIFEST, Prepared, check_trainable, write_tables
from sgspark.data.sample import NO_SAMPLE, SAMPLE, split_off
from sgspark.data.sampling import SamplingTables
from sgspark.data.shards import Shard, shard_count, write_shards
from sgspark.data.tokenizer import Tokens
from sgspark.manifest import write_manifest
from sgspark.progress import Progress, Update
from sgspark.records import write_table
from sgspark.spark.counting import Counted
from sgspark.spark.exchange import batches, exchange
from sgspark.spark.jobs import Jobs
from sgspark.storage import Location, size_text


def write_prepared(jobs: Jobs, corpus: Counted, folder: Location, fingerprint: str, progress: Progress) -> Prepared:
    """Write into the empty `folder`, the manifest last."""
    with progress.stage("Writing shards") as update:
        tables = SamplingTables.of(corpus.counts, corpus.config.sampling)
        digest = write_tables(folder, corpus.vocabulary, tables)
        shards, placed, sample = _write(jobs, corpus, tables, folder, update)
        check_trainable(shards)
        totals = replace(corpus.totals, lone_tokens=corpus.totals.known_tokens - placed)
        phrases = write_phrases(folder, corpus.phrases)
        prepared = Prepared(fingerprint, corpus.config.portable(), totals, len(tables.keep), digest, shards, phrases)
        if corpus.chosen:
            counts = write_table(folder / CARRIED, corpus.chosen.counts)
            prepared = replace(prepared, counts=counts, sample=write_table(folder / SAMPLE, sample))
        write_manifest(folder / MANIFEST, prepared)
    if totals.lone_tokens:
        progress.say(f"Kept tokens that make no pair, being alone in their sentence: {totals.lone_tokens:,}")
    triples, files = sum(shard.triples for shard in shards), {shard.path: shard.bytes for shard in shards}
    what = "the tokens of " * (corpus.config.sampling.shards == "tokens")
    where = f"{len(files):,} shard{'s' * (len(files) > 1)}"
    progress.say(f"Wrote {what}{triples:,} triples in {where} ({size_text(sum(files.values()))})")
    return prepared


def _write(
    jobs: Jobs, corpus: Counted, tables: SamplingTables, folder: Location, update: Update
) -> tuple[list[Shard], int, pa.Table]:
    """The shards, the number of tokens in sentences that make a pair, and for a store a sample of those."""
    sampling, tokens = corpus.config.sampling, corpus.totals.known_tokens
    for_sample = corpus.chosen and (corpus.counts, corpus.chosen.is_new)
    shared = jobs.context.broadcast((corpus.vocabulary["word"].combine_chunks(), Drawer(tables, sampling), for_sample))

    def encode(blocks: Iterable[Tokens]) -> Iterator[pa.Table]:
        return (sentences.encode(batch, shared.value[0], sampling) for batch in batches(blocks))

    def number(part: Iterable[pa.Table]) -> Iterable[pa.Table]:
        return sentences.number_copies(received) if (received := list(part)) else ()

    def write(part: Iterable[tuple[int, list[pa.Table]]]) -> Iterator[tuple[list[Shard], int, pa.Table | None]]:
        ((shard, received),) = part
        if received:
            ordered = sentences.in_order(received)
            size, sample = len(ordered.ids), None
            if shard == 0 and shared.value[2]:
                sample, ordered = split_off(ordered, *shared.value[2], config=sampling)
            yield list(write_shards(folder, shard, ordered, shared.value[1], sampling)), size, sample

    def keys(table: pa.Table) -> np.ndarray:
        return table["key"].to_numpy()

    try:
        parts = shard_count(tokens)
        # Few tasks make few blocks to shuffle. Up to a billion tokens, small ones keep a worker's memory low.
        tasks = max(min(parts, jobs.context.defaultParallelism), min(parts // 4, 256), tokens // sentences.BATCH_TOKENS)
        numbered = exchange(corpus.blocks.mapPartitions(encode), keys, tasks).mapPartitions(number)
        placed = exchange(numbered, keys, parts).mapPartitionsWithIndex(lambda shard, part: [(shard, list(part))])
        written = jobs.collect(placed.mapPartitions(jobs.reporting(write)), update)
        shards = sorted(shard for shards, _, _ in written for shard in shards)
        return shards, sum(size for _, size, _ in written), next((s for _, _, s in written if s), NO_SAMPLE)
    finally:
        shared.destroy()
