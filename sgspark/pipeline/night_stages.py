"""The count and shard stages of `retrain`. The vocabulary follows all nights' counts, and a sample is held out."""

import contextlib
import functools
from dataclasses import dataclass, replace
from typing import NamedTuple

import pyarrow as pa

from sgspark.errors import InputError
from sgspark.io.checksums import FileDigest, read_table, write_table
from sgspark.io.manifest import parse_manifest, write_manifest
from sgspark.pipeline.counting import Counted, count_words, find_words_without_company, summarize
from sgspark.pipeline.phrase_finding import find_phrases, join_phrases
from sgspark.pipeline.reuse import scratch_shards
from sgspark.pipeline.run import Run
from sgspark.pipeline.sharding import Shards, shard_into_work_folder
from sgspark.pipeline.sources import Source
from sgspark.pipeline.tokenizing import tokenize
from sgspark.store.night import Night
from sgspark.store.record import RUNNING_COUNTS
from sgspark.store.running_counts import NightVocabulary, shortlist
from sgspark.store.sample import NO_SAMPLE, SAMPLE, take_sample

NIGHT_MANIFEST = "night.json"  # beside the scratch shards, and written last


class NightShards(NamedTuple):
    shards: Shards
    counts: pa.Table  # the next version's running counts
    sample: pa.Table


@dataclass(frozen=True)
class _NightFiles:
    counts: FileDigest
    sample: FileDigest


def count_night(run: Run, source: Source, night: Night) -> tuple[Counted, NightVocabulary]:
    limits = source.config.vocabulary
    corpus = tokenize(run, source)
    night.check_input_kind(is_text=bool(corpus.tokenizer))
    running = night.running_counts(source.config, is_text=bool(corpus.tokenizer))
    corpus = join_phrases(run, corpus, running.phrases) if running.phrases else find_phrases(run, corpus)
    with run.progress.stage("Counting"):
        wanted = run.engine.share(running.wanted)
        parts, tally = count_words(
            run,
            corpus,
            rank=lambda counts: shortlist(counts, wanted.value, limits),
            words_needed=lambda histograms: running.words_needed(histograms, limits),
        )
        chosen = running.choose(parts, tally, limits, corpus.tokenizer, corpus.accounts, corpus.phrases)
        del parts
        vocabulary = chosen.vocabulary
        is_lone, tokens_by_length = find_words_without_company(run, corpus, vocabulary)
        is_lone &= chosen.is_new  # the others have vectors already
        chosen = chosen.without(is_lone)
    corpus = replace(corpus, phrases=chosen.phrases)
    return summarize(run, corpus, vocabulary, is_lone, tally, tokens_by_length, chosen.known_counts), chosen


def shard_night(run: Run, corpus: Counted, chosen: NightVocabulary) -> NightShards:
    sampler = functools.partial(take_sample, counts=corpus.counts, is_new=chosen.is_new, config=corpus.config.sampling)
    shards = shard_into_work_folder(run, corpus, sampler)
    sample = shards.sample or NO_SAMPLE
    files = _NightFiles(
        counts=write_table(shards.folder / RUNNING_COUNTS, chosen.counts),
        sample=write_table(shards.folder / SAMPLE, sample),
    )
    write_manifest(shards.folder / NIGHT_MANIFEST, files)
    return _read(shards, files)


def leftover_night(run: Run, source: Source) -> NightShards | None:
    """What an interrupted run made of the same input, on the same history."""
    if not (shards := scratch_shards(run, source)) or not (file := shards.folder / NIGHT_MANIFEST).exists():
        return None
    with contextlib.suppress(InputError):
        found = _read(shards, parse_manifest(file.read(), file, _NightFiles))
        run.progress.say(f"Using the shards in {shards.folder}")
        return found
    return None


def _read(shards: Shards, files: _NightFiles) -> NightShards:
    counts = read_table(shards.folder / RUNNING_COUNTS, files.counts)
    return NightShards(shards, counts, read_table(shards.folder / SAMPLE, files.sample))
