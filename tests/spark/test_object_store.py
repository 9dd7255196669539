"""Input, work folder and model on a local S3 server, which Spark's Python workers must reach too."""
# ruff: noqa: F811 (an imported fixture is named again as an argument)

import logging
from pathlib import Path

import pytest
from pyspark.sql import SparkSession

import sgspark
from sgspark.io import s3
from sgspark.io.location import Location
from tests.buckets import SECRET, bucket  # noqa: F401
from tests.corpora import purity, save_model
from tests.processes import submit

KEYS = {"access.key": "sparks-id", "secret.key": "sparks-secret", "session.token": "sparks-token"}


def signers(requests):
    return {(request.access_key, request.region, request.session_token) for request in requests}


def leaks(*folders):
    files = [file for folder in folders for file in Path(folder).rglob("*") if file.is_file()]
    assert files
    return [file for file in files if b"sparks-" in file.read_bytes()]


def test_a_whole_run_in_a_bucket_with_the_keys_of_spark_submit(bucket, run, topics_file):
    bucket.put_object(Key="text/part #1.txt", Body=topics_file.read_bytes())
    bucket.put_object(Key="text/_SUCCESS", Body=b"")
    settings = KEYS | {"endpoint": bucket.endpoint, "endpoint.region": "eu-west-2", "path.style.access": "true"}
    Path("conf").write_text("".join(f"spark.hadoop.fs.s3a.bucket.corpora.{k} {v}\n" for k, v in settings.items()))
    Path("events").mkdir()
    events = {"enabled": "true", "dir": "events", "compress": "false"}
    spark = " ".join(f"--conf spark.eventLog.{name}={value}" for name, value in events.items())
    spark += " --conf spark.ui.enabled=false"
    arguments = ["s3a://corpora/text/*.txt", "-o", "s3://corpora/models/new", "--work-dir=s3://corpora/scratch"]
    bucket.requests.clear()
    log = run(submit("train", *arguments, "--workers=2", spark=f"--master local[2] --properties-file conf {spark}"))
    assert signers(bucket.requests) == {("sparks-id", "eu-west-2", "sparks-token")}
    files = {item.key for item in bucket.objects.all() if not item.key.endswith("/") and "text/" not in item.key}
    assert files == {f"models/new/{name}" for name in ("model.json", "vocab.parquet", "weights.safetensors")}
    written = log + bucket.Object("models/new/model.json").get()["Body"].read().decode()
    assert (SECRET in written, "sparks-" in written, leaks("events")) == (False, False, [])
    model = sgspark.load("s3://corpora/models/new")
    assert purity(model.words, model.vectors) > 0.98
    model.export("s3://corpora/vectors.txt", "word2vec-text")
    assert bucket.Object("vectors.txt").get()["Body"].read().startswith(b"200 100\n")


@pytest.mark.filterwarnings("ignore:.*pandas:FutureWarning")
def test_a_running_sessions_keys_reach_its_tasks_and_no_log(bucket, caplog, request):
    settings = {"spark.driver.host": "127.0.0.1", "spark.ui.enabled": "false"}
    session = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
    request.addfinalizer(session.stop)
    save_model("model", {"a": (1, 2), "b": (2, 1)})
    Location.of("s3a://corpora/file")
    assert not s3.keys_for_tasks()  # Spark copies the environment's keys into its settings, and they do not count

    session.sparkContext._jsc.hadoopConfiguration().set("fs.s3a.endpoint.region", "eu-west-2")
    for name, value in KEYS.items():
        session.conf.set(f"fs.s3a.{name}", value)
    bucket.requests.clear()
    with caplog.at_level(logging.DEBUG):
        sgspark.neighbors("model", "s3a://corpora/table", k=1, device="cpu")
    assert signers(bucket.requests) == {("sparks-id", "eu-west-2", "sparks-token")}
    assert ("py4j" in caplog.text, "sparks-" in caplog.text) == (True, False)
    assert s3.KEYS_VARIABLE not in session.sparkContext.environment
