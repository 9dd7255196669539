"""Whole runs with input, work folder and output on HDFS, Azure and GCS, and on S3 under a limited role."""

import pyarrow.parquet as pq
import pytest

import sgspark
from sgspark.engines import selection
from sgspark.io.location import Location
from sgspark.pipeline import worker_task
from tests.buckets import bucket  # noqa: F401
from tests.corpora import topic_lines
from tests.io.stand_ins import azure, gcs, hdfs  # noqa: F401

ROOTS = {
    "hdfs": "hdfs:///team/a #1",
    "azure": "abfss://corpora@account.dfs.core.windows.net/team/a #1",
    "gcs": "gs://corpora/team/a #1",
    "bucket": "s3a://corpora/team/a #1",
}
MODEL_FILES = ["model.json", "vocab.parquet", "weights.safetensors"]
SETTINGS = {"epochs": 2, "sample": 0, "dim": 16, "config": {"run.threads": 1, "run.retries": 0}, "quiet": True}


@pytest.fixture(params=ROOTS)
def root(request, monkeypatch):
    store = request.getfixturevalue(request.param)
    if request.param == "bucket":
        store.allows = lambda asked: asked.method in ("GET", "HEAD") or is_in_the_roles_prefix(asked)
    monkeypatch.setattr(selection, "_runs_without_spark", lambda *_: True)  # the stand-ins live in this process
    Location.of(f"{ROOTS[request.param]}/text/day=1/part-0.txt").write("\n".join(topic_lines(topics=4)).encode())
    return ROOTS[request.param]


def is_in_the_roles_prefix(request):
    deletes_many = request[:2] == ("POST", "/corpora")
    return deletes_many or request.path.startswith("/corpora/team/a #1/")


def names_in(folder):
    return [entry.base_name for entry in Location.of(folder).entries()]


def test_train_overwrite_resume_and_neighbors(root, monkeypatch):
    text, out = f"{root}/text/*/*.txt", f"{root}/model"
    first = sgspark.train(text, out, **SETTINGS)
    with pytest.raises(sgspark.InputError, match=f"^{out} already exists"):
        sgspark.train(text, out, seed=2, **SETTINGS)

    def fail(*arguments):
        raise sgspark.SgsparkError("stopped")

    with monkeypatch.context() as patch:
        patch.setattr(worker_task, "write_weights", fail)
        with pytest.raises(sgspark.SgsparkError, match="stopped"):
            sgspark.train(text, out, seed=2, overwrite=True, **SETTINGS)
    assert sgspark.load(out).card == first.card
    second = sgspark.train(text, out, seed=2, overwrite=True, **SETTINGS)
    assert (second.card.resumed_from_round > 0, second.card.weights != first.card.weights) == (True, True)

    sgspark.neighbors(out, f"{root}/table", k=1, work_dir=f"{root}/text", quiet=True)
    table = pq.read_table(Location.of(f"{root}/table/part-00000.parquet").open()).to_pylist()
    assert table[0]["neighbor"] == second.most_similar(table[0]["word"])[0][0]
    assert (names_in(root), names_in(out)) == (["model", "table", "text"], MODEL_FILES)
    assert names_in(f"{root}/text") == ["day=1"]


@pytest.mark.parametrize("root", ["hdfs", "azure", "gcs"], indirect=True)  # tests/pipeline/test_buckets.py has S3
def test_retrain_rollback_and_prune(root):
    text, store = f"{root}/text", sgspark.Store(path := f"{root}/store")
    first = sgspark.retrain(text, path, "monday", **SETTINGS)
    second = sgspark.retrain(text, path, "tuesday", remove=first.words[-1:], **SETTINGS)
    assert (len(second), store.removed()) == (len(first) - 1, first.words[-1:])
    assert sgspark.load(store.versions()[0]["path"]).card == sgspark.load(f"{path}@monday").card == first.card
    assert (store.rollback(), store.prune(1)) == ("monday", ["tuesday"])
    assert (sgspark.load(path).card, len(names_in(f"{path}/versions"))) == (first.card, 1)
