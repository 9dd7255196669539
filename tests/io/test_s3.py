"""What sgspark makes of `fs.s3a.*` settings, and how it writes to S3. tests/spark/ has runs with a real session."""
# ruff: noqa: F811 (an imported fixture is named again as an argument)

import functools
import io
import pickle
from unittest import mock

import pyarrow as pa
import pytest

import sgspark
from sgspark.engines.local_workers import run_in_processes
from sgspark.errors import InputError
from sgspark.io import locks, s3, spark_settings, uploads
from sgspark.io.folders import check_file_size, work_folder, working_in
from sgspark.io.location import Location
from tests.buckets import bucket  # noqa: F401

KEYS = {"access.key": "sparks-id", "secret.key": "sparks-secret", "session.token": "sparks-token"}
OWN_KEYS = {"bucket.corpora.access.key": "own-id", "bucket.corpora.secret.key": "own-secret"}
ANONYMOUS = "org.apache.hadoop.fs.s3a.AnonymousAWSCredentialsProvider"


@pytest.fixture
def open_with(bucket, monkeypatch):
    """Opens a file as if Spark had these settings. Nothing is sent to an endpoint until the file is used."""

    def open_with(settings):
        given = {f"fs.s3a.{name}": value for name, value in settings.items()}
        monkeypatch.setattr(s3, "hadoop_settings", lambda names: {n: given[n] for n in names if n in given})
        return Location.of("s3a://corpora/file")

    return open_with


def options_of(place, *names):
    _, (options,) = place.fs.file_system.__reduce__()
    return tuple(options[name] for name in names)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, (None, None, None)),
        (KEYS, tuple(KEYS.values())),
        (KEYS | OWN_KEYS, ("own-id", "own-secret", "")),
        (KEYS | {"bucket.other.access.key": "other-id"}, tuple(KEYS.values())),
        (KEYS | {"bucket.corpora.aws.credentials.provider": ANONYMOUS}, (None, None, None)),
    ],
)
def test_keys(open_with, settings, expected):
    assert options_of(open_with(settings), "access_key", "secret_key", "session_token") == expected


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"endpoint": "store.invalid:9000"}, ("https://store.invalid:9000", "us-east-1", True)),
        (
            {"endpoint": "store.invalid", "connection.ssl.enabled": "False", "path.style.access": "TRUE"},
            ("http://store.invalid", "us-east-1", False),
        ),
        (
            {"endpoint": "a.invalid", "bucket.corpora.endpoint": "http://b.invalid/", "endpoint.region": "here"},
            ("http://b.invalid", "here", True),
        ),
        ({"endpoint": "s3.eu-west-2.amazonaws.com"}, ("https://s3.eu-west-2.amazonaws.com", "eu-west-2", True)),
        ({"endpoint": "s3.amazonaws.com", "endpoint.region": "eu-west-2"}, (None, "eu-west-2", False)),
    ],
)
def test_endpoints(bucket, monkeypatch, settings, expected):
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    monkeypatch.setattr(s3, "hadoop_settings", lambda names: {f"fs.s3a.{n}": value for n, value in settings.items()})
    monkeypatch.setattr(s3, "_client", lambda name, server, keys: server)  # so that no client exists
    assert s3.open_bucket("corpora") == s3.Server(*expected)


def test_a_connect_session_gives_its_endpoint_and_no_keys(bucket, monkeypatch):
    pytest.importorskip("pyspark")
    given = {f"fs.s3a.{name}": value for name, value in KEYS.items()} | {"spark.hadoop.fs.s3a.endpoint.region": "here"}
    monkeypatch.setattr(spark_settings, "connect_session", lambda: mock.Mock(**{"conf.getAll": given}))
    assert options_of(Location.of("s3://corpora/file"), "region", "secret_key") == ("here", None)


def test_half_a_pair_of_keys_is_refused_without_being_repeated(open_with):
    with pytest.raises(InputError, match=r"no fs\.s3a\.access\.key") as raised:
        open_with({"secret.key": KEYS["secret.key"]})
    assert KEYS["secret.key"] not in str(raised.value)


def test_a_pickle_holds_no_key_and_opens_with_those_of_its_process(open_with, monkeypatch):
    file = open_with(KEYS)
    assert b"sparks-" not in (pickled := pickle.dumps(file)) + repr(file).encode()
    assert pickle.loads(pickled).fs is file.fs  # and so it keeps its retry strategy
    sent = s3.keys_for_tasks()
    s3._opened.clear()
    assert options_of(pickle.loads(pickled), "secret_key") == (None,)
    monkeypatch.setenv(s3.KEYS_VARIABLE, sent)
    assert options_of(pickle.loads(pickled), "secret_key") == (KEYS["secret.key"],)


def test_a_second_run_on_one_output_is_refused_whatever_its_work_folder(bucket, tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "RENEW_SECONDS", 0.1)
    model = Location.of("s3://corpora/model")
    local, remote = work_folder(model, str(tmp_path)), work_folder(model, "s3://corpora/scratch")
    for first, second in ((local, remote), (remote, local)):
        with working_in(first, model):
            (first / "shard").write(b"")
            with pytest.raises(InputError, match="another run"), working_in(second, model):
                pass
    assert (Location.of("s3://corpora").file_names(), list(tmp_path.iterdir())) == ([], [])


def test_a_whole_bucket_is_refused_as_an_output(bucket, topics_file):
    with pytest.raises(InputError, match="such as s3://corpora/NAME"):
        sgspark.train(topics_file, "s3://corpora")


def test_a_file_too_large_for_s3_is_refused(bucket):
    check_file_size(Location.of("model"), 10**12, "")
    check_file_size(Location.of("s3://corpora/model"), 104 * 10**9, "")
    with pytest.raises(InputError, match=r"105\.0 GB, .* at most 104\.9 GB"):
        check_file_size(Location.of("s3://corpora/model"), 105 * 10**9, "")


def test_an_upload_waits_whenever_its_queue_is_full(monkeypatch):
    monkeypatch.setattr(uploads, "QUEUED_BYTES", 4)
    sent, waits = io.BytesIO(), []
    stream = uploads.paced(mock.Mock(write=sent.write, flush=lambda: waits.append(sent.tell())))
    for data in (b"ab", memoryview(b"cdefghijk"), b"", pa.py_buffer(b"l"), b"m"):
        stream.write(data)
    assert (sent.getvalue(), stream.tell(), waits) == (b"abcdefghijklm", 13, [4, 8, 12])


def test_a_local_workers_process_has_the_keys(open_with):
    (file := open_with(KEYS)).write(b"shard")
    assert run_in_processes(functools.partial(read_in_worker, file), 1, None) == [(b"shard", KEYS["secret.key"])]


def read_in_worker(file, task):
    return file.read().to_pybytes(), *options_of(file, "secret_key")


def test_a_model_too_large_for_s3_is_refused_by_the_plan(bucket, topics_file, monkeypatch):
    monkeypatch.setattr(s3, "MOST_FILE_BYTES", 1000)
    with pytest.raises(InputError, match="one file on S3: use other storage, or lower"):
        sgspark.dry_run(topics_file, "s3://corpora/model", quiet=True)
