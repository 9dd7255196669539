"""`neighbors`: plan, search and publish the nearest neighbours of every word, as a Parquet table.

Each task reads the model from storage and writes the parts for some of its rows, so nothing but a list of candidates
passes through the driver. A part's content depends on the plan alone, so retried tasks do no harm.
"""

import contextlib
import functools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sgspark.config import RunConfig
from sgspark.engines.protocol import Shared, Task
from sgspark.io import contents
from sgspark.io.folders import check_room, work_folder, working_in
from sgspark.io.location import Location
from sgspark.io.manifest import fingerprint, write_manifest
from sgspark.io.publishing import Output
from sgspark.model.card import ModelCard
from sgspark.model.embeddings import Embeddings, Filter
from sgspark.model.files import load, reopen
from sgspark.model.ranking import Ranker
from sgspark.option_names import option
from sgspark.pipeline.indexing import Index, build_index
from sgspark.pipeline.preflight import check_executors, may_use_local_gpu
from sgspark.pipeline.run import Run, start_run
from sgspark.pipeline.tables import bring_parts, part_name
from sgspark.progress import Progress
from sgspark.search.exact import Neighbors, Search

PART_ROWS = 1 << 20
CANDIDATES_PER_TASK = 1 << 14  # one task for this many candidates: enough work to outweigh opening the model
WORK_PER_BYTE = 16  # of the vectors, as bytes of text: a search that takes under a minute starts no Spark
ROW_BYTES = 16  # on disk, about


@dataclass(frozen=True, kw_only=True)
class NeighborTable:
    """The table's manifest."""

    fingerprint: str  # of the model, k and the candidates
    k: int
    words: int
    candidates: int
    parts: int
    score: str
    recall: float | None = None  # of an approximate search against the exact one, on a sample of the words


@dataclass(frozen=True, kw_only=True)
class _SearchJob:
    table: NeighborTable
    model: Location
    card: ModelCard
    candidates: Shared[np.ndarray | None]
    parts_folder: Location
    device: str
    index: Index | None


def neighbors(
    model_folder: Location,
    output: Output,
    k: int,
    score: str,
    recall: float | None,
    among: Filter,
    config: RunConfig,
    progress: Progress,
) -> None:
    """With a `recall` to reach, the search is approximate."""
    model = load(model_folder)
    candidates = model.candidate_rows(**among)
    model.ranker(score)  # refuses a model that cannot predict
    output.check_free()
    work = work_folder(output.folder, config.work_dir)
    offered = len(model) if candidates is None else len(candidates)
    table_bytes = len(model) * min(k, offered) * ROW_BYTES
    check_room(work, table_bytes, f"lower {option('k')}, or use a larger disk", reclaimable=work.size())

    work_bytes = WORK_PER_BYTE * model.vectors.nbytes
    with working_in(work, output.folder):
        with start_run(config, work, progress, work_bytes) as run, progress.stage("Searching"):
            gpus = 0 if recall else _count_gpus(run, config)
            check_executors(run, config, output.folder, reads=model_folder, packages=["faiss"] if recall else [])
            shared, index = run.engine.share(candidates), None
            if recall:
                open_model = functools.partial(reopen, model_folder, model.card)
                index = build_index(run, open_model, score, shared, k, recall, work / "index")
                progress.say(_describe(index, recall))
            table, tasks = _plan(model, candidates, k, score, index, run.engine.slots)
            job = _SearchJob(
                table=table,
                model=model_folder,
                card=model.card,
                candidates=shared,
                index=index,
                parts_folder=work / fingerprint(table),  # so that the same command goes on from its parts
                device=config.device if gpus else "cpu",
            )
            devices = _search(run, job, tasks=gpus if gpus and run.engine.is_local else tasks)
        with output.filling(work) as draft:
            files = bring_parts(range(table.parts), job.parts_folder, draft)
            write_manifest(draft / contents.TABLE.manifest, replace(table, parts=files))
    nouns = "items" if model.card.is_about_items else "words"
    where = f", searched on {' and '.join(sorted(devices))}," if devices else ""
    progress.say(f"Saved the neighbours of {len(model):,} {nouns} among {offered:,}{where} in {output.folder}")


