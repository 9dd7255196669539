"""Every writer, stopped at each of its changes to storage; and what publishing must leave alone."""

import contextlib
import errno
import itertools
import json
import os
import shutil
import stat
from pathlib import Path
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sgspark
from sgspark.config import Config
from sgspark.data.prepared import MANIFEST, Prepared
from sgspark.engines.spark.engine import SparkEngine
from sgspark.errors import BusyError, DamagedShardError, InputError, SgsparkError
from sgspark.io import contents, local_disk
from sgspark.io.location import Location
from sgspark.io.manifest import read_manifest, write_manifest
from sgspark.io.outputs import staging
from sgspark.io.publishing import Output, current
from sgspark.model import files
from sgspark.pipeline import neighbors
from sgspark.pipeline.preflight import check_executors
from sgspark.pipeline.reuse import find_prepared_folder, finished_manifest
from sgspark.pipeline.run import Run
from sgspark.progress import Progress
from tests.corpora import save_model
from tests.io.faults import Faults, Killed

FORMAT_2 = Path(__file__).parents[1] / "formats" / "2"
OLD, NEW = 2, 3  # a result's number of words, or of epochs
QUICK = {"quiet": True, "min_count": 1, "sample": 0}


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def faults(monkeypatch):
    return Faults(monkeypatch)


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    for size in (OLD, NEW):
        save_model(folder / f"model{size}", {f"w{i}": (i, size) for i in range(size)})
        sgspark.load(folder / f"model{size}").export(folder / f"{size}.txt", "word2vec-text")
        for number in range(size):
            (folder / f"parts{size}").mkdir(exist_ok=True)
            pq.write_table(pa.table({"size": [size]}), folder / f"parts{size}" / f"part-{number:05}.parquet")
    (folder / "corpus.txt").write_text("a b c d\nb c d e\n" * 20)
    return folder


def write(writer, sources, out, size, overwrite):
    if writer == "import":
        sgspark.import_vectors(sources / f"{size}.txt", out, overwrite=overwrite)
    elif writer == "model":  # the last step of `train`
        output = Output(Location.of(out), contents.MODEL, overwrite)
        output.publish(Location.of(sources / f"model{size}"), Location.of("work"))
    elif writer == "prepare":
        shards = "triples" if size == OLD else "tokens"
        sgspark.prepare(sources / "corpus.txt", out, epochs=size, shards=shards, overwrite=overwrite, **QUICK)
    elif writer == "table":  # the last step of `neighbors`
        table = neighbors.NeighborTable(fingerprint="", k=1, score="cosine", words=size, candidates=size, parts=size)
        with staging(out, contents.TABLE, overwrite) as draft:
            neighbors.bring_parts(range(size), Location.of(sources / f"parts{size}"), draft)
            write_manifest(draft / contents.TABLE.manifest, table)
    else:
        sgspark.load(sources / f"model{size}").export(out, writer, overwrite=overwrite)


def read(writer, out):
    """The size of the result, None if there is none, or an error if it is not whole. Exports follow no pointer."""
    place = Location.of(out)
    if writer in ("import", "model"):
        return len(sgspark.load(out)) if (current(place) / "model.json").exists() else None
    if writer == "prepare":
        if not (current(place) / MANIFEST).exists():
            return None
        folder = find_prepared_folder([place])
        prepared = read_manifest(folder / MANIFEST, Prepared)
        prepared.check_files(folder, prepared.settings.sampling.epochs)
        return prepared.settings.sampling.epochs
    if writer == "table":
        parts = [place / entry.base_name for entry in place.entries() if entry.base_name.startswith("part-")]
        sizes = [size for part in parts for size in pq.read_table(part.open())["size"].to_pylist()]
        assert sizes == [len(sizes)] * len(sizes)
        return len(sizes) or None
    if writer == "projector":
        place = place if place.is_local else current(place)  # two files cannot change at once there
        if not (place / "projector_config.pbtxt").exists():
            return None
        tensors, labels = ((place / name).read().to_pybytes().count(b"\n") for name in ("tensors.tsv", "metadata.tsv"))
        assert labels == 1 + tensors
        return tensors
    if writer == "mllib":
        if not (place / "metadata/part-00000").exists():
            return None
        place = place / "data/part-00000.parquet"
    return len(pq.read_table(place.open())) if place.exists() else None


