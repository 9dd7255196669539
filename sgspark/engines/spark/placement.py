"""How many workers a Spark cluster can run at once, and with what. Each refusal names the setting to change."""

import math
import time
from dataclasses import replace
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark import SparkContext
from pyspark.resource import ResourceProfile, ResourceProfileBuilder, TaskResourceRequests

from sgspark.config import RunConfig
from sgspark.engines.local import place_on_one_machine
from sgspark.engines.protocol import Placement
from sgspark.engines.spark.session import is_local
from sgspark.errors import InputError, SgsparkError
from sgspark.option_names import option

ENCRYPTION = ("spark.network.crypto.enabled", "spark.ssl.rpc.enabled", "spark.authenticate.enableSaslEncryption")
SETTLE_SECONDS = 3  # with no number of executors to expect, wait until none has joined for this long


def place_workers(context: SparkContext, config: RunConfig) -> Placement:
    conf = context.getConf()
    task_cores = float(conf.get("spark.task.cpus", "1"))
    if is_local(context.master):
        workers, cores = config.workers or 1, executor_cores(context)[0]
        if (needed := math.ceil(workers * task_cores)) > cores:
            raise InputError(
                f"{workers} workers need {needed} cores, and the master {context.master} has {cores}: "
                f"lower {option('workers')}, or use the master local[{needed}]"
            )
        return place_on_one_machine(config, cores)

    is_dynamic = allocates_dynamically(context)
    if config.workers != 1:
        _check_workers_can_meet(context, config)
    gpus = gpus_per_executor(context, config.device)
    # Under dynamic allocation, no executor need exist until there is a task for it.
    executors = (
        [int(conf.get("spark.executor.cores", "1"))] if is_dynamic else _await_executors(context, config.timeout)
    )
    workers = config.workers or len(executors) * max(1, gpus)
    per_executor, cores = math.ceil(workers / len(executors)), min(executors)
    if per_executor > min(cores, gpus or cores):
        too_low = "spark.executor.cores" if per_executor > cores else "spark.executor.resource.gpu.amount"
        raise InputError(
            f"{workers} workers do not fit on {len(executors)} executors of {cores} cores and {gpus} GPUs: "
            f"lower {option('workers')}, or raise spark.executor.instances or {too_low}"
        )
    worker_cores = cores // per_executor
    request = TaskResourceRequests().cpus(worker_cores)
    if gpus:
        request.resource("gpu", 1)
    is_like_other_tasks = worker_cores == task_cores and gpus_per_task(context) == min(1, gpus)
    return Placement(
        workers=workers,
        threads=config.threads or worker_cores,
        workers_per_executor=per_executor,
        has_gpus=bool(gpus),
        memory_limit=memory_outside_heap(context),
        resources=None if is_like_other_tasks else ResourceProfileBuilder().require(request).build,
    )


def accepts_profile(context: SparkContext, profile: ResourceProfile) -> bool:
    """Only standalone, YARN and Kubernetes masters take a task profile, and the last two only from Spark 3.5.1."""
    try:
        context.parallelize([], 1).withResources(profile)
    except Py4JJavaError:
        return False
    return True


def place_without_profile(context: SparkContext, config: RunConfig) -> tuple[Placement, str]:
    """Workers whose tasks ask for no more than any other, and what to tell the user.

    Spark deals a stage's tasks out to the executors in turn, so a worker can still use its share of the cores.
    """
    note = "Spark refuses task resource profiles here, so it does not reserve the cores that the workers use"
    if gpus_per_executor(context, config.device) and not gpus_per_task(context):
        no_gpus = "assigns them no GPUs: set spark.task.resource.gpu.amount=1"
        if config.device == "cuda":
            raise InputError(f"Spark refuses task resource profiles for the workers here, and so {no_gpus}")
        config, note = replace(config, device="cpu"), f"{note}, and {no_gpus}"
    return replace(place_workers(context, config), resources=None), note


def gpus_per_task(context: SparkContext) -> float:
    return float(context.getConf().get("spark.task.resource.gpu.amount", "0"))


def is_in_cluster_mode(context: SparkContext) -> bool:
    """Kubernetes starts a driver's pod in client mode, with a setting that says so."""
    is_in_pod = _is_on(context, "spark.kubernetes.submitInDriver")
    return is_in_pod or context.getConf().get("spark.submit.deployMode") == "cluster"


def allocates_dynamically(context: SparkContext) -> bool:
    return _is_on(context, "spark.dynamicAllocation.enabled")


def gpus_per_executor(context: SparkContext, device: str) -> int:
    gpus = 0 if device == "cpu" else int(context.getConf().get("spark.executor.resource.gpu.amount", "0"))
    if device == "cuda" and not gpus:
        raise InputError(
            f"{option('device', 'cuda')} needs Spark to assign GPUs: set spark.executor.resource.gpu.amount"
        )
    return gpus


def memory_outside_heap(context: SparkContext) -> float:
    """The bytes that YARN or Kubernetes leaves to an executor's Python processes. Other masters set no limit."""
    if not str(context.master).startswith(("yarn", "k8s")):
        return math.inf
    conf = context.getConf()

    def size(key: str, default: str) -> int:
        """Spark has checked the text already. A bare number is in mebibytes."""
        text = conf.get(key, default).strip().lower()
        unit = text.lstrip("0123456789")
        return int(text.removesuffix(unit)) << 10 * "bkmgtp".index(unit[:1] or "m")

    usual_factor = "0.1"
    if context.master != "yarn":  # Kubernetes allows more for Python, but only in cluster mode
        usual_factor = conf.get(
            "spark.kubernetes.memoryOverheadFactor", "0.4" if is_in_cluster_mode(context) else "0.1"
        )
    factor = float(conf.get("spark.executor.memoryOverheadFactor", usual_factor))
    default = max(size("spark.executor.minMemoryOverhead", "384m"), factor * size("spark.executor.memory", "1g"))
    return (size("spark.executor.memoryOverhead", "0") or default) + size("spark.executor.pyspark.memory", "0")


def _is_on(context: SparkContext, key: str) -> bool:
    return context.getConf().get(key, "false").lower() == "true"


def _check_workers_can_meet(context: SparkContext, config: RunConfig) -> None:
    if allocates_dynamically(context):
        raise InputError(
            "workers must start together, which needs spark.dynamicAllocation.enabled=false "
            f"(or {option('workers', 1)})"
        )
    encryption = next((key for key in ENCRYPTION if _is_on(context, key)), None)
    if encryption and not config.plaintext:
        raise InputError(
            f"{encryption} is on, but workers would send weights to one another unencrypted: "
            f"allow that with {option('run.plaintext', True)}, or give {option('workers', 1)}"
        )


def executor_cores(context: SparkContext) -> list[int]:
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
        if len(now := executor_cores(context)) != len(found):
            found, changed = now, time.monotonic()
        waited = time.monotonic() - changed
        all_have_joined = expected > 0 and len(found) >= expected
        patience = 10 * SETTLE_SECONDS if expected else SETTLE_SECONDS  # longer for one that is known to be missing
        if found and (all_have_joined or waited > patience):
            return found
        if waited > timeout:
            raise SgsparkError(
                f"no executor started in {timeout:g} s: check that the cluster has room for spark.executor.cores "
                "and spark.executor.memory"
            )
        time.sleep(0.1)
