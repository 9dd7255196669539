"""The Hadoop settings of the Spark session that this process has, or that spark-submit has prepared for it.

Paths are opened before an engine is chosen, and by queries, which have none. So this looks for the session itself, and
it neither starts one nor loads PySpark into a process that does not use Spark.
"""

import contextlib
import importlib
import logging
import re
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from sgspark.process import is_submitted

# Nobody chose these for Spark: they are defaults, or Spark's copies of the environment as it was when the JVM started.
NOT_CHOSEN = ("core-default.xml", "Set by Spark to default", "Set by Spark on ")
PY4J_LOGS = ("py4j.clientserver", "py4j.java_gateway")


def hadoop_settings(names: Sequence[str]) -> dict[str, str]:
    """Those of `names` that are set."""
    pyspark = importlib.import_module("pyspark") if is_submitted() else sys.modules.get("pyspark")
    if not pyspark:
        return {}
    if connect := connect_session():
        return _connect_settings(connect, names)
    with calls_unlogged():
        if (conf := _hadoop_conf(pyspark)) is None:
            return {}
        found = dict(conf.getValByRegex(f"^({'|'.join(map(re.escape, names))})$"))
        return {name: value.strip() for name, value in found.items() if _is_chosen(conf, name)}


@contextlib.contextmanager
def calls_unlogged(containing: str = "") -> Iterator[None]:
    """At the DEBUG level, Py4J logs every argument and answer of a call to the JVM, keys included."""

    def may_log(record: logging.LogRecord) -> bool:
        return record.levelno > logging.DEBUG or containing not in record.getMessage()

    with contextlib.ExitStack() as stack:
        for log in map(logging.getLogger, PY4J_LOGS):
            log.addFilter(may_log)
            stack.callback(log.removeFilter, may_log)
        yield


def connect_session() -> Any:
    """The caller's Spark Connect session, or None."""
    module = sys.modules.get("pyspark.sql.connect.session")  # none can be running unless it has been imported
    return module and (module.SparkSession.getActiveSession() or module.SparkSession._default_session)


def _connect_settings(session: Any, names: Sequence[str]) -> dict[str, str]:
    """No keys: a recent server withholds them from its clients, and Connect has no private way to give tasks any."""
    try:
        given = getattr(session.conf, "getAll", {})  # Spark 3.5 has none
    except sys.modules["pyspark.errors"].PySparkException:  # a managed platform may hide its settings
        return {}
    found = {name: given.get(name, given.get(f"spark.hadoop.{name}")) for name in names}
    return {name: value.strip() for name, value in found.items() if value and not name.endswith((".key", ".token"))}


def _hadoop_conf(pyspark: Any) -> Any:
    if context := pyspark.SparkContext._active_spark_context:
        sql = sys.modules["pyspark.sql"].SparkSession
        if session := sql._activeSession or sql._instantiatedSession:
            return session._jsparkSession.sessionState().newHadoopConf()  # with those of `spark.conf.set`
        return context._jsc.hadoopConfiguration()
    if not is_submitted():
        return None
    pyspark.SparkContext._ensure_initialized()  # it only connects to spark-submit's JVM
    spark = pyspark.SparkContext._jvm.org.apache.spark
    return spark.deploy.SparkHadoopUtil.get().newConfiguration(spark.SparkConf())


def _is_chosen(conf: Any, name: str) -> bool:
    return not any(source.startswith(NOT_CHOSEN) for source in conf.getPropertySources(name) or ())
