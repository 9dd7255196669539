"""What a Connect client can learn of the cluster, from its settings and from tiny jobs, and the workers that fit."""

import functools
import math
import os
import re
import socket
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.resource import TaskResourceRequests
from pyspark.sql.connect.resource.profile import ResourceProfile

from sgspark.config import RunConfig
from sgspark.engines.connect.jobs import JobFailedError, Jobs
from sgspark.engines.protocol import Placement
from sgspark.engines.spark import placement as placing
from sgspark.engines.spark.failures import root_cause
from sgspark.engines.spark.session import is_local
from sgspark.errors import InputError, SgsparkError
from sgspark.option_names import option
from sgspark.progress import Progress

MOST_SLOTS = 1 << 20


class ServerSettings:
    """A server's settings, behind the part of `SparkContext` that `engines.spark.placement` reads them through."""

    def __init__(self, session: Any) -> None:
        self._session = session
        self.master = self.get("spark.master", "")

    def getConf(self) -> "ServerSettings":
        return self

    def get(self, key: str, default: str) -> str:
        try:
            return self._session.conf.get(key, None) or default
        except PySparkException:  # managed platforms hide some
            return default


class Cluster:
    def __init__(self, session: Any, say: Callable[[str], None], timeout: float) -> None:
        self._session, self._say_once, self._timeout = session, functools.cache(say), timeout
        self._settings: Any = ServerSettings(session)
        self.is_one_machine = is_local(self._settings.master)

    @functools.cached_property
    def slots(self) -> int:
        """Spark gives a range one partition for each."""
        numbered = self._session.range(MOST_SLOTS).selectExpr("id", "spark_partition_id() as part")
        return self._collect(numbered.where(f"id = {MOST_SLOTS - 1}"))[0].part + 1

    def gpus_per_executor(self, device: str) -> int:
        return int(device == "cuda") if self.is_one_machine else placing.gpus_per_executor(self._settings, device)

    def place_workers(self, config: RunConfig) -> Placement:
        vars(self).pop("slots", None)  # executors may have come or gone
        executors, cores = self._executors()
        gpus = 0 if self.is_one_machine else self.gpus_per_executor(config.device)
        workers = config.workers or executors * max(1, gpus)
        if workers > 1 and (refusal := self._barrier_refusal):
            self._say_once(f"Training on one worker, not {workers}: the server forbids barrier stages ({refusal})")
            workers = 1
        if workers > 1 and not self.is_one_machine:
            placing._check_workers_can_meet(self._settings, config)
        per_executor = math.ceil(workers / executors)
        task_cores = math.ceil(float(self._settings.get("spark.task.cpus", "1")))
        if per_executor > min(cores // task_cores, gpus or cores):
            raise InputError(
                f"{workers} workers do not fit on the server's {executors} executors of {cores} cores and {gpus} GPUs: "
                f"lower {option('workers')}, or use a larger cluster"
            )
        worker_cores = cores // per_executor
        return Placement(
            workers=workers,
            threads=config.threads or worker_cores,
            workers_per_executor=per_executor,
            has_gpus=bool(gpus) or config.device == "cuda",
            memory_limit=placing.memory_outside_heap(self._settings),
            resources=None if self.is_one_machine else self.profile(worker_cores, min(1, gpus)),
        )

    def profile(self, cores: int, gpus: int) -> ResourceProfile | None:
        """What a task asks for. None if every task has as much, or if the server takes no such request."""
        usual = self._settings.get("spark.task.cpus", "1"), self._settings.get("spark.task.resource.gpu.amount", "0")
        if (cores, gpus) == tuple(map(float, usual)):
            return None
        request = TaskResourceRequests().cpus(cores)
        try:
            return ResourceProfile(task_req=(request.resource("gpu", gpus) if gpus else request).requests)
        except PySparkException as error:
            self._say_once(f"Tasks keep their usual cores and GPUs: the server refused more ({root_cause(error)})")
            return None

    def _executors(self) -> tuple[int, int]:
        """How many there are, and the cores of each."""
        if self.is_one_machine:
            named = re.match(r"local\[(\d+)", self._settings.master)
            return 1, int(named[1]) if named else self.slots
        machine_cores = dict(self._describe_executors(self.slots))
        estimate = min(max(1, self.slots // len(machine_cores)), *machine_cores.values())
        return len(machine_cores), int(self._settings.get("spark.executor.cores", str(estimate)))

    @functools.cached_property
    def _barrier_refusal(self) -> str | None:
        """Only a trial tells: dynamic allocation forbids barrier stages, and so do some managed platforms."""
        try:
            self._describe_executors(1, barrier=True)
        except JobFailedError as error:
            self._describe_executors(1)  # if this fails too, the barrier was not the cause
            return error.cause.partition(". ")[0]
        return None

    def _describe_executors(self, tasks: int, barrier: bool = False) -> list[Any]:
        """For each task, a name of its executor and that machine's cores. The tasks do not import sgspark."""

        def describe(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            name = f"{socket.gethostname()} {os.getppid()}"  # an executor's Python workers have one parent
            for _ in batches:
                yield pa.record_batch({"executor": [name], "cores": [os.cpu_count() or 1]})

        rows = self._session.range(tasks, numPartitions=tasks)
        return self._collect(rows.mapInArrow(describe, "executor string, cores long", barrier=barrier))

    def _collect(self, frame: Any) -> list[Any]:
        deadline = time.monotonic() + self._timeout

        def watch() -> None:
            if time.monotonic() > deadline:
                raise SgsparkError(f"the server ran no task in {self._timeout:g} s: check that it has free cores")

        return Jobs(Progress(quiet=True)).collect(frame, watch)
