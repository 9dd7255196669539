"""The exact nearest neighbours of every word, as a Parquet table.

Each task reads the model from storage and writes the parts for some runs of its rows, so nothing but a list of
candidates passes through the driver. A part's content depends on the plan alone, so retried tasks do no harm.
"""

import contextlib
import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark import Broadcast, SparkContext, TaskContext
from pyspark.resource import ResourceProfileBuilder, TaskResourceRequests

from sgspark import contents
from sgspark.config import Config, gather_settings
from sgspark.errors import InputError
from sgspark.folders import check_room, work_folder, working_in
from sgspark.manifest import fingerprint, write_manifest
from sgspark.model.embeddings import Embeddings, Filter
from sgspark.model.files import load, locate
from sgspark.model.search import Search, check_k
from sgspark.progress import Progress
from sgspark.publishing import Output
from sgspark.records import FileDigest
from sgspark.spark.jobs import Jobs
from sgspark.spark.preflight import check_executors
from sgspark.spark.session import is_local, spark_context
from sgspark.storage import Location, PathLike

PART_ROWS = 1 << 20
CANDIDATES_PER_TASK = 1 << 14  # with a task for each so many, opening the model is a small part of its time
ROW_BYTES = 16  # about, on disk


@dataclass(frozen=True)
class Table:
    fingerprint: str  # of the model, k and the candidates
    k: int
    words: int
    candidates: int
    parts: int

    def part(self, number: int) -> str:
        return f"part-{number:05}.parquet"


@dataclass(frozen=True)
class Task:
    table: Table
    model: Location
    weights: FileDigest
    candidates: "Broadcast[np.ndarray | None]"
    staged: Location
    device: str
    local_gpus: int  # to share out, where Spark assigns none


def neighbors(
    model: PathLike,
    output: PathLike,
    k: int = 10,
    *,
    device: str = "auto",
    master: str | None = None,
    work_dir: PathLike | None = None,
    overwrite: bool = False,
    quiet: bool = False,
    **among: Unpack[Filter],
) -> None:
    """Write `word`, `rank`, `neighbor` and `similarity` into the folder `output`, for the model saved in `model`."""
    check_k(k)
    config = Config().updated(gather_settings({"device": device, "master": master, "work_dir": work_dir}))
    source, folder, progress = locate(model), Location.of(output), Progress(quiet)
    vectors = load(source)
    candidates, card = vectors.candidate_rows(**among), vectors.card
    identity = fingerprint(card.weights, card.vocabulary, int(k), None if candidates is None else candidates.tobytes())
    result = Output(folder, contents.TABLE, overwrite)
    result.check_free()
    offered = len(vectors) if candidates is None else len(candidates)
    rows, work = len(vectors) * min(k, offered), work_folder(folder, config.run.work_dir)
    check_room(work, rows * ROW_BYTES, "lower -k, or use a larger disk", reclaimable=work.size())
    with working_in(work, folder):
        with spark_context(config.run) as context, progress.stage("Searching") as update:
            jobs = Jobs(context)
            local_gpus, assigned = _gpus(context, config.run.device)
            check_executors(jobs, config, [work], source, output=folder)
            slots = context.defaultParallelism
            tasks = slots * math.ceil(offered / CANDIDATES_PER_TASK / slots)
            parts = min(len(vectors), tasks * math.ceil(rows / PART_ROWS / tasks))
            table = Table(identity, int(k), len(vectors), offered, parts)
            (staged := work / fingerprint(table)).make_folder()  # so that the same command goes on from its parts
            left = [number for number in range(parts) if not (staged / table.part(number)).exists()]
            shared = context.broadcast(candidates)
            try:
                task = Task(table, source, card.weights, shared, staged, config.run.device, local_gpus)
                tasks = max(1, min(len(left), local_gpus or tasks))
                stage = context.parallelize(left, tasks).mapPartitions(jobs.reporting(functools.partial(_run, task)))
                if assigned:
                    asks = ResourceProfileBuilder().require(TaskResourceRequests().cpus(1).resource("gpu", 1)).build
                    stage = stage.withResources(asks)
                devices = set(jobs.collect(stage, update))
            finally:
                shared.destroy()
        with result.filling(work) as draft:
            _write_table(table, staged, draft)
    where = f", searched on {' and '.join(sorted(devices))}," if devices else ""
    progress.say(f"Saved the neighbours of {len(vectors):,} words among {offered:,}{where} in {folder}")


def _write_table(table: Table, staged: Location, draft: Location) -> None:
    """Off local disk the parts become one file, the most that an object store can show to any reader in one step."""
    names = [table.part(number) for number in range(table.parts)]
    if draft.is_local:
        for name in names:
            (staged / name).bring_to(draft / name)
    else:
        parts = (pq.ParquetFile((staged / name).read()).read() for name in names)
        first = next(parts)
        with (draft / names[0]).writing() as stream, pq.ParquetWriter(stream, first.schema) as writer:
            for part in itertools.chain([first], parts):
                writer.write_table(part)
        table = replace(table, parts=1)
    write_manifest(draft / contents.TABLE.manifest, table)


def _gpus(context: SparkContext, device: str) -> tuple[int, bool]:
    """How many of this machine's GPUs to use, and whether tasks must ask Spark for one each."""
    conf = context.getConf()
    if device == "cpu":
        return 0, False
    if is_local(context.master):
        from sgspark.training.device import choose_device, local_gpus

        choose_device(device, local_gpus())
        return len(local_gpus()), False
    offered = int(conf.get("spark.executor.resource.gpu.amount", "0"))
    if device == "cuda" and not offered:
        raise InputError("--device cuda needs Spark to assign GPUs: set spark.executor.resource.gpu.amount")
    return 0, bool(offered) and not float(conf.get("spark.task.resource.gpu.amount", "0"))


def _run(task: Task, numbers: Iterable[int]) -> Iterator[str]:
    model = load(task.model)
    if model.card.weights != task.weights:
        raise InputError(f"{task.model} was replaced during the search: run again")
    with _searching(task, model) as (search, device):
        for number in numbers:
            start, stop = (n * len(model) // task.table.parts for n in (number, number + 1))
            with (task.staged / task.table.part(number)).writing() as stream:
                pq.write_table(neighbor_rows(model, search, np.arange(start, stop), task.table.k), stream)
            yield device


@contextlib.contextmanager
def _searching(task: Task, model: Embeddings) -> Iterator[tuple[Search, str]]:
    """PyTorch is loaded only where there is a GPU to try."""
    spark: Any = TaskContext.get()
    resources: Mapping[str, Any] = spark.resources()
    gpus = [int(address) for address in resources["gpu"].addresses] if "gpu" in resources else []
    gpus = [spark.partitionId() % task.local_gpus] if task.local_gpus else gpus
    if gpus and task.device != "cpu":
        from sgspark.spark.device_search import DeviceSearch
        from sgspark.training.device import choose_device, release

        if (device := choose_device(task.device, gpus)).type != "cpu":
            search = DeviceSearch(model.vectors, task.candidates.value, device)
            try:
                yield search, device.type
            finally:  # Spark keeps this process
                del search.on_device
                release(device)
            return
    yield Search(model.vectors, task.candidates.value), "cpu"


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
