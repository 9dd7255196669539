"""Paths as Hadoop and Databricks print them open the right place, or are refused before anything is opened."""
# ruff: noqa: F811 (an imported fixture is named again as an argument)

from pathlib import Path

import pytest

from sgspark.errors import InputError
from sgspark.io import file_systems, uris
from sgspark.io.location import Location
from tests.buckets import bucket  # noqa: F401
from tests.io.stand_ins import azure, hdfs  # noqa: F401

PUBLIC_CLOUD = ("a", ".blob.core.windows.net", ".dfs.core.windows.net")


@pytest.mark.parametrize("name", ["file:/x/a b", "file:///x/a b", "FILE://localhost/x/a b"])
def test_every_spelling_of_a_file_uri_is_the_local_path(name):
    assert Location.of(name) == Location.of("/x/a b")


def test_a_colon_in_a_local_name_is_ordinary():
    assert [Location.of(name).is_local for name in ("run:1", "./dbfs:/x", "2027-01-02T03:/x")] == [True] * 3


@pytest.mark.parametrize(
    ("name", "opened_with", "path"),
    [
        ("hdfs:/x/y", ("default", 0, 0), "/x/y"),
        ("hdfs:///x//z/../y/", ("default", 0, 0), "/x/y"),
        ("hdfs:///", ("default", 0, 0), "/"),
        ("hdfs://node:8020/a@b %20#", ("hdfs://node", 8020, 0), "/a@b %20#"),
        ("viewfs://cluster/x", ("viewfs://cluster", 0, 0), "/x"),
    ],
)
def test_hdfs(hdfs, name, opened_with, path):
    place = Location.of(name)
    assert (hdfs.opened_with, place.path, Location.of(str(place))) == (opened_with, path, place)


@pytest.mark.parametrize(
    ("name", "opened_with"),
    [
        ("abfss://c@a/x", PUBLIC_CLOUD),
        ("abfss://c@a.dfs.core.windows.net/x", PUBLIC_CLOUD),
        ("wasbs://c@a.blob.core.windows.net/x", PUBLIC_CLOUD),
        ("abfs://a.blob.core.windows.net/c/x", PUBLIC_CLOUD),
        ("abfss://c@a.dfs.core.chinacloudapi.cn/x", ("a", ".blob.core.chinacloudapi.cn", ".dfs.core.chinacloudapi.cn")),
    ],
)
def test_azure(azure, name, opened_with):
    place = Location.of(name)
    assert (azure.opened_with, place.path, Location.of(str(place))) == (opened_with, "c/x", place)


def test_places_are_told_apart_by_account_and_not_by_the_schemes_spelling(azure, bucket):
    assert not Location.of("abfss://c@one/x/y").is_within(Location.of("abfss://c@two/x"))
    assert not Location.of("s3://corpora-2/x").is_within(Location.of("s3://corpora"))
    assert Location.of("s3a://corpora//x/y").is_within(Location.of("s3://corpora/x/"))


def test_on_databricks_a_dbfs_path_is_its_mount(tmp_path, monkeypatch):
    monkeypatch.setenv("DATABRICKS_RUNTIME_VERSION", "16.4")
    monkeypatch.setattr(uris, "DATABRICKS_ROOT", str(tmp_path))
    (tmp_path / "Volumes").mkdir()
    assert Location.of("dbfs:/Volumes/c/s/v") == Location.of(tmp_path / "Volumes/c/s/v")
    with pytest.raises(InputError, match="mount /dbfs/, which this machine lacks"):
        Location.of("dbfs:/x")
    (tmp_path / "dbfs").mkdir()
    assert Location.of("dbfs:/x") == Location.of("dbfs:///x") == Location.of(tmp_path / "dbfs/x")


@pytest.mark.parametrize(
    ("name", "remedy"),
    [
        ("dbfs:/x", "/dbfs/"),
        ("dbfs://x/y", "/dbfs/FOLDER"),
        (Path("s3://bucket/x"), "s3://NAME"),
        ("s3:///x", "s3://NAME"),
        ("abfss:/x", "abfss://NAME"),
        ("abfss://container/x", "CONTAINER@ACCOUNT"),
        ("abfss://c@a.example/x", "CONTAINER@ACCOUNT"),
        ("abfss://a:key@c/x", "password"),
        ("file://x/y", "file:///"),
        ("adl://lake/x", "pass the DataFrame"),
        ("hdfs://node:port/x", "cannot open hdfs://node:port"),
    ],
)
def test_a_uri_is_never_taken_for_a_local_folder(hdfs, azure, name, remedy):
    with pytest.raises(InputError, match=remedy):
        Location.of(name)


def test_without_hadoops_library_the_error_says_what_to_set(hdfs, monkeypatch):
    def fail(*arguments, **options):
        raise OSError("Unable to load libhdfs")

    monkeypatch.setattr(file_systems.arrow_fs, "HadoopFileSystem", fail)
    with pytest.raises(InputError, match=r"Unable to load libhdfs.*CLASSPATH"):
        Location.of("hdfs:///x")
