"""Which engine a run gets."""

import contextlib
import importlib.util
import os
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from sgspark.config import RunConfig
from sgspark.engines.local import LocalEngine
from sgspark.engines.protocol import Engine
from sgspark.errors import InputError, without_secrets
from sgspark.io.location import Location
from sgspark.io.spark_settings import connect_session
from sgspark.machine import host_bytes, usable_cores
from sgspark.option_names import option
from sgspark.process import is_submitted
from sgspark.progress import Progress

SMALL_BYTES = 1 << 30  # two threads prepare this much text in half of Spark's time
MOST_DIVISOR = 8  # with more cores the limit falls, since threads share Python's lock and Spark's processes do not
MEMORY_PER_BYTE = 16  # that the machine must have. Plain text takes about 4.


def trains_in_this_process(config: RunConfig) -> bool:
    """Whether there is one worker, and nobody has asked for Spark, or only spark-submit has, on this machine alone."""
    if (config.workers or 1) > 1:
        return False
    return config.engine == "local" or not (_spark_was_asked_for(config) or _is_submitted_to_cluster())


@contextlib.contextmanager
def open_engine(
    config: RunConfig, work: Location, progress: Progress, text_bytes: float, warm_up: Callable[[], None] = lambda: None
) -> Iterator[Engine]:
    """The engine for as much work as `text_bytes` of plain text. `warm_up` runs while it starts."""
    if _runs_without_spark(config, text_bytes):
        warm_up()
        yield LocalEngine()
        return
    if not importlib.util.find_spec("pyspark"):
        raise InputError(f"this run asks for Spark: install pyspark, or give {option('run.engine', 'local')}")
    start = _connect_engine if connect_session() or _connect_address(config) else _spark_engine
    with start(config, work, progress, warm_up) as engine:
        yield engine


def _connect_address(config: RunConfig) -> str | None:
    address = config.master or os.environ.get("SPARK_REMOTE", "")
    return address if address.startswith("sc://") else None


@contextlib.contextmanager
def _connect_engine(
    config: RunConfig, work: Location, progress: Progress, warm_up: Callable[[], None]
) -> Iterator[Engine]:
    from sgspark.engines.connect.session import check_client, connected_to, refusals_explained

    with refusals_explained(), contextlib.ExitStack() as stack:
        with progress.stage("Connecting to Spark"):
            check_client()
            from sgspark.engines.connect.engine import ConnectEngine

            if (session := connect_session()) and config.master:
                progress.say(f"a Spark Connect session is running, so {without_secrets(config.master)} is ignored")
            session = session or stack.enter_context(connected_to(str(_connect_address(config))))
            engine = ConnectEngine(session, progress, work, config.timeout)
            warm_up()
        stack.callback(engine.release)
        yield engine


@contextlib.contextmanager
def _spark_engine(
    config: RunConfig, work: Location, progress: Progress, warm_up: Callable[[], None]
) -> Iterator[Engine]:
    from sgspark.engines.spark.engine import SparkEngine, SparkThenLocalEngine
    from sgspark.engines.spark.session import spark_context

    trains_here = trains_in_this_process(config)
    with contextlib.ExitStack() as stack:
        session = stack.enter_context(contextlib.ExitStack())
        meanwhile = stack.enter_context(ThreadPoolExecutor(1))
        with progress.stage("Starting Spark"):
            warming_up = meanwhile.submit(warm_up)
            context = session.enter_context(spark_context(config))
            warming_up.result()
        if config.master not in (None, context.master):
            progress.say(f"spark-submit or the running session has set Spark's master, so {config.master} is ignored")
        if trains_here:
            yield SparkThenLocalEngine(context, progress, work, stop_spark=lambda: meanwhile.submit(session.close))
        else:
            engine = SparkEngine(context, progress, work)
            stack.callback(engine.release)
            yield engine


def _runs_without_spark(config: RunConfig, text_bytes: float) -> bool:
    if config.engine == "local":
        return True
    if is_submitted() or _spark_was_asked_for(config):
        return False
    divisor = min(max(1, usable_cores() / 2), MOST_DIVISOR)
    is_small = text_bytes <= min(SMALL_BYTES / divisor, host_bytes() / MEMORY_PER_BYTE) and (config.workers or 1) == 1
    return is_small or not importlib.util.find_spec("pyspark")


def _is_submitted_to_cluster() -> bool:
    if not is_submitted():
        return False
    from sgspark.engines.spark.session import is_local, submitted_master

    return not is_local(submitted_master())


def _spark_was_asked_for(config: RunConfig) -> bool:
    pyspark = sys.modules.get("pyspark")  # no session can be running unless it has been imported
    is_running = pyspark and pyspark.SparkContext._active_spark_context
    is_connected = connect_session() or _connect_address(config)
    return bool(config.engine == "spark" or config.master or is_running or is_connected)
