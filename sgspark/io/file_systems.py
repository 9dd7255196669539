"""The pyarrow file system for a URI."""

import functools
import os
from datetime import timedelta
from typing import Any

import pyarrow as pa
from pyarrow import fs as arrow_fs

from sgspark.errors import InputError
from sgspark.io import s3, uris
from sgspark.io.hdfs import Hdfs

GCS_RETRY_SECONDS = 60  # pyarrow would try for 15 minutes, even with no credentials
HDFS_REMEDY = (
    "set HADOOP_HOME, JAVA_HOME and CLASSPATH=$(hadoop classpath --glob) on the driver and the executors, "
    "and ARROW_LIBHDFS_DIR if libhdfs.so is elsewhere"
)


def open_file_system(scheme: str, authority: str) -> tuple[Any, str]:
    """The file system, and the bucket or container that its paths start with."""
    try:
        if scheme in uris.S3:
            return s3.open_bucket(authority), authority
        if scheme in uris.GCS:
            user, _, bucket = authority.rpartition("@")
            return _gcs(os.environ.get("STORAGE_EMULATOR_HOST"), anonymous=user == "anonymous"), bucket
        if scheme in uris.AZURE:
            container, _, host = authority.partition("@")
            return _azure(host), container
        return _hdfs(scheme, authority), ""
    except (OSError, ValueError, pa.ArrowException) as error:
        remedy = HDFS_REMEDY if scheme in uris.HDFS else "check the path and credentials"
        raise InputError(f"cannot open {scheme}://{authority} ({error}): {remedy}") from None


@functools.cache
def _gcs(emulator: str | None, anonymous: bool) -> Any:
    scheme, _, host = (emulator or "").rpartition("://")
    return arrow_fs.GcsFileSystem(
        anonymous=anonymous or bool(emulator),
        scheme=(scheme or "http") if emulator else None,
        endpoint_override=host or None,
        retry_time_limit=timedelta(seconds=GCS_RETRY_SECONDS),
    )


@functools.cache
def _azure(host: str) -> Any:
    """`host` is ACCOUNT, ACCOUNT.dfs.DOMAIN or ACCOUNT.blob.DOMAIN."""
    account, _, domain = (host if "." in host else f"{host}.dfs.core.windows.net").split(".", 2)
    return arrow_fs.AzureFileSystem(
        account, blob_storage_authority=f".blob.{domain}", dfs_storage_authority=f".dfs.{domain}"
    )


@functools.cache
def _hdfs(scheme: str, authority: str) -> Hdfs:
    """With no host it is the cluster's own, as for Spark. A 0 leaves the port or the replication to the cluster."""
    host, _, port = authority.partition(":")
    return Hdfs(arrow_fs.HadoopFileSystem(f"{scheme}://{host}" if host else "default", int(port or 0), replication=0))
