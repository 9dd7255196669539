"""The Spark jobs that find phrases, a pass at a time, and join their words."""

import contextlib
from collections.abc import Iterable, Iterator

import pyarrow as pa
from pyspark import RDD, StorageLevel

from sgspark.config import PhrasesConfig
from sgspark.data import collocations
from sgspark.data.collocations import Terms
from sgspark.data.phrases import SCHEMA, Phrases
from sgspark.data.tokenizer import Tokens
from sgspark.progress import Update
from sgspark.spark.exchange import batches, by_word, counters, pack, unpack
from sgspark.spark.jobs import Jobs
from sgspark.storage import Location

TOKENS_PER_COUNTER = 1 << 22  # most pairs occur once, so a counter holds about a row for each
ORDER = [("pass", "ascending"), ("score", "descending"), ("first", "ascending"), ("second", "ascending")]


def with_phrases(
    jobs: Jobs,
    blocks: RDD[Tokens],
    tokens: int,
    config: PhrasesConfig,
    folder: Location,
    held: contextlib.ExitStack,
    update: Update,
) -> tuple[RDD[Tokens], int, Phrases]:
    """`blocks` with the phrases of every pass joined, the tokens that are left, and those phrases."""
    tables = []
    for number in range(1, config.passes + 1):
        tables.append(_find(jobs, blocks, tokens, number, config, folder, update))
        if not len(tables[-1]):
            break
        blocks, tokens = joined(jobs, blocks, Phrases(tables[-1]), held, update)
    return blocks, tokens, Phrases(pa.concat_tables(tables))


def joined(
    jobs: Jobs, blocks: RDD[Tokens], phrases: Phrases, held: contextlib.ExitStack, update: Update
) -> tuple[RDD[Tokens], int]:
    """In place of `blocks`, the same with `phrases` joined, on disk until `held` closes. Also the tokens left."""
    shared = jobs.context.broadcast(phrases)
    held.callback(shared.destroy)
    result = blocks.map(lambda block: shared.value.join(block)).persist(StorageLevel.DISK_ONLY)
    held.callback(result.unpersist)
    tokens = sum(jobs.collect(result.map(lambda block: len(block.ids)), update))
    blocks.unpersist()
    return result, tokens


def _find(
    jobs: Jobs, blocks: RDD[Tokens], tokens: int, number: int, config: PhrasesConfig, folder: Location, update: Update
) -> pa.Table:
    """The phrases of pass `number`. Only frequent words and the phrases themselves reach the driver, by `folder`."""

    def count(blocks: Iterable[Tokens]) -> Iterator[pa.Table]:
        return map(pa.concat_tables, batches(map(collocations.count_terms, blocks)))

    def total(part: Iterable[pa.Table]) -> Iterator[Terms]:
        if tables := list(part):
            yield collocations.total_terms(tables, config.min_count)

    def gathered(tables: RDD[pa.Table]) -> list[pa.Table]:
        def save(parts: Iterable[tuple[int, pa.Table]]) -> Iterator[int]:
            for part, table in parts:
                (folder / str(part)).write(pack(table))
                yield part

        numbered = tables.mapPartitionsWithIndex(lambda part, items: ((part, table) for table in items))
        saved = jobs.collect(numbered.mapPartitions(jobs.reporting(save)), update)
        return [unpack((folder / str(part)).read()) for part in saved]

    with contextlib.ExitStack() as held:
        parts = counters(tokens, jobs.context.defaultParallelism, TOKENS_PER_COUNTER)
        terms = by_word(blocks.mapPartitions(count), parts).mapPartitions(total).persist(StorageLevel.DISK_ONLY)
        held.callback(terms.unpersist)
        folder.make_folder()
        if not (distinct := sum(jobs.collect(terms.map(lambda part: part.distinct), update))):
            return SCHEMA.empty_table()
        words = jobs.context.broadcast(pa.concat_tables(gathered(terms.map(lambda part: part.words))))
        held.callback(words.destroy)
        found = terms.map(lambda t: collocations.choose_phrases(t.pairs, words.value, distinct, tokens, number, config))
        return pa.concat_tables(gathered(found)).sort_by(ORDER)
