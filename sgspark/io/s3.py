"""S3, with its endpoint and keys from Spark's `fs.s3a.*` settings, or else from the environment.

A pickled file system holds no keys, since Spark writes pickles to disk: in shuffles, in broadcasts and to distribute a
list. An engine puts `keys_for_tasks()` in its workers' environment, where an unpickled file system looks them up.
"""

import functools
import json
import os
import re
from typing import Any, NamedTuple

from pyarrow import fs as arrow_fs

from sgspark.errors import InputError
from sgspark.io.spark_settings import hadoop_settings

KEYS_VARIABLE = "SGSPARK_S3_SECRETS"
MOST_FILE_BYTES = 10_000 * (10 << 20)  # S3 takes 10,000 parts, and pyarrow's are of 10 MiB
KEY_SETTINGS = ("access.key", "secret.key", "session.token")
SERVER_SETTINGS = ("endpoint", "endpoint.region", "path.style.access", "connection.ssl.enabled")
PROVIDER = "aws.credentials.provider"

Keys = tuple[str | None, ...]  # in the order of KEY_SETTINGS
NO_KEYS: Keys = (None, None, None)
_opened: dict[str, Keys] = {}  # the latest keys with which this process opened each bucket


class Server(NamedTuple):
    """Arguments of `S3FileSystem`, none of them secret."""

    endpoint_override: str | None
    region: str | None
    force_virtual_addressing: bool = False
    anonymous: bool = False


class Bucket:
    """It passes every call on to an `S3FileSystem`, whose own pickle would hold the keys and lose the retries."""

    def __init__(self, name: str, server: Server, keys: Keys) -> None:
        access_key, secret_key, session_token = keys
        self.file_system = arrow_fs.S3FileSystem(
            **server._asdict(),
            access_key=access_key,
            secret_key=secret_key,
            session_token=session_token,
            retry_strategy=arrow_fs.AwsStandardS3RetryStrategy(max_attempts=5),  # as many as Hadoop makes
            connect_timeout=5,  # the defaults, of 1 and 3 seconds, are too short for a busy executor
            request_timeout=60,
        )
        self._address = name, server

    def __getattr__(self, name: str) -> Any:
        return getattr(self.file_system, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, self._address


_client = functools.lru_cache(maxsize=64)(Bucket)


def open_bucket(name: str) -> Bucket:
    """As in Hadoop, `fs.s3a.bucket.NAME.X` wins over `fs.s3a.X`."""
    own_prefix, names = f"fs.s3a.bucket.{name}.", (*KEY_SETTINGS, *SERVER_SETTINGS, PROVIDER)
    found = hadoop_settings([prefix + setting for prefix in ("fs.s3a.", own_prefix) for setting in names])
    settings = {setting: found.get(own_prefix + setting, found.get(f"fs.s3a.{setting}", "")) for setting in names}
    server = _server(name, settings)
    # One account's session token is of no use with another's keys, so all three come from one level.
    has_own_keys = any(own_prefix + setting in found for setting in KEY_SETTINGS[:2])
    _opened[name] = NO_KEYS if server.anonymous else _keys(found, own_prefix if has_own_keys else "fs.s3a.")
    return _client(name, server, _opened[name])


def keys_for_tasks() -> str | None:
    """The keys that this process has taken from Spark's settings, as the value of KEYS_VARIABLE."""
    keys = {name: keys for name, keys in _opened.copy().items() if any(keys)}
    return json.dumps(keys) if keys else None


def _reopen(name: str, server: Server) -> Bucket:
    sent = os.environ.get(KEYS_VARIABLE)
    keys = json.loads(sent) if sent else _opened
    return _client(name, server, tuple(keys.get(name, NO_KEYS)))


def _keys(found: dict[str, str], prefix: str) -> Keys:
    keys = tuple(found.get(prefix + setting) or None for setting in KEY_SETTINGS)
    if any(keys) and not all(keys[:2]):
        missing = KEY_SETTINGS[keys.index(None)]
        raise InputError(f"Spark's settings have S3 keys, but no {prefix}{missing}: set it, or remove the others")
    return keys


def _server(bucket: str, settings: dict[str, str]) -> Server:
    endpoint, region = settings["endpoint"].rstrip("/"), settings["endpoint.region"] or None
    anonymous = settings[PROVIDER].endswith("AnonymousAWSCredentialsProvider") and "," not in settings[PROVIDER]
    if endpoint.rpartition("://")[2] in ("", "s3.amazonaws.com"):  # which serves every region
        if endpoint := os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL", ""):
            return Server(endpoint, region or os.environ.get("AWS_REGION"), anonymous=anonymous)
        return Server(None, region or _region_at_amazon(bucket), anonymous=anonymous)
    if "://" not in endpoint:
        endpoint = f"{'http' if settings['connection.ssl.enabled'].lower() == 'false' else 'https'}://{endpoint}"
    in_name = re.search(r"[.-]([a-z]{2}(?:-gov)?-[a-z]+-\d+)\.(?:vpce\.)?amazonaws\.com", endpoint)
    return Server(
        endpoint,
        region or (in_name[1] if in_name else os.environ.get("AWS_REGION", "us-east-1")),
        force_virtual_addressing=settings["path.style.access"].lower() != "true",
        anonymous=anonymous,
    )


@functools.cache
def _region_at_amazon(bucket: str) -> str:
    return arrow_fs.resolve_s3_region(bucket)
