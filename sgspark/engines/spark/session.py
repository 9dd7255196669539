"""Where the Spark context comes from: the caller, spark-submit, or a JVM of our own."""

import contextlib
import os
import shutil
import signal
import sys
import tempfile
import threading
import traceback
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from py4j.protocol import Py4JError, Py4JNetworkError
from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkException
from pyspark.java_gateway import launch_gateway

from sgspark.config import RunConfig
from sgspark.engines.spark.failures import root_cause
from sgspark.errors import InputError, SgsparkError
from sgspark.io import s3
from sgspark.io.spark_settings import calls_unlogged
from sgspark.machine import host_bytes, usable_cores
from sgspark.option_names import option
from sgspark.process import is_submitted, settings_restored

INSTALL_JAVA = "install Java 17 or later (`sudo apt-get install default-jre-headless`, or `brew install openjdk@17`)"

_runs_with_keys: list[SparkContext] = []  # runs on several threads may share a context


def is_local(master: str | None) -> bool:
    """Whether tasks run in the driver's own JVM."""
    return str(master).partition("[")[0] == "local"


def submitted_master() -> str | None:
    SparkContext._ensure_initialized()  # it only connects to spark-submit's JVM
    return SparkConf().get("spark.master")


@contextlib.contextmanager
def spark_context(run: RunConfig) -> Iterator[SparkContext]:
    """The running context, left as it was found, or else a new one that is stopped afterwards."""
    try:
        with contextlib.ExitStack() as stack:
            context = SparkContext._active_spark_context or stack.enter_context(_new_context(run))
            if str(context.master).startswith("local") and "PYSPARK_PYTHON" not in os.environ:
                # Spark would take the python3 on PATH, which may not be the one that has sgspark.
                stack.callback(setattr, context, "pythonExec", context.pythonExec)
                context.pythonExec = sys.executable
            stack.enter_context(_s3_keys_sent(context))
            yield context
    except (Py4JNetworkError, ConnectionError) as error:
        raise SgsparkError("Spark's driver JVM has died, perhaps for lack of memory: run again") from error


@contextlib.contextmanager
def _s3_keys_sent(context: SparkContext) -> Iterator[None]:
    """The Python workers' environment travels in memory with each task, as Spark's own Hadoop settings do.

    A job's local properties would not do: Spark writes them to its event log, whatever their names.
    """
    if not (keys := s3.keys_for_tasks()):
        yield
        return
    _runs_with_keys.append(context)
    context.environment[s3.KEYS_VARIABLE] = keys
    try:
        with calls_unlogged(containing=s3.KEYS_VARIABLE):
            yield
    finally:
        _runs_with_keys.remove(context)
        if context not in _runs_with_keys:
            context.environment.pop(s3.KEYS_VARIABLE, None)


@contextlib.contextmanager
def _new_context(run: RunConfig) -> Iterator[SparkContext]:
    with contextlib.ExitStack() as stack:
        stack.enter_context(settings_restored())
        if is_submitted():  # then its settings win
            conf, gateway = None, None
        else:
            conf = SparkConf(loadDefaults=False).setAll(list(_settings(run).items()))
            gateway = None if SparkContext._gateway else stack.enter_context(_jvm(conf))
        interrupt, path = signal.getsignal(signal.SIGINT), set(sys.path)
        try:
            with warnings.catch_warnings():  # PySpark's doubts about pandas 3 do not concern Arrow batches
                warnings.filterwarnings("ignore", ".*pandas", FutureWarning)
                context = SparkContext(conf=conf, gateway=gateway)
        except Py4JError as error:
            raise InputError(
                f"Spark did not start ({root_cause(error)}): check {option('master')} and Spark's settings"
            ) from error
        stack.callback(_remove_from_path, set(sys.path) - path)  # Spark's temporary folder, and any --py-files
        stack.callback(context.stop)
        context._accumulatorServer.handle_error = _report_unless_jvm_ended  # type: ignore[method-assign]
        if interrupt is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, interrupt)  # PySpark's own handler would outlive the context
        yield context


def _report_unless_jvm_ended(request: object, client_address: object) -> None:
    """PySpark's server for accumulators would print a traceback when a signal or a crash ends the JVM."""
    if not isinstance(sys.exception(), (EOFError, ConnectionError)):
        traceback.print_exc()


def _remove_from_path(folders: set[str]) -> None:
    sys.path[:] = [folder for folder in sys.path if folder not in folders]


def _settings(run: RunConfig) -> dict[str, str]:
    master = run.master or f"local[{max(usable_cores(), run.workers or 1)}]"
    settings = {"spark.master": master, "spark.app.name": "sgspark", "spark.ui.showConsoleProgress": "false"}
    if not is_local(master):
        return settings
    # This JVM only passes blocks of bytes between Python processes. So it gets a small heap, which leaves the rest to
    # the model and grows only if it must, and its quick compiler alone, which starts it two seconds sooner.
    host_mib = host_bytes() >> 20
    heap_mib = min(max(host_mib // 4, 512), 1024 + 256 * usable_cores())
    return settings | {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.dynamicAllocation.enabled": "false",
        "spark.log.level": "WARN",
        "spark.driver.memory": f"{heap_mib}m",
        "spark.driver.maxResultSize": "0",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xms128m -Xmn48m",
    }


@contextlib.contextmanager
def _jvm(conf: SparkConf) -> Iterator[object]:
    """A JVM whose output goes to a file, and which leaves nothing behind for a later session to inherit."""
    home = os.environ.get("JAVA_HOME")
    if not shutil.which("java", path=(home and f"{home}/bin") or None):
        raise InputError(f"Spark needs Java, and {'JAVA_HOME' if home else 'PATH'} leads to none: {INSTALL_JAVA}")
    with tempfile.TemporaryFile("w+", errors="replace") as log, ThreadPoolExecutor(1) as pool:
        # On a thread that no signal interrupts, which would leave a JVM that nobody holds.
        launching = pool.submit(launch_gateway, conf, popen_kwargs={"stdout": log, "stderr": log})
        try:
            if isinstance(error := launching.exception(), (PySparkException, OSError)):
                log.seek(0)
                if "UnsupportedClassVersionError" in (said := log.read()):
                    raise InputError(f"this Java is too old for Spark: {INSTALL_JAVA}")
                cause = root_cause(said or error)
                raise InputError(f"Spark did not start ({cause}): check {option('master')} and Java")
            yield launching.result()
        finally:
            if not launching.exception():
                gateway = launching.result()
                SparkContext._gateway = SparkContext._jvm = None
                gateway.shutdown()
                gateway.proc.stdin.close()  # its signal to exit
                gateway.proc.wait()
