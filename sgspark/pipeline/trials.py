"""Training on the earlier part of a corpus and scoring on the rest, for `tune` and for `evaluate`'s held-out period.

The corpus is read once, on any engine. Its tokens then stay in this process, where each trial trains.
"""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sgspark.config import Config
from sgspark.config.values import duration, seconds
from sgspark.data.companions import MOST_EVENTS, USUAL_COMPANIONS
from sgspark.engines.local import LocalEngine
from sgspark.engines.protocol import Dataset, Engine
from sgspark.errors import InputError
from sgspark.evaluate.held_out import HeldOutTokens
from sgspark.hashing import hash_lists, hash_words, mix_each
from sgspark.io.folders import scratch_folder
from sgspark.model.embeddings import Embeddings
from sgspark.model.files import load
from sgspark.option_names import option
from sgspark.pipeline.counting import count_tokenized
from sgspark.pipeline.fitting import fit, write_card
from sgspark.pipeline.parts import PartsSource
from sgspark.pipeline.planning import make_plan
from sgspark.pipeline.preflight import check_can_train
from sgspark.pipeline.run import Run, start_run
from sgspark.pipeline.sharding import shard_into_work_folder
from sgspark.pipeline.sources import Source, read
from sgspark.pipeline.tokenizing import Tokenized, measured
from sgspark.progress import Progress
from sgspark.ragged import take_lists
from sgspark.readers.sessions import group_by_user, sessions_of
from sgspark.readers.times import UNITS
from sgspark.text.accounts import Accounts
from sgspark.text.tokenizer import Tokens, ready_tokens

USUAL_HOLDOUT = "10%"


@dataclass(frozen=True, kw_only=True)
class Trials:
    earlier: Tokenized  # whose blocks are a list
    later: list[Tokens]
    name: str  # of the held-out part
    parts: PartsSource

    @property
    def config(self) -> Config:
        return self.earlier.source.config

    def held_out(self, model: Embeddings) -> HeldOutTokens:
        return HeldOutTokens(self.name, map(model.with_phrases, self.later), self.config.sampling.baskets)

    def train(self, settings: dict[str, Any]) -> Embeddings:
        """A model of the earlier part, with plain counts. Its files are gone, and stay mapped."""
        companions = self.config.vocabulary.companions or USUAL_COMPANIONS
        ours = {"shards": "tokens", "workers": 1, "run.engine": "local", "vocabulary.companions": companions}
        source = replace(self.earlier.source, config=self.config.updated(settings | ours))
        with scratch_folder(None) as work:
            run = Run(engine := LocalEngine(), work, Progress(quiet=True))
            blocks = engine.distribute(self.earlier.blocks, engine.slots)
            machines = check_can_train(run, source, run.work)
            accounts = self.earlier.accounts + Accounts()  # a copy, since counting adds to it
            corpus = count_tokenized(run, replace(self.earlier, source=source, blocks=blocks, accounts=accounts))
            self.parts.check_against(
                corpus.vocabulary["word"], corpus.totals.tokenized and source.config.tokenizer.lowercase
            )
            plan = make_plan(run, corpus, machines, run.work)
            write_card(fitted := fit(run, shard_into_work_folder(run, corpus), plan.placement, "trial"))
            if not self.parts:
                return load(fitted.folder)
            self.parts.fit(load(fitted.folder), run.work / "fitted", run.progress)
            return load(run.work / "fitted")


def open_trials(source: Source, parts: PartsSource, holdout: str, progress: Progress) -> Trials:
    """`holdout` is the last period, such as `30d`, or a share, such as `10%`: of the time, or else of the sentences."""
    if source.config.is_graph:
        raise InputError(
            "trials hold out sentences or events, and not a graph's edges: train without some edges, "
            f"and give those to `sgspark evaluate` as {option('edges')}"
        )
    share, period = _parse_holdout(holdout)
    if period and not source.config.events.time:
        raise InputError(
            f"a held-out period needs a column of times: give {option('time')}, or a share of the sessions, "
            f"such as {option('holdout', USUAL_HOLDOUT)}"
        )
    with (
        scratch_folder(source.config.run.work_dir) as work,
        start_run(source.config.run, work, progress, source.text_bytes) as run,
        progress.stage("Tokenizing"),
    ):
        engine, config = run.engine, source.config
        reader, parsed = read(engine, source)
        if config.events.time:
            by_user, accounts = group_by_user(engine, parsed, config)
            earlier, later = (sessions_of(engine, part, config) for part in _by_time(engine, by_user, share, period))
        else:
            blocks, accounts = reader.finish(engine, parsed)
            earlier, later = _by_hash(engine, blocks, share)
        corpus = measured(engine, source, reader, earlier, accounts)
        if corpus.tokens > MOST_EVENTS:
            raise InputError(
                f"trials run on one machine, on at most {MOST_EVENTS:,} events, and the corpus has "
                f"{corpus.tokens:,}: give it a sample of the users"
            )
        corpus, held = replace(corpus, blocks=engine.gather(corpus.blocks)), engine.gather(later)
    held_tokens = sum(len(block.ids) for block in held)
    if not corpus.tokens or not held_tokens:
        remedy = "a longer" if corpus.tokens else "a shorter"
        raise InputError(f"holding out {holdout} leaves one part empty: give {remedy} {option('holdout')}")
    name = f"the last {holdout}" if config.events.time else f"a random {holdout}"
    progress.say(f"Training on {corpus.tokens:,} events, and scoring on {name}: {held_tokens:,} more")
    return Trials(earlier=corpus, later=held, name=name, parts=parts)


def _parse_holdout(holdout: Any) -> tuple[float, float]:
    """A share, or else a number of seconds."""
    with contextlib.suppress(ValueError):
        if not str(holdout).endswith("%"):
            if period := seconds(duration(holdout)):
                return 0, period
        elif 0 < (share := float(holdout[:-1]) / 100) < 1:
            return share, 0
    raise InputError(f"{option('holdout')} must be a time such as 30d, or a share such as 10%, not {holdout!r}")


def _by_time(engine: Engine, by_user: Dataset, share: float, period: float) -> tuple[Dataset, Dataset]:
    by_user = engine.persist(by_user)
    spans = engine.gather(engine.map(by_user, lambda tables: (pc.min_max(table["time"]).as_py() for table in tables)))
    first, last = (pick((span[pick.__name__] for span in spans), default=0) for pick in (min, max))
    cut = max(first - 1, last - round(share * (last - first) + period * UNITS["s"]))

    def part(is_later: bool) -> Dataset:
        return engine.map(by_user, lambda tables: (t.filter((t["time"].to_numpy() > cut) == is_later) for t in tables))

    return part(False), part(True)


def _by_hash(engine: Engine, blocks: Dataset, share: float) -> tuple[Dataset, Dataset]:
    """By a sentence's content and its place in its block, so that copies of one basket fall on both sides."""

    def part(blocks: Iterable[Tokens], is_later: bool) -> Iterator[Tokens]:
        for block in blocks:
            keys = hash_lists(hash_words(block.words)[block.ids], block.offsets, 0)
            keys = mix_each(keys, np.arange(len(keys)))
            rows = np.flatnonzero((keys < np.uint64(share * 2**64)) == is_later)
            offsets, ids = take_lists(block.offsets, block.ids, rows)
            yield ready_tokens(pa.LargeListArray.from_arrays(offsets, block.words.take(ids)))

    blocks = engine.persist(blocks)
    return engine.map(blocks, lambda items: part(items, False)), engine.map(blocks, lambda items: part(items, True))
