"""`neighbors`: plan, search and publish the exact nearest neighbours of every word, as a Parquet table.

Each task reads the model from storage and writes the parts for some of its rows, so nothing but a list of candidates
passes through the driver. A part's content depends on the plan alone, so retried tasks do no harm.
"""

import contextlib
import functools
import itertools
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
from sgspark.option_names import option
from sgspark.pipeline.preflight import check_executors
from sgspark.pipeline.run import Run, start_run
from sgspark.progress import Progress
from sgspark.search.exact import Search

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

    def part_name(self, number: int) -> str:
        return f"part-{number:05}.parquet"


@dataclass(frozen=True, kw_only=True)
class _SearchJob:
    table: NeighborTable
    model: Location
    weights: FileDigest
    candidates: Shared[np.ndarray | None]
    parts_folder: Location
    device: str


def neighbors(
    model_folder: Location, output: Output, k: int, among: Filter, config: RunConfig, progress: Progress
) -> None:
    model = load(model_folder)
    candidates = model.candidate_rows(**among)
    output.check_free()
    work = work_folder(output.folder, config.work_dir)
    offered = len(model) if candidates is None else len(candidates)
    table_bytes = len(model) * min(k, offered) * ROW_BYTES
    check_room(work, table_bytes, f"lower {option('k')}, or use a larger disk", reclaimable=work.size())

    with working_in(work, output.folder):
        with start_run(config, work, progress, text_bytes=math.inf) as run, progress.stage("Searching"):
            gpus = _count_gpus(run, config.device)
            check_executors(run, config, output.folder, reads=model_folder)
            table, tasks = _plan(model, candidates, k, run.engine.slots)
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
            _write_table(table, job.parts_folder, draft)
    where = f", searched on {' and '.join(sorted(devices))}," if devices else ""
    progress.say(f"Saved the neighbours of {len(model):,} words among {offered:,}{where} in {output.folder}")


def _count_gpus(run: Run, device: str) -> int:
    """The number of GPUs of this machine or, on a cluster, of each executor."""
    if not run.engine.is_local or device == "cpu":
        return run.engine.gpus_per_executor(device)
    from sgspark.training.device import choose_device, local_gpus

    choose_device(device, assigned=None)  # refuses `cuda` if there is none
    return len(local_gpus())


def _plan(model: Embeddings, candidates: np.ndarray | None, k: int, slots: int) -> tuple[NeighborTable, int]:
    """The table, and the number of tasks to make it with."""
    offered = len(model) if candidates is None else len(candidates)
    tasks = slots * math.ceil(offered / CANDIDATES_PER_TASK / slots)
    parts_per_task = math.ceil(len(model) * min(k, offered) / PART_ROWS / tasks)
    candidate_bytes = None if candidates is None else candidates.tobytes()
    table = NeighborTable(
        fingerprint=fingerprint(model.card.weights, model.card.vocabulary, k, candidate_bytes),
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
    missing = [number for number in range(table.parts) if not (job.parts_folder / table.part_name(number)).exists()]
    numbers = engine.distribute(missing, max(1, min(len(missing), tasks)))
    devices = engine.map_tasks(numbers, functools.partial(_write_parts, job), on_gpus=job.device != "cpu")
    return set(engine.gather(devices))


def _write_parts(job: _SearchJob, task: Task, numbers: Iterable[int]) -> Iterator[str]:
    model = load(job.model)
    if model.card.weights != job.weights:
        raise InputError(f"{job.model} was replaced during the search: run again")
    with _open_search(job, task, model) as (search, device):
        for number in numbers:
            start, stop = (n * len(model) // job.table.parts for n in (number, number + 1))
            with (job.parts_folder / job.table.part_name(number)).writing() as stream:
                pq.write_table(neighbor_rows(model, search, np.arange(start, stop), job.table.k), stream)
            yield device


@contextlib.contextmanager
def _open_search(job: _SearchJob, task: Task, model: Embeddings) -> Iterator[tuple[Search, str]]:
    """PyTorch is loaded only where there is a GPU to try."""
    if job.device != "cpu":
        from sgspark.search.on_device import DeviceSearch
        from sgspark.training.device import choose_device, release

        if (device := choose_device(job.device, task.gpus, rank=task.number)).type != "cpu":
            search = DeviceSearch(model.vectors, job.candidates.value, device)
            try:
                yield search, device.type
            finally:  # Spark keeps this process
                del search.on_device
                release(device)
            return
    yield Search(model.vectors, job.candidates.value), "cpu"


def neighbor_rows(model: Embeddings, search: Search, rows: np.ndarray, k: int) -> pa.Table:
    found, words = search.nearest(model.vectors[rows], k, rows[:, None]), model.vocabulary["word"]
    query, place = np.nonzero(found.rows >= 0)
    return pa.table(
        {
            "word": words.take(rows[query]),
            "rank": (place + 1).astype(np.int32),
            "neighbor": words.take(found.rows[query, place]),
            "similarity": found.cosines[query, place],
        }
    )


def _write_table(table: NeighborTable, parts_folder: Location, draft: Location) -> None:
    """Off local disk the parts become one file, the most that an object store can show to any reader in one step."""
    names = [table.part_name(number) for number in range(table.parts)]
    if draft.is_local:
        for name in names:
            (parts_folder / name).bring_to(draft / name)
    else:
        parts = (pq.ParquetFile((parts_folder / name).read()).read() for name in names)
        first = next(parts)
        with (draft / names[0]).writing() as stream, pq.ParquetWriter(stream, first.schema) as writer:
            for part in itertools.chain([first], parts):
                writer.write_table(part)
        table = replace(table, parts=1)
    write_manifest(draft / contents.TABLE.manifest, table)
