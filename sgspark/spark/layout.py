"""How many workers train, with how many threads and on what. Each refusal names the setting to change."""

import math
import time
from dataclasses import dataclass
from typing import Any

from pyspark import SparkContext
from pyspark.resource import ResourceProfile, ResourceProfileBuilder, TaskResourceRequests

from sgspark.config import RunConfig
from sgspark.errors import InputError, SgsparkError
from sgspark.spark.session import is_local, usable_cores

ENCRYPTION = ("spark.network.crypto.enabled", "spark.ssl.rpc.enabled", "spark.authenticate.enableSaslEncryption")
SETTLE_SECONDS = 3  # with no number of executors to expect, wait until none has joined for this long


@dataclass(frozen=True)
class Layout:
    workers: int
    threads: int
    per_executor: int  # workers
    local: bool
    gpus: bool = False  # whether the workers are known to train on GPUs
    profile: ResourceProfile | None = None  # what a worker's task asks of Spark, if more than other tasks do


def plan_layout(context: SparkContext, run: RunConfig) -> Layout:
    conf = context.getConf()
    task_cores = int(conf.get("spark.task.cpus", "1"))
    if is_local(context.master):
        workers = run.workers or 1
        cores = _executor_cores(context)[0] if isinstance(context, SparkContext) else context.defaultParallelism
        if workers * task_cores > cores:
            raise InputError(
                f"{workers} workers need {workers * task_cores} cores, and the master {context.master} has {cores}: "
                f"lower --workers, or use the master local[{workers * task_cores}]"
            )
        if run.device == "cuda":
            from sgspark.training.device import choose_device, local_gpus

            choose_device(run.device, local_gpus(), 0, workers)
        return Layout(
            workers, run.threads or max(1, min(cores, usable_cores()) // workers), workers, True, run.device == "cuda"
        )

    dynamic = conf.get("spark.dynamicAllocation.enabled", "false").lower() == "true"
    if dynamic and run.workers != 1:
        raise InputError(
            "workers must start together, which needs spark.dynamicAllocation.enabled=false (or --workers 1)"
        )
    encrypted = [key for key in ENCRYPTION if conf.get(key, "false").lower() == "true"]
    if encrypted and run.workers != 1 and not run.plaintext:
        raise InputError(
            f"{encrypted[0]} is on, but workers would send weights to one another unencrypted: "
            "allow that with --set run.plaintext=true, or give --workers 1"
        )
    gpus = 0 if run.device == "cpu" else int(conf.get("spark.executor.resource.gpu.amount", "0"))
    if run.device == "cuda" and not gpus:
        raise InputError("--device cuda needs Spark to assign GPUs: set spark.executor.resource.gpu.amount")
    # Under dynamic allocation, no executor need exist until there is a task for it.
    executors = [int(conf.get("spark.executor.cores", "1"))] if dynamic else _await_executors(context, run.timeout)
    workers = run.workers or len(executors) * max(1, gpus)
    each, cores = math.ceil(workers / len(executors)), min(executors)
    if each > (gpus or cores) or each > cores:
        short = "spark.executor.cores" if each > cores else "spark.executor.resource.gpu.amount"
        raise InputError(
            f"{workers} workers do not fit on {len(executors)} executors of {cores} cores and {gpus} GPUs: "
            f"lower --workers, or raise spark.executor.instances or {short}"
        )
    request = TaskResourceRequests().cpus(cores // each)
    if gpus:
        request.resource("gpu", 1)
    as_usual = cores // each == task_cores and float(conf.get("spark.task.resource.gpu.amount", "0")) == bool(gpus)
    profile = None if as_usual else ResourceProfileBuilder().require(request).build
    return Layout(workers, run.threads or cores // each, each, local=False, gpus=bool(gpus), profile=profile)


def _executor_cores(context: SparkContext) -> list[int]:
    """The cores of each live executor. Spark's public API counts the driver too, and gives no cores."""
    listed: Any = context._jsc.sc().statusStore().executorList(True)
    cores = [listed.apply(i).totalCores() for i in range(listed.size())]
    return [count for count in cores if count] or ([context.defaultParallelism] if is_local(context.master) else [])


def _await_executors(context: SparkContext, timeout: float) -> list[int]:
    """A context is ready before all its executors are."""
    conf = context.getConf()
    expected = int(conf.get("spark.executor.instances", "0"))
    if conf.contains("spark.cores.max") and conf.contains("spark.executor.cores"):
        expected = int(conf.get("spark.cores.max", "")) // int(conf.get("spark.executor.cores", ""))
    found: list[int] = []
    changed = time.monotonic()
    while True:
        if len(now := _executor_cores(context)) != len(found):
            found, changed = now, time.monotonic()
        waited = time.monotonic() - changed
        if found and (len(found) >= expected > 0 or waited > SETTLE_SECONDS * (10 if expected else 1)):
            return found
        if waited > timeout:
            raise SgsparkError(
                f"no executor started in {timeout:g} s: check that the cluster has room for spark.executor.cores "
                "and spark.executor.memory"
            )
        time.sleep(0.1)
