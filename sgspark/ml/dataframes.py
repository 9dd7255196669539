"""Working inside the caller's session: its Python workers and its columns."""

import contextlib
import re
import threading
from collections.abc import Collection, Iterator

from pyspark.sql import Column, DataFrame, SparkSession

from sgspark.config import RunConfig
from sgspark.engines.spark.session import spark_context
from sgspark.errors import InputError
from sgspark.io.spark_settings import connect_session

_TOKEN_TYPES = re.compile(r"string|array<(string|[a-z]*int)>")
# Tuners such as CrossValidator call from several threads.
# Two trainings at once could each hold cores that the other waits for.
_ONE_AT_A_TIME = threading.RLock()


@contextlib.contextmanager
def callers_session(dataset: DataFrame | None = None) -> Iterator[SparkSession]:
    """On a classic session, Python tasks that are defined inside this block run on an interpreter that has sgspark."""
    session = dataset.sparkSession if dataset is not None else connect_session() or SparkSession.builder.getOrCreate()
    with _ONE_AT_A_TIME, contextlib.nullcontext() if is_connect(session) else spark_context(RunConfig()):
        yield session


def is_connect(session: SparkSession) -> bool:
    return ".connect." in type(session).__module__


def token_column(dataset: DataFrame, name: str | None) -> tuple[Column, bool]:
    """The input column, and whether it holds text rather than arrays of tokens."""
    types = dict(dataset.dtypes)
    found = _find_column(types, name)
    if found is None or not _TOKEN_TYPES.fullmatch(types[found]):
        columns = ", ".join(f"{column} ({type})" for column, type in dataset.dtypes)
        raise InputError(
            f"inputCol is {name!r}: name a column of strings, or of arrays of strings or integers, of: {columns}"
        )
    quoted = "`" + found.replace("`", "``") + "`"
    return dataset[quoted], types[found] == "string"


def _find_column(columns: Collection[str], name: str | None) -> str | None:
    """As in Spark, case is ignored, but an exact match wins."""
    if not name:
        return None
    if name in columns:
        return name
    return next((column for column in columns if column.lower() == name.lower()), None)
