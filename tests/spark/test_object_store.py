"""Input, work folder and model on a local S3 server, which Spark's Python workers must reach too."""

import sgspark
from tests.buckets import SECRET, bucket  # noqa: F401
from tests.corpora import purity
from tests.processes import SGSPARK


def test_a_whole_run_in_a_bucket(bucket, run, topics_file):  # noqa: F811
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
