"""What runs the jobs: Spark, or for a small corpus that nobody asked to run on Spark, this process's threads."""

import contextlib
import gc
import importlib.util
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
from pyspark import SparkContext

from sgspark.config import RunConfig, SamplingConfig
from sgspark.data.sampling import SamplingTables
from sgspark.progress import Progress
from sgspark.spark.jobs import Jobs
from sgspark.spark.session import SUBMITTED, spark_context, usable_cores
from sgspark.spark.threads import ThreadJobs

SMALL_BYTES = 32 << 20  # this much text is prepared in less time than Spark takes to start


def needs_no_cluster(run: RunConfig) -> bool:
    """Whether one worker is to train on this machine, with no Spark of the user's."""
    users_spark = run.master or SUBMITTED in os.environ or SparkContext._active_spark_context
    return not users_spark and (run.workers or 1) == 1


@contextlib.contextmanager
def runner(run: RunConfig, progress: Progress, text_bytes: float, trains: bool = False) -> Iterator[Jobs]:
    alone = needs_no_cluster(run)
    if alone and text_bytes <= SMALL_BYTES:
        _warm_up(trains)
        yield ThreadJobs(usable_cores())
        return
    with contextlib.ExitStack() as stack:
        with progress.stage("Starting Spark"), ThreadPoolExecutor(1) as meanwhile:
            meanwhile.submit(_warm_up, alone and trains)
            context = stack.enter_context(spark_context(run))
        if run.master not in (None, context.master):
            progress.say("Spark's master was set already, by spark-submit or the running session: --master is ignored")
        yield Jobs(context)


def _warm_up(trains: bool) -> None:
    """Load what this process would otherwise load later, when nothing else could go on meanwhile."""
    collecting = gc.isenabled()
    gc.disable()  # imports make many objects and no garbage, and looking for some takes a quarter of their time
    try:
        if trains and importlib.util.find_spec("torch"):
            importlib.import_module("sgspark.training.worker")
        SamplingTables.of(pa.array(np.ones(2, np.int64)).to_numpy(), SamplingConfig())  # pandas, and Numba's compiler
    finally:
        if collecting:
            gc.enable()
