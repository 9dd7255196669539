"""`neighbors`: plan, search and publish the exact nearest neighbours of every word, as a Parquet table.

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
from sgspark.errors import InputError
from sgspark.io import contents
from sgspark.io.checksums import FileDigest
from sgspark.io.folders import check_room, work_folder, working_in
from sgspark.io.location import Location
from sgspark.io.manifest import fingerprint, write_manifest
from sgspark.io.publishing import Output
from sgspark.model.embeddings import Embeddings, Filter
from sgspark.model.files import load
from sgspark.model.ranking import Ranker
from sgspark.option_names import option
from sgspark.pipeline.preflight import check_executors
from sgspark.pipeline.run import Run, start_run
from sgspark.pipeline.tables import bring_parts, part_name
from sgspark.progress import Progress
from sgspark.search.exact import Neighbors

PART_ROWS = 1 << 20
CANDIDATES_PER_TASK = 1 << 14  # one task for this many candidates: enough work to outweigh opening the model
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


@dataclass(frozen=True, kw_only=True)
class _SearchJob:
    table: NeighborTable
    model: Location
    weights: FileDigest
    candidates: Shared[np.ndarray | None]
    parts_folder: Location
    device: str


def neighbors(
    model_folder: Location, output: Output, k: int, score: str, among: Filter, config: RunConfig, progress: Progress
) -> None:
    model = load(model_folder)
    candidates = model.candidate_rows(**among)
    model.ranker(score)  # refuses a model that cannot predict
    output.check_free()
    work = work_folder(output.folder, config.work_dir)
    offered = len(model) if candidates is None else len(candidates)
    table_bytes = len(model) * min(k, offered) * ROW_BYTES
    check_room(work, table_bytes, f"lower {option('k')}, or use a larger disk", reclaimable=work.size())

    with working_in(work, output.folder):
        with start_run(config, work, progress, text_bytes=math.inf) as run, progress.stage("Searching"):
            gpus = _count_gpus(run, config.device)
            check_executors(run, config, output.folder, reads=model_folder)
            table, tasks = _plan(model, candidates, k, score, run.engine.slots)
            job = _SearchJob(
                table=table,
                model=model_folder,
                weights=model.card.weights,
                candidates=run.engine.share(candidates),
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


def _count_gpus(run: Run, device: str) -> int:
    """The number of GPUs of this machine or, on a cluster, of each executor."""
    if not run.engine.is_local or device == "cpu":
        return run.engine.gpus_per_executor(device)
    from sgspark.training.device import choose_device, local_gpus

    choose_device(device, assigned=None)  # refuses `cuda` if there is none
    return len(local_gpus())


def _plan(
    model: Embeddings, candidates: np.ndarray | None, k: int, score: str, slots: int
) -> tuple[NeighborTable, int]:
    """The table, and the number of tasks to make it with."""
    offered = len(model) if candidates is None else len(candidates)
    tasks = slots * math.ceil(offered / CANDIDATES_PER_TASK / slots)
    parts_per_task = math.ceil(len(model) * min(k, offered) / PART_ROWS / tasks)
    candidate_bytes = None if candidates is None else candidates.tobytes()
    table = NeighborTable(
        fingerprint=fingerprint(model.card, k, score, candidate_bytes),
        score=score,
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
    model = load(job.model)
    if model.card.weights != job.weights:
        raise InputError(f"{job.model} was replaced during the search: run again")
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
    yield Ranker(model, job.table.score, job.candidates.value), "cpu"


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
