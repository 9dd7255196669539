"""Input, work folder and model on a local S3 server."""

import contextlib
import gc
import itertools
import os
from unittest import mock

import boto3
import pytest
from moto.server import ThreadedMotoServer

import sgspark
from sgspark.io import contents, locks
from sgspark.io import location as storage
from sgspark.io.location import Location
from sgspark.io.publishing import Output
from tests.corpora import purity, save_model
from tests.spark.processes import SGSPARK

SECRET = "not-a-real-secret"


@pytest.fixture
def bucket(monkeypatch, request):
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    environment = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
        "AWS_REGION": "us-east-1",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_PROXY": "127.0.0.1",
    }
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    storage._file_system.cache_clear()
    bucket = boto3.resource("s3", endpoint_url=environment["AWS_ENDPOINT_URL"]).create_bucket(Bucket="corpora")
    yield bucket
    bucket.objects.all().delete()
    server.stop()


def test_a_whole_run_in_a_bucket(bucket, run, topics_file):
    bucket.put_object(Key="text/part #1.txt", Body=topics_file.read_bytes())
    bucket.put_object(Key="text/_SUCCESS", Body=b"")
    command = [*SGSPARK, "train", "s3a://corpora/text/*.txt", "-o", "s3://corpora/models/new", "--workers=2"]
    log = run([*command, "--work-dir=s3://corpora/scratch"])
    files = {item.key for item in bucket.objects.all() if not item.key.endswith("/") and "text/" not in item.key}
    assert files == {f"models/new/{name}" for name in ("model.json", "vocab.parquet", "weights.safetensors")}
    assert SECRET not in log + bucket.Object("models/new/model.json").get()["Body"].read().decode()
    model = sgspark.load("s3://corpora/models/new")
    assert purity(model.words, model.vectors) > 0.98
    model.export("s3://corpora/vectors.txt", "word2vec-text")
    assert bucket.Object("vectors.txt").get()["Body"].read().startswith(b"200 100\n")


@pytest.mark.parametrize("megabytes", [0, 11])  # pyarrow sends a part for each 10 MB
def test_an_interrupted_write_leaves_the_old_object(bucket, megabytes):
    (file := Location.of("s3://corpora/vectors.txt")).write(b"old")
    with contextlib.suppress(SystemExit), file.writing() as stream:
        stream.write(b"half" + bytes(megabytes << 20))
        raise SystemExit(143)
    del stream
    gc.collect()
    assert bucket.Object("vectors.txt").get()["Body"].read() == b"old"


def test_a_model_opens_whichever_copy_is_refused_and_the_rerun_tidies_up(bucket):
    output, work = Output(Location.of("s3://corpora/model"), contents.MODEL, overwrite=True), Location.of("work")
    old, new = (Location.of(save_model(name, {name: (1, 2)})) for name in ("old", "new"))
    bring_to, seen = Location.bring_to, []

    def refusing(refused):
        copies = itertools.count()

        def copy(source, target):
            if next(copies) == refused:
                raise PermissionError("403")
            bring_to(source, target)

        return mock.patch.object(Location, "bring_to", copy)

    output.publish(old, work)
    for refused in (2, 4):  # the draft's last copy, and one to a plain name
        with refusing(refused), pytest.raises(PermissionError):
            output.publish(new, work)
        seen += sgspark.load("s3://corpora/model").words
    assert seen == ["old", "new"]
    output.recover(work)
    assert [entry.base_name for entry in output.folder.entries()] == sorted(os.listdir("new"))
    assert sgspark.load("s3://corpora/model").words == ["new"]


def test_a_live_lease_is_respected_and_a_dead_one_is_taken_over(bucket, monkeypatch):
    monkeypatch.setattr(locks, "RENEW_SECONDS", 0.1)
    work = Location.of("s3://corpora/work")
    with locks.locked(work, work), pytest.raises(sgspark.InputError, match="another run"), locks.locked(work, work):
        pass
    monkeypatch.setattr(locks, "SILENCE_SECONDS", 0.3)
    (work / locks.LOCK).write(b"a killed run's")
    with locks.locked(work, work):
        assert (len(work.entries()), (work / locks.LOCK).exists()) == (1, False)
    assert not work.entries()


def test_a_password_in_a_path_is_refused_without_being_repeated(bucket):
    with pytest.raises(sgspark.InputError, match="password") as raised:
        sgspark.load(f"s3://key:a/{SECRET}@corpora/model")
    assert SECRET not in str(raised.value)