def stop_at_each_step(faults, sources, writer, root, kind, before):
    out, seen = f"{root}/out", set()
    notes = Location.of(root if writer == "parquet" or not before else out) / "notes"
    notes.parent.make_folder()
    if before:
        write(writer, sources, out, OLD, overwrite=False)
    notes.write(b"mine")
    objects = dict(faults.objects.files)
    Path("disk").mkdir(exist_ok=True)
    shutil.copytree("disk", "start")
    write(writer, sources, out, NEW, overwrite=True)
    finished = Location.of(root).file_names()
    for step in itertools.count():
        faults.objects.files = dict(objects)
        shutil.rmtree("disk")
        shutil.copytree("start", "disk")
        faults.arm(kind, step)
        succeeded = False
        with contextlib.suppress(OSError, SgsparkError, SystemExit, Killed):
            write(writer, sources, out, NEW, overwrite=bool(before))
            succeeded = True
        if not faults.fired:
            break
        faults.arm(None, None)
        seen.add(found := read(writer, out))
        assert found in ((NEW,) if succeeded else (before, NEW)), step
        write(writer, sources, out, NEW, overwrite=bool(before) or found == NEW)
        assert (read(writer, out), notes.read().to_pybytes()) == (NEW, b"mine"), step
        left = [name for name in Location.of(root).file_names() if not name.rpartition("/")[2].startswith(".")]
        assert left == finished, step
    assert before in seen


@pytest.mark.parametrize("root", ["disk", "s3://bucket"])
@pytest.mark.parametrize("before", [None, OLD])
@pytest.mark.parametrize(
    ("kind", "writer"),
    [
        *(("kill", writer) for writer in ("parquet", "mllib", "projector", "import", "table", "prepare")),
        *(("error", writer) for writer in ("parquet", "mllib", "import")),  # other folders clean up as these two do
    ],
)
def test_a_stopped_writer_leaves_a_whole_result_and_can_run_again(faults, sources, writer, root, kind, before):
    stop_at_each_step(faults, sources, writer, root, kind, before)


@pytest.mark.parametrize("root", ["disk", "s3://bucket"])
@pytest.mark.parametrize("writer", ["parquet", "model"])
def test_a_signal_leaves_a_whole_result(faults, sources, writer, root):
    stop_at_each_step(faults, sources, writer, root, "interrupt", OLD)


@pytest.mark.parametrize("kind", ["error", "kill"])
def test_a_first_result_in_an_empty_folder_is_whole_or_absent(faults, sources, kind):
    Path("disk/out").mkdir(parents=True)
    stop_at_each_step(faults, sources, "table", "disk", kind, None)


def test_a_kill_leaves_a_whole_result_on_a_disk_that_cannot_exchange_folders(faults, sources, monkeypatch):
    def refuse(first, second):
        raise OSError(errno.EINVAL, "as on NFS")

    monkeypatch.setattr(local_disk, "exchange", refuse)
    stop_at_each_step(faults, sources, "model", "disk", "kill", OLD)


def test_a_model_that_is_replaced_while_it_is_read_opens_as_the_new_one(sources, monkeypatch):
    write("model", sources, "out", OLD, overwrite=False)
    read_table = files.read_table

    def replace_first(*arguments):
        monkeypatch.setattr(files, "read_table", read_table)
        write("model", sources, "out", NEW, overwrite=True)
        return read_table(*arguments)

    monkeypatch.setattr(files, "read_table", replace_first)
    assert len(sgspark.load("out")) == NEW


def test_the_users_files_stay_even_among_the_shards_and_so_does_the_folder_itself(sources):
    write("prepare", sources, "out", OLD, overwrite=False)
    mine = [Path("out", name) for name in ("tokens/mine.txt", "triples/epoch=1/mine.txt", "notes/a/b")]
    for file in mine:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("mine")
    inode = Path("out").stat().st_ino
    write("prepare", sources, "out", NEW, overwrite=True)
    assert [file.read_text() for file in mine] == ["mine"] * 3
    assert (Path("out").stat().st_ino, os.listdir("out/triples"), os.listdir()) == (inode, ["epoch=1"], ["out"])


def test_a_run_that_stalled_and_was_taken_for_dead_spares_its_successors_result(faults, sources):
    write("model", sources, out := "s3://bucket/out", OLD, overwrite=False)

    def stall():
        with Output(Location.of(out), contents.MODEL, overwrite=True).filling(Location.of("work")) as draft:
            write("model", sources, out, NEW, overwrite=True)
            Location.of(sources / f"model{OLD}" / "model.json").bring_to(draft / "model.json")

    with pytest.raises(BusyError, match="took over"):
        stall()
    assert (len(sgspark.load(out)), len(faults.objects.files)) == (NEW, 3)