def _describe(index: Index | None, recall: float) -> str:
    if not index:
        return f"No approximate search reaches a recall of {recall:g}, so this one is exact"
    return f"The approximate search finds {index.recall:.1%} of the exact neighbours of a sample"


def _count_gpus(run: Run, config: RunConfig) -> int:
    """The number of GPUs of this machine or, on a cluster, of each executor."""
    if not run.engine.is_local or not may_use_local_gpu(config):
        return run.engine.gpus_per_executor(config.device)
    from sgspark.training.device import choose_device, local_gpus

    choose_device(config.device, assigned=None)  # refuses `cuda` if there is none
    return len(local_gpus())


def _plan(
    model: Embeddings, candidates: np.ndarray | None, k: int, score: str, index: Index | None, slots: int
) -> tuple[NeighborTable, int]:
    """The table, and the number of tasks to make it with."""
    offered = len(model) if candidates is None else len(candidates)
    tasks = slots * math.ceil(offered / CANDIDATES_PER_TASK / slots)
    part_rows = PART_ROWS
    if index:  # each part reads all the shards, so there are few
        tasks, part_rows = slots, 4 * PART_ROWS
    parts_per_task = math.ceil(len(model) * min(k, offered) / part_rows / tasks)
    candidate_bytes = None if candidates is None else candidates.tobytes()
    table = NeighborTable(
        fingerprint=fingerprint(model.card, k, score, candidate_bytes),
        score=score,
        recall=index.recall if index else None,
        k=k,
        words=len(model),
        candidates=offered,
        parts=min(len(model), tasks * parts_per_task),
    )
    return table, tasks


def _search(run: Run, job: _SearchJob, tasks: int) -> set[str]:
    """Write the parts that are missing, and return the kinds of device that did it."""
    engine, table = run.engine, job.table
    job.parts_folder.make_folder()
    missing = [number for number in range(table.parts) if not (job.parts_folder / part_name(number)).exists()]
    numbers = engine.distribute(missing, max(1, min(len(missing), tasks)))
    devices = engine.map_tasks(numbers, functools.partial(_write_parts, job), on_gpus=job.device != "cpu")
    return set(engine.gather(devices))


def _write_parts(job: _SearchJob, task: Task, numbers: Iterable[int]) -> Iterator[str]:
    model = reopen(job.model, job.card)
    with _open_ranker(job, task, model) as (ranker, device):
        for number in numbers:
            rows = np.arange(*(n * len(model) // job.table.parts for n in (number, number + 1)))
            with (job.parts_folder / part_name(number)).writing() as stream:
                pq.write_table(neighbor_rows(model.vocabulary, rows, ranker.of_rows(rows, job.table.k)), stream)
            yield device


@contextlib.contextmanager
def _open_ranker(job: _SearchJob, task: Task, model: Embeddings) -> Iterator[tuple[Ranker, str]]:
    """PyTorch is loaded only where there is a GPU to try."""
    if job.device != "cpu":
        from sgspark.search.on_device import DeviceSearch
        from sgspark.training.device import choose_device, release

        if (device := choose_device(job.device, task.gpus, rank=task.number)).type != "cpu":
            ranker = Ranker(
                model, job.table.score, job.candidates.value, functools.partial(DeviceSearch, device=device)
            )
            try:
                yield ranker, device.type
            finally:  # Spark keeps this process
                del ranker.search
                release(device)
            return
    yield Ranker(model, job.table.score, job.candidates.value, job.index.search if job.index else Search), "cpu"


def neighbor_rows(vocabulary: pa.Table, rows: np.ndarray, found: Neighbors) -> pa.Table:
    query, place = np.nonzero(found.rows >= 0)
    asked, answers = vocabulary.take(rows[query]), vocabulary.take(found.rows[query, place])
    columns = {
        "word": asked["word"],
        "rank": (place + 1).astype(np.int32),
        "neighbor": answers["word"],
        "similarity": found.scores[query, place],
    }
    if "title" in vocabulary.column_names:
        columns |= {"title": asked["title"], "neighbor_title": answers["title"]}
    return pa.table(columns)
