"""A bucket on a local S3 server."""

import re
from typing import NamedTuple

import boto3
import pytest
from moto.server import ThreadedMotoServer

from sgspark.io import s3

SECRET = "not-a-real-secret"


class Request(NamedTuple):
    method: str
    path: str
    access_key: str | None
    region: str | None
    session_token: str | None


@pytest.fixture
def bucket(monkeypatch):
    """boto3's bucket, with the server's `endpoint`, the `requests` that it has had, and a rule for what it `allows`."""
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
    monkeypatch.setattr(s3, "_opened", {})
    s3._client.cache_clear()
    bucket = boto3.resource("s3", endpoint_url=environment["AWS_ENDPOINT_URL"]).create_bucket(Bucket="corpora")
    bucket.endpoint, bucket.requests, bucket.allows = environment["AWS_ENDPOINT_URL"], [], lambda request: True
    moto = server._server.app

    def serve(environ, start_response):
        signer = re.search(r"Credential=([^/]+)/\d+/([^/]+)", environ.get("HTTP_AUTHORIZATION", "")) or [None] * 3
        token = environ.get("HTTP_X_AMZ_SECURITY_TOKEN")
        bucket.requests.append(Request(environ["REQUEST_METHOD"], environ["PATH_INFO"], signer[1], signer[2], token))
        if bucket.allows(bucket.requests[-1]):
            return moto(environ, start_response)
        start_response("403 Forbidden", [])
        return [b"<Error><Code>AccessDenied</Code></Error>"]

    server._server.app = serve
    yield bucket
    server._server.app = moto
    bucket.objects.all().delete()
    server.stop()
