"""Saving a Spark ML model, on local disk and on a file system that only Hadoop can open."""

import os
from pathlib import Path
from unittest import mock

import pytest
from pyspark.ml import feature
from pyspark.sql import SparkSession

import sgspark
from sgspark.io.location import Location
from sgspark.ml import Word2VecModel
from tests.corpora import save_model

pytestmark = pytest.mark.filterwarnings("ignore:.*pandas:FutureWarning")


@pytest.fixture(scope="module")
def spark():
    settings = {"spark.driver.host": "127.0.0.1", "spark.ui.enabled": "false"}
    session = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
    yield session
    session.stop()


@pytest.fixture(params=["file", "viewfs"])
def path(request, spark, tmp_path):
    """A name for the folder `disk/saved #1`. Hadoop's viewfs mounts a local folder under another scheme."""
    Path("disk").mkdir()
    spark.conf.set(f"fs.viewfs.mounttable.{tmp_path.name}.link./disk", (tmp_path / "disk").as_uri())
    return {"file": f"file:{tmp_path}", "viewfs": f"viewfs://{tmp_path.name}"}[request.param] + "/disk/saved #1"


def model_of(word):
    return Word2VecModel(sgspark.load(save_model(word, {word: (1, 2)})), inputCol=word)


def test_a_failed_overwrite_leaves_a_whole_model(path):
    old, new = model_of("old"), model_of("new")
    old.save(path)
    Path("disk/saved #1/notes").write_text("mine")
    write, seen = Location.write, []

    def write_all_but_the_metadata(file, data):
        if file.name == "part-00000":
            raise PermissionError("403")
        write(file, data)

    for fault in (
        mock.patch.object(Location, "write", write_all_but_the_metadata),
        mock.patch.object(Location, "bring_to", side_effect=PermissionError("403")),
    ):
        with fault, pytest.raises(PermissionError):
            new.write().overwrite().save(path)
        loaded = Word2VecModel.load(path)
        seen.append((*loaded.embeddings.words, loaded.getInputCol()))
    assert seen == [("old", "old"), ("new", "new")]
    old.write().overwrite().save(path)
    assert Word2VecModel.load(path).embeddings.words == ["old"]
    assert sorted(os.listdir("disk/saved #1")) == ["metadata", "model", "notes"]
    assert os.listdir("disk") == ["saved #1"]


def test_mllibs_model_is_read_and_replaced_and_prints_alike(spark, path):
    frame = spark.sql("select array('a', 'b') as words")
    theirs = feature.Word2Vec(inputCol="words", minCount=1, vectorSize=3).fit(frame)
    theirs.save(str(Path("disk/saved #1").resolve()))
    assert repr(Word2VecModel.load(path)) == repr(theirs)
    model_of("new").write().overwrite().save(path)
    assert Word2VecModel.load(path).embeddings.words == ["new"]
    assert sorted(os.listdir("disk/saved #1")) == ["metadata", "model"]
