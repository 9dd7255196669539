"""The shard stage: encode a counted corpus, shuffle its sentences, and write them as a prepared folder."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from sgspark.batching import batches
from sgspark.config import Config
from sgspark.data import sentences
from sgspark.data.companions import companions_to_keep, count_companions
from sgspark.data.corpus import COMPANIONS, VOCABULARY
from sgspark.data.drawing import Drawer
from sgspark.data.prepared import MANIFEST, Prepared, check_trainable, write_tables
from sgspark.data.sampling import SamplingTables
from sgspark.data.sentences import Sentences
from sgspark.data.shards import Shard, shard_count, write_shards
from sgspark.data.word_index import WordIndex
from sgspark.engines.protocol import Shared, Task
from sgspark.errors import InputError
from sgspark.io.checksums import FileDigest, read_table, write_table
from sgspark.io.folders import check_room
from sgspark.io.location import Location, size_text
from sgspark.io.manifest import write_manifest
from sgspark.option_names import option
from sgspark.pipeline.counting import Counted
from sgspark.pipeline.run import Run
from sgspark.pipeline.word_tables import gather_tables
from sgspark.text.phrases import write_phrases
from sgspark.text.tokenizer import Tokens
from sgspark.training.memory import model_bytes

SCRATCH = "prepared"  # in the work folder
MOST_SMALL_TASKS = 256
MODEL_COPIES = 3  # in the work folder at once: two checkpoints, and the next one or the result

# Given the first shard's sentences, which are a fair sample of all, it returns a table to keep and those to train on.
Sampler = Callable[[Sentences], tuple[pa.Table, Sentences]]


@dataclass(frozen=True, kw_only=True)
class Shards:
    """A prepared folder, and the settings to train on it with."""

    folder: Location
    manifest: Prepared
    config: Config
    is_scratch: bool  # whether it is in the work folder, and not the user's
    sample: pa.Table | None = None  # what a `Sampler` kept, if the shards have just been written

    text_bytes = shard_bytes = 0  # nothing is left to read or to write

    @property
    def fingerprint(self) -> str:
        return self.manifest.fingerprint

    @property
    def vocabulary(self) -> pa.Table:
        return read_table(self.folder / VOCABULARY, self.manifest.vocabulary)

    @property
    def counts(self) -> np.ndarray:
        return self.manifest.read_counts(self.folder)

    @property
    def triples(self) -> int:
        """In an epoch."""
        return sum(shard.triples for shard in self.manifest.epoch(0))


class _Written(NamedTuple):
    shards: list[Shard]  # one for each epoch
    tokens: int  # in sentences that make a pair
    sample: pa.Table | None


def shard_into_work_folder(run: Run, corpus: Counted, sampler: Sampler | None = None) -> Shards:
    folder = run.work / SCRATCH
    folder.remove()  # an interrupted run's, on other input or settings
    folder.make_folder()
    try:
        return replace(shard(run, corpus, folder, sampler), is_scratch=True)
    except BaseException:
        with contextlib.suppress(OSError):  # no run can use unfinished shards
            folder.remove()
        raise


def shard(run: Run, corpus: Counted, folder: Location, sampler: Sampler | None = None) -> Shards:
    """Write into the empty `folder`, the manifest last, and free the tokens that the engine has kept."""
    with run.progress.stage("Writing shards"):
        tables = SamplingTables.of(corpus.counts, corpus.config.sampling)
        vocabulary_digest = write_tables(folder, corpus.vocabulary, tables)
        words = run.engine.share(WordIndex.of(corpus.vocabulary["word"]))
        companions = _write_companions(run, corpus, words, folder)
        written = _encode_and_write(run, corpus, words, Drawer(tables, corpus.config.sampling), folder, sampler)
        run.engine.release()
        shards = sorted(shard for part in written for shard in part.shards)
        check_trainable(shards)
        lone_tokens = corpus.totals.known_tokens - sum(part.tokens for part in written)
        manifest = Prepared(
            fingerprint=corpus.fingerprint,
            settings=corpus.config.portable(),
            corpus=replace(corpus.totals, lone_tokens=lone_tokens),
            words=len(corpus.vocabulary),
            vocabulary=vocabulary_digest,
            shards=shards,
            phrases=write_phrases(folder, corpus.phrases),
            companions=companions,
        )
        write_manifest(folder / MANIFEST, manifest)
    run.progress.say(_describe(manifest))
    sample = next((part.sample for part in written if part.sample), None)
    return Shards(folder=folder, manifest=manifest, config=corpus.config, is_scratch=False, sample=sample)


def _write_companions(run: Run, corpus: Counted, words: Shared[WordIndex], folder: Location) -> FileDigest | None:
    """The driver counts them, from all the sentences."""
    if not (most := companions_to_keep(corpus.config, corpus.totals.known_tokens)):
        return None
    encoded = run.engine.map(corpus.blocks, lambda blocks: sentences.known_sentences(list(blocks), words.value))
    tables = gather_tables(run, run.engine.map(encoded, lambda parts: (_as_table(*part) for part in parts)))
    lists = pa.concat_tables(tables)["ids"].combine_chunks()
    ids, offsets = lists.flatten().to_numpy(), lists.offsets.to_numpy()
    table = count_companions(ids, offsets, len(corpus.vocabulary), most, corpus.config.sampling.baskets)
    return write_table(folder / COMPANIONS, table)


def _as_table(ids: np.ndarray, offsets: np.ndarray) -> pa.Table:
    return pa.table({"ids": pa.LargeListArray.from_arrays(offsets, ids)})


def _encode_and_write(
    run: Run, corpus: Counted, words: Shared[WordIndex], drawer: Drawer, folder: Location, sampler: Sampler | None
) -> list[_Written]:
    """data/sentences.py explains the two shuffles."""
    engine, sampling, tokens = run.engine, corpus.config.sampling, corpus.totals.known_tokens
    shared_drawer, shared_sampler = engine.share(drawer), engine.share(sampler)

    def encode(blocks: Iterable[Tokens]) -> Iterator[pa.Table]:
        return (sentences.encode(batch, words.value, sampling) for batch in batches(blocks))

    def number_copies(tables: Iterable[pa.Table]) -> Iterable[pa.Table]:
        return sentences.number_copies(received) if (received := list(tables)) else ()

    def write(task: Task, tables: Iterable[pa.Table]) -> Iterator[_Written]:
        if not (received := list(tables)):
            return
        ordered, sample = sentences.in_order(received), None
        size = len(ordered.ids)
        if task.number == 0 and shared_sampler.value:
            sample, ordered = shared_sampler.value(ordered)
        yield _Written(list(write_shards(folder, task.number, ordered, shared_drawer.value, sampling)), size, sample)

    def keys(table: pa.Table) -> np.ndarray:
        return table["key"].to_numpy()

    shards = shard_count(tokens)
    # Fewer tasks mean fewer blocks to shuffle, so take the fewest that meet all three needs.
    tasks_to_fill_slots = min(shards, engine.slots)
    tasks_for_low_memory = min(shards // 4, MOST_SMALL_TASKS)  # four shards each, up to a billion tokens
    tasks_of_one_batch = tokens // sentences.BATCH_TOKENS
    tasks = max(tasks_to_fill_slots, tasks_for_low_memory, tasks_of_one_batch)
    by_content = engine.shuffle(engine.map(corpus.blocks, encode), keys, tasks)
    by_shard = engine.shuffle(engine.map(by_content, number_copies), keys, shards)
    return engine.gather(engine.map_tasks(by_shard, write))


def _describe(manifest: Prepared) -> str:
    triples = f"{sum(shard.triples for shard in manifest.shards):,} triples"
    content = f"the tokens of {triples}" if manifest.settings.sampling.shards == "tokens" else triples
    file_sizes = {shard.path: shard.bytes for shard in manifest.shards}
    files = "1 shard" if len(file_sizes) == 1 else f"{len(file_sizes):,} shards"
    written = f"Wrote {content} in {files} ({size_text(sum(file_sizes.values()))})"
    if lone_tokens := manifest.corpus.lone_tokens:
        return f"Kept tokens that make no pair, being alone in their sentence: {lone_tokens:,}\n{written}"
    return written


def choose_layout(
    run: Run, corpus: Counted, settings: Mapping[str, Any], folder: Location, most_bytes: float
) -> Counted:
    """Tokens in place of triples that were not asked for, and that pass `most_bytes` or would not fit `folder`."""
    if "sampling.shards" in settings or corpus.config.sampling.shards == "tokens":
        return corpus
    if (size := corpus.shard_bytes) > most_bytes:
        reason = f"over {size_text(most_bytes)}"
    else:
        try:
            check_room(
                folder, size + MODEL_COPIES * model_bytes(len(corpus.vocabulary), corpus.config.training.dim), ""
            )
            return corpus
        except InputError:
            reason = "more than the disk has room for"
    run.progress.say(
        f"Triples would take about {size_text(size)}, {reason}, so the shards hold tokens, which train alike "
        f"({option('shards', 'triples')} overrides that)"
    )
    return replace(corpus, config=corpus.config.updated({"shards": "tokens"}))