def test_a_late_duplicate_task_that_fails_leaves_the_finished_shard(faults):
    (shard := Location.of("s3://bucket/shard")).write(b"finished")
    with contextlib.suppress(OSError), shard.writing() as stream:
        stream.write(b"half")
        raise OSError
    del stream
    assert shard.read().to_pybytes() == b"finished"


def test_a_network_error_is_not_taken_for_damage_and_costs_no_shard(faults, sources, monkeypatch):
    work, open_file = "s3://bucket/work", faults.objects.open_input_file
    unreachable = "shard-"

    def flaky(path):
        if unreachable in path:
            raise OSError("connection reset")
        return open_file(path)

    monkeypatch.setattr(faults.objects, "open_input_file", flaky)
    with pytest.raises(SgsparkError, match=r"cannot read .*connection reset") as raised:
        sgspark.train(sources / "corpus.txt", "model", work_dir=work, epochs=1, **QUICK)
    assert not isinstance(raised.value, DamagedShardError)
    (manifest,) = (name for name in faults.objects.files if name.endswith(MANIFEST))
    fingerprint = json.loads(faults.objects.files[manifest])["fingerprint"]
    shards = Location.of(f"s3://{manifest}").parent
    assert finished_manifest(shards, fingerprint)
    unreachable = manifest
    with pytest.raises(OSError, match="connection reset"):
        finished_manifest(shards, fingerprint)


def modes(*paths):
    return [stat.S_IMODE(Path(path).stat().st_mode) for path in paths]


def test_a_private_file_stays_private_and_so_does_its_draft():
    Path("out").touch(mode=0o600)
    with Location.of("out").writing() as stream:
        stream.write(b"new")
        assert modes(*os.listdir()) == [0o600, 0o600]
    assert (modes("out"), Path("out").read_bytes()) == ([0o600], b"new")


@pytest.mark.parametrize("folder_mode", [0o700, 0o755])
def test_a_private_folder_stays_private_and_so_do_its_drafts(sources, folder_mode):
    write("import", sources, "out", OLD, overwrite=False)
    names = ["out", *sorted(Path("out").iterdir())]
    for name, mode in zip(names, before := [folder_mode, 0o600, 0o400, 0o640], strict=True):
        Path(name).chmod(mode)
    with staging("out", contents.MODEL, overwrite=True) as draft:
        files.save(sgspark.load(sources / f"model{NEW}"), draft)
        assert modes(draft.path, "_out.sgspark-work") == [0o700, 0o700]
    assert (modes(*names), len(sgspark.load("out"))) == (before, NEW)


@pytest.mark.parametrize(
    "out",
    [
        "store/versions/000002-2027-01-02-80b4bfd6",
        "store/versions/000002-2027-01-02-80b4bfd6/new/deeper",
        "store/versions/new",
        "store/removed.json",
        "link/new",
        "model/vocab.parquet",
        "prepared/vocab.parquet",
        "prepared/tokens/shard-00000.parquet",
        "prepared/triples",
        "table/part-00000.parquet",
        "table/part-00007.parquet",
    ],
)
def test_no_output_lands_in_a_version_or_on_another_results_file(sources, out):
    shutil.copytree(FORMAT_2, ".", dirs_exist_ok=True)
    Path("link").symlink_to("store/versions")
    write("table", sources, "table", OLD, overwrite=False)
    before = {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}
    for writer in ("parquet", "mllib", "import", "prepare"):
        with pytest.raises(InputError, match="is part of a"):
            write(writer, sources, out, NEW, overwrite=True)
    with pytest.raises(InputError, match="is part of a"):
        sgspark.train(sources / "corpus.txt", out, overwrite=True, **QUICK)
    assert before == {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def test_in_cluster_deploy_mode_the_drivers_own_disk_is_refused(faults):
    def check(output, mode):
        context = mock.Mock(master="local", getConf=lambda: {"spark.submit.deployMode": mode})
        progress = Progress()
        run = Run(SparkEngine(context, progress, Location.of("work")), Location.of("work"), progress)
        return check_executors(run, Config().run, Location.of(output))

    assert check("model", "client")
    assert check("s3://bucket/model", "cluster")
    for output in ("model", "/models/new"):
        with pytest.raises(InputError, match="would vanish"):
            check(output, "cluster")
