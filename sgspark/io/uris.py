"""Paths as Hadoop and Databricks print them. Nothing in one is an escape: a space, % or # stands for itself."""

import os
import posixpath
import re
from pathlib import Path
from typing import NamedTuple

from sgspark.errors import InputError

S3 = ("s3", "s3a", "s3n")
GCS = ("gs", "gcs")
AZURE = ("abfs", "abfss", "wasb", "wasbs")
HDFS = ("hdfs", "viewfs")
DATABRICKS_ROOT = "/"  # where Databricks mounts dbfs and Volumes


class Uri(NamedTuple):
    scheme: str  # empty for local disk
    authority: str  # a bucket, a host, or CONTAINER@ACCOUNT
    path: str


def parse(name: str) -> Uri:
    """Hadoop writes `scheme:/path` where there is no authority, and it resolves `//`, `.` and `..` in a path."""
    parts = re.fullmatch(r"([A-Za-z][A-Za-z0-9+.-]*):(?=/)(?://([^/]*))?(.*)", name, re.DOTALL)
    if not parts:
        return Uri("", "", name)
    scheme, authority, path = parts[1].lower(), parts[2] or "", parts[3]
    if re.match(r"[^/:]*:(?!\d+/)[^@]*@", authority + path):  # user:password@, but not host:port/a@b
        raise InputError(f"a password in a {scheme}:// path would reach the logs: give it through the environment")
    if scheme == "file":
        if authority not in ("", "localhost"):
            raise InputError("file:// is followed by a host's name: write file:///FOLDER, or the plain path")
        return Uri("", "", path)
    if scheme == "dbfs":
        return Uri("", "", _on_databricks_mount(authority, path))
    if scheme not in (*S3, *GCS, *AZURE, *HDFS):
        raise InputError(
            f"sgspark cannot open {scheme}: paths: use s3://, gs://, abfss://, hdfs:// or a mounted folder, "
            "or read the input with Spark and pass the DataFrame"
        )
    if not authority and scheme not in HDFS:
        raise InputError(
            f"a path that starts with {scheme}:/ names no bucket or host: write {scheme}://NAME/FOLDER "
            f"(as a string, since pathlib drops a slash), or ./{parts[1]}:/ for a local folder"
        )
    uri = Uri(scheme, authority, posixpath.normpath(f"/{path.lstrip('/')}"))
    return _with_container(uri) if scheme in AZURE else uri


def same_storage(scheme: str, other: str) -> bool:
    return scheme == other or any(scheme in names and other in names for names in (S3, GCS, AZURE))


def _on_databricks_mount(authority: str, path: str) -> str:
    if authority:
        raise InputError("dbfs:// is followed by a host's name: write dbfs:/FOLDER, or /dbfs/FOLDER")
    mounted = path if f"{path}/".startswith("/Volumes/") else f"/dbfs{path}"
    mount = mounted.split("/")[1]
    if "DATABRICKS_RUNTIME_VERSION" not in os.environ or not Path(DATABRICKS_ROOT, mount).is_dir():
        raise InputError(
            f"dbfs:{path} opens only through Databricks' mount /{mount}/, which this machine lacks: "
            "run on a cluster that has it, or use the store's own address"
        )
    return DATABRICKS_ROOT.rstrip("/") + mounted


def _with_container(uri: Uri) -> Uri:
    """pyarrow's spelling has the container in the path, where Hadoop's has it before the account."""
    if re.fullmatch(r"[^@]+@[a-z0-9-]+(\.(dfs|blob)\.[^@]+)?", uri.authority):
        return uri
    container, _, path = uri.path[1:].partition("/")
    if container and re.fullmatch(r"[a-z0-9-]+\.blob\.[^@]+", uri.authority):
        return Uri(uri.scheme, f"{container}@{uri.authority}", f"/{path}")
    raise InputError(
        f"{uri.scheme}://{uri.authority} does not name both a container and an account: "
        f"write {uri.scheme}://CONTAINER@ACCOUNT.dfs.core.windows.net/FOLDER"
    )
