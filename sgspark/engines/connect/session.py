"""Where the Connect session comes from: the caller, or a connection of our own."""

import contextlib
import importlib
import warnings
from collections.abc import Iterator
from typing import Any

from pyspark.errors import PySparkException

from sgspark.engines.spark.failures import root_cause
from sgspark.errors import InputError, SgsparkError, without_secrets

FIRST_CONTACT_RETRIES = 4  # about four seconds. PySpark's own policy would go on for ten minutes.


def check_client() -> None:
    """Spark 3.5's client lacks resource profiles and progress, and PySpark installs gRPC only on request."""
    try:
        with warnings.catch_warnings():  # PySpark's doubts about pandas 3 do not concern Arrow batches
            warnings.filterwarnings("ignore", ".*pandas", FutureWarning)
            importlib.import_module("pyspark.sql.connect.session")
            importlib.import_module("pyspark.sql.connect.resource.profile")
    except ImportError as error:
        raise InputError(f"Spark Connect cannot load ({root_cause(error)}): install 'pyspark[connect]>=4'") from None


@contextlib.contextmanager
def refusals_explained() -> Iterator[None]:
    """Any call on a DataFrame may go to the server, which may have died or may not allow it."""
    try:
        yield
    except PySparkException as error:
        raise SgsparkError(f"the Spark Connect server failed a request ({root_cause(error)}): see its log") from error


@contextlib.contextmanager
def connected_to(url: str) -> Iterator[Any]:
    """A new session, which is closed afterwards."""
    from pyspark.sql.connect.client.retries import DefaultPolicy
    from pyspark.sql.connect.session import SparkSession

    try:
        session = SparkSession.builder.remote(url).create()
    except ValueError:  # its message quotes the address, which may hold a token
        raise InputError(f"{without_secrets(url)} is not a Connect address: write sc://HOST:PORT") from None
    try:
        patient = session.client.get_retry_policies()
        session.client.set_retry_policies([DefaultPolicy(max_retries=FIRST_CONTACT_RETRIES)])
        try:
            with warnings.catch_warnings(action="ignore"):  # that the retries ran out
                _ = session.version
        except PySparkException:
            session.release_session_on_close = False  # there is none to release
            raise SgsparkError(
                f"no Spark Connect server accepted a session at {without_secrets(url)}: check the address and any token"
            ) from None
        session.client.set_retry_policies(patient)
        yield session
    finally:
        session.stop()
