"""Working inside the caller's session: its Python workers and its columns."""

import contextlib
import re
import threading
from collections.abc import Iterator

from pyspark.sql import Column, DataFrame, SparkSession

from sgspark.config import RunConfig
from sgspark.engines.spark.session import spark_context
from sgspark.errors import InputError

# Tuners call from several threads. Two trainings at once could each hold cores that the other waits for.
_ONE_AT_A_TIME = threading.RLock()


@contextlib.contextmanager
def borrowed() -> Iterator[SparkSession]:
    """The caller's session. Python tasks that are defined inside the block run on an interpreter that has sgspark."""
    session = SparkSession.builder.getOrCreate()
    if ".connect." in type(session).__module__:
        raise InputError("Spark Connect cannot start the workers: use a classic session, or spark-submit")
    with _ONE_AT_A_TIME, spark_context(RunConfig()):
        yield session


def token_column(dataset: DataFrame, name: str | None) -> tuple[Column, bool]:
    """The input column, and whether it holds text and not arrays of tokens."""
    kinds = dict(dataset.dtypes)
    found = [column for column in kinds if column == name] or [c for c in kinds if c.lower() == str(name).lower()]
    if not name or not found or not re.fullmatch(r"string|array<(string|[a-z]*int)>", kinds[found[0]]):
        columns = ", ".join(f"{column} ({kind})" for column, kind in dataset.dtypes)
        raise InputError(
            f"inputCol is {name!r}: name a column of strings, or of arrays of strings or integers, of: {columns}"
        )
    return dataset[f"`{found[0].replace('`', '``')}`"], kinds[found[0]] == "string"
