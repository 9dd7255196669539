"""A bucket on a local S3 server."""

import boto3
import pytest
from moto.server import ThreadedMotoServer

from sgspark.io import location

SECRET = "not-a-real-secret"


@pytest.fixture
def bucket(monkeypatch):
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
    location._file_system.cache_clear()
    bucket = boto3.resource("s3", endpoint_url=environment["AWS_ENDPOINT_URL"]).create_bucket(Bucket="corpora")
    yield bucket
    bucket.objects.all().delete()
    server.stop()
