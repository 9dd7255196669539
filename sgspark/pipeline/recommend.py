"""`recommend`: group a table of events by user, and publish each user's next items as a Parquet table."""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sgspark.config import Config, SamplingConfig
from sgspark.engines.protocol import Shared, Task
from sgspark.errors import EmptyInputError, InputError
from sgspark.io import contents
from sgspark.io.folders import work_folder, working_in
from sgspark.io.location import Location
from sgspark.io.manifest import write_manifest
from sgspark.io.publishing import Output
from sgspark.model.card import ModelCard
from sgspark.model.embeddings import Embeddings, Filter
from sgspark.model.files import load, reopen
from sgspark.model.ranking import Ranker
from sgspark.model.recommending import Histories, check_decay, recommend
from sgspark.option_names import option
from sgspark.pipeline.preflight import check_executors
from sgspark.pipeline.run import Request, start_run
from sgspark.pipeline.sources import open_source, read
from sgspark.pipeline.tables import bring_parts, part_name
from sgspark.ragged import Lists
from sgspark.readers.sessions import group_by_user, in_order, starts_of_instants
from sgspark.text.accounts import Accounts

BLOCK_ROWS = 1 << 19  # of the table, made and written at once
WORK_PER_BYTE = 64  # ranking takes far longer than reading, so Spark's start pays for itself on a smaller input


@dataclass(frozen=True, kw_only=True)
class RecommendOptions:
    k: int
    decay: float
    repeats: bool


@dataclass(frozen=True, kw_only=True)
class Totals:
    """With the options, the table's manifest."""

    users: int
    events: int
    unknown_events: int
    fallback_users: int


@dataclass(frozen=True, kw_only=True)
class _Job:
    model: Location
    card: ModelCard
    candidates: Shared[np.ndarray | None]
    config: Config
    options: RecommendOptions
    folder: Location


def recommend_for_all(request: Request, model_folder: Location, options: RecommendOptions, among: Filter) -> None:
    check_decay(options.decay)
    model, progress = load(model_folder), request.progress
    candidates = model.candidate_rows(**among)
    model.ranker("predict")  # refuses a model that cannot predict
    output = Output(request.output, contents.RECOMMENDATIONS, request.overwrite)
    output.check_free()
    source = open_source(request.inputs, _reading_config(model, request), output.folder)
    config, work = source.config, work_folder(output.folder, source.config.run.work_dir)

    with working_in(work, output.folder):
        (parts_folder := work / "parts").remove()
        parts_folder.make_folder()
        with start_run(config.run, work, progress, WORK_PER_BYTE * source.text_bytes) as run:
            check_executors(run, config.run, output.folder, reads=model_folder)
            with progress.stage("Recommending"):
                by_user, accounts = group_by_user(run.engine, read(run.engine, source)[1], config)
                job = _Job(
                    model=model_folder,
                    card=model.card,
                    candidates=run.engine.share(candidates),
                    config=config,
                    options=options,
                    folder=parts_folder,
                )
                parts = dict(run.engine.gather(run.engine.map_tasks(by_user, functools.partial(_write_part, job))))
        totals = Totals(
            **{name: sum(getattr(part, name) for part in parts.values()) for name in Totals.__annotations__}
        )
        _check_totals(totals, model)
        with output.filling(work) as draft:
            files = bring_parts(sorted(parts), parts_folder, draft)
            write_manifest(draft / output.contents.manifest, vars(options) | vars(totals) | {"parts": files})
    if dropped := accounts.dropped_rows.total():
        progress.say(f"Dropped {dropped:,} rows that are malformed or lack a user, a time or an item")
    progress.say(f"Passed over {totals.unknown_events:,} of {totals.events:,} events, whose items the model lacks")
    progress.say(
        f"Saved recommendations for {totals.users:,} users in {output.folder}; "
        f"{totals.fallback_users:,} have no known item, and got the most popular"
    )


def _reading_config(model: Embeddings, request: Request) -> Config:
    """The columns default to the model's. Its `order_by` goes with its `time`, and with no time nothing is recent."""
    if others := [name for name in request.settings if name.partition(".")[0] not in ("input", "events", "run")]:
        raise InputError(f"recommend does not train, so it cannot change {others[0]}: leave it out")
    events = model.card.settings.events
    if "events.time" in request.settings:
        events = replace(events, order_by=None, time_format=None)
    events = replace(events, gap="0", max_per_user=None, collapse_repeats=False)
    config = Config(events=events, sampling=SamplingConfig(baskets=True)).updated(request.settings)
    if not config.events.user or not config.events.item:
        raise InputError(
            f"histories are a table with a row for each event: name its columns with {option('user')}, "
            f"{option('item')} and, if it has one, {option('time')}"
        )
    return config


def _check_totals(totals: Totals, model: Embeddings) -> None:
    if not totals.users:
        raise EmptyInputError("the histories have no event with a user and an item: check the input and its columns")
    if totals.unknown_events == totals.events:
        raise InputError(
            f"the model knows none of the histories' items: spell them as it does, such as {model.words[0]!r}, "
            f"and check {option('item')}"
        )


def _write_part(job: _Job, task: Task, tables: Iterable[pa.Table]) -> Iterator[tuple[int, Totals]]:
    events, starts_user = in_order(tables, job.config, Accounts())
    if not len(events):
        return
    model = reopen(job.model, job.card)
    items = events["item"].combine_chunks().dictionary_encode()
    rows = model.rows_of(map(model.respelled, items.dictionary.to_pylist()))[items.indices.to_numpy()]
    starts_instant = starts_of_instants(events, starts_user, ["time", "order"])
    offsets, users = np.append(np.flatnonzero(starts_user), len(rows)), events["user"].filter(starts_user)
    ranker, step = Ranker(model, "predict", job.candidates.value), 1 + BLOCK_ROWS // job.options.k
    fallback_users = 0

    def blocks() -> Iterator[pa.Table]:
        nonlocal fallback_users
        for first in range(0, len(users), step):
            bounds = offsets[first : first + step + 1]
            span = slice(bounds[0], bounds[-1])
            histories = Histories(Lists(bounds - bounds[0], rows[span]), starts_instant[span])
            found, _, fallback = recommend(ranker, histories, **vars(job.options))
            user, place = np.nonzero(found.rows >= 0)
            chosen = model.vocabulary.take(found.rows[user, place])
            columns = {"user": users.take(first + user), "rank": (place + 1).astype(np.int32), "item": chosen["word"]}
            columns |= {"score": found.scores[user, place], "fallback": fallback[user]}
            fallback_users += int(fallback.sum())
            yield pa.table(columns | ({"title": chosen["title"]} if model.has_titles else {}))

    made = blocks()
    block = next(made)
    with (job.folder / part_name(task.number)).writing() as stream, pq.ParquetWriter(stream, block.schema) as writer:
        writer.write_table(block)
        for block in made:
            writer.write_table(block)
    unknown = int((rows < 0).sum())
    yield task.number, Totals(users=len(users), events=len(rows), unknown_events=unknown, fallback_users=fallback_users)
