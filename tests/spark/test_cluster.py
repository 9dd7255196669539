"""A standalone master with two workers, reached through spark-submit. The executors get sgspark by --py-files."""

import os
import shutil
import site
import socket
import subprocess
import sys
import venv
from pathlib import Path

import pytest

import sgspark
from tests.corpora import purity, write_topics
from tests.processes import BIN, ROOT, Run, free_port, submit, wait_for

SMALL = (
    "--conf spark.executor.instances=2 --conf spark.executor.cores=2 --conf spark.cores.max=4 "
    "--conf spark.executor.memory=512m --conf spark.driver.memory=512m --conf spark.ui.enabled=false "
    "--conf spark.driver.extraJavaOptions=-XX:TieredStopAtLevel=1 "
    "--conf spark.executor.extraJavaOptions=-XX:TieredStopAtLevel=1"
)
# The fixture's master does not authenticate, so this one brings its own.
ENCRYPTED = (
    "--master local-cluster[2,2,512] --conf spark.network.crypto.enabled=true "
    "--conf spark.authenticate=true --conf spark.authenticate.secret=testing"
)


class Cluster:
    def __init__(self, folder):
        self.folder, self.daemons, port = folder, [], free_port()
        self.master = f"spark://127.0.0.1:{port}"
        # A Python with all that sgspark needs. It ignores the .pth file by which this one finds sgspark itself.
        venv.create(folder / "node")
        (packages,) = folder.glob("node/lib/*/site-packages")
        (packages / "needs.pth").write_text("\n".join(site.getsitepackages()))
        shutil.make_archive(folder / "sgspark", "zip", ROOT, "sgspark")
        (folder / "nvidia-smi").write_text("#!/bin/sh\nprintf '0\\n1\\n'\n")
        (folder / "nvidia-smi").chmod(0o755)
        (folder / "node.conf").write_text(
            "spark.master.rest.enabled false\nspark.worker.resource.gpu.amount 2\n"
            f"spark.worker.resource.gpu.discoveryScript {ROOT}/conf/find-gpus.sh\n"
        )
        self._start("master.Master", f"--port {port}")
        wait_for(lambda: socket.socket().connect_ex(("127.0.0.1", port)) == 0)
        self.workers = [self._start("worker.Worker", f"-c 2 -m 1g -d {folder}/{i} {self.master}") for i in range(2)]
        wait_for(lambda: self.daemons[0].log.count("Registering worker") == 2)

    def _start(self, name, options):
        options = f"--host 127.0.0.1 --webui-port 0 --properties-file {self.folder}/node.conf {options}"
        command = [BIN / "spark-class", f"org.apache.spark.deploy.{name}", *options.split()]
        environment = {
            "PATH": f"{self.folder}:{BIN}:{os.environ['PATH']}",
            "SPARK_DAEMON_JAVA_OPTS": "-XX:TieredStopAtLevel=1",
            "XDG_CACHE_HOME": str(self.folder / "cache"),
        }
        self.daemons.append(Run(command, self.folder / f"{len(self.daemons)}.log", **environment))
        return self.daemons[-1]

    def train(self, *arguments, conf="cpu-cluster", spark="", ship=True):
        python = f"--conf spark.pyspark.python={self.folder}/node/bin/python"
        python += f" --conf spark.pyspark.driver.python={sys.executable}"
        if ship:
            python += f" --py-files {self.folder}/sgspark.zip"
        options = f"--master {self.master} --properties-file {ROOT}/conf/{conf}.conf {SMALL} {python} {spark}"
        return submit("train", *arguments, "-o", "model", spark=options)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    cluster = Cluster.__new__(Cluster)
    try:
        cluster.__init__(tmp_path_factory.mktemp("cluster"))
        yield cluster
    finally:
        for daemon in cluster.daemons:
            daemon.end()


def test_one_worker_trains_on_each_executor_and_the_loss_of_one_is_survived(cluster, start, tmp_path):
    corpus = write_topics(tmp_path / "topics.txt", topics=40, lines=60_000)
    run = start(cluster.train(corpus, "--sample=0", "--epochs=12"))
    wait_for(lambda: any(Path().glob("_model*/checkpoints/*/*/state.json")) or run.process.poll() is not None, 200)
    assert [len(worker.trainers()) for worker in cluster.workers] == [1, 1]
    (executor,) = (child for child in cluster.workers[1].process.children() if child.name() == "java")
    cluster.workers[1].family()  # so that its orphans, if any, are known
    executor.kill()
    assert run.finish() == 0
    assert "2 workers of 2 threads" in run.log
    model = sgspark.load("model")
    assert model.card.resumed_from_round > 0
    assert purity(model.words, model.vectors) > 0.98
    wait_for(lambda: all(len(worker.family()) == 1 for worker in cluster.workers), 30)


def test_one_worker_needs_no_fixed_executors(cluster, run, topics_file):
    dynamic = "--conf spark.dynamicAllocation.enabled=true --conf spark.executor.instances=0"
    assert "1 worker of 2 threads" in run(cluster.train(topics_file, "--workers=1", spark=dynamic))


def test_each_gpu_that_spark_assigns_gets_a_worker(cluster, run, topics_file):
    """The GPUs are a stand-in's, so the workers fall back on their cores."""
    log = run(cluster.train(topics_file, conf="gpu-cluster", spark="--conf spark.executor.resource.gpu.amount=2"))
    places = log.partition("Workers ran on ")[2].splitlines()[0].split(", ")
    assert len(set(places)) == 4
    assert sorted(place[-7:] for place in places) == ["(GPU 0)", "(GPU 0)", "(GPU 1)", "(GPU 1)"]
    assert "Training on CPUs, since the GPUs cannot be used" in log.partition("Read ")[0]


def test_a_dry_run_finds_workers_that_cannot_reach_one_another(cluster, run, topics_file):
    no_network = "--conf spark.executorEnv.GLOO_SOCKET_IFNAME=absent0"
    log = run(cluster.train(topics_file, "--dry-run", spark=no_network), code=1)
    assert "cannot reach the others" in log.partition("sgspark: error:")[2].splitlines()[0]
    assert "Read " not in log


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (["--workers=5"], {}, "spark.executor.cores"),
        (["--device=cuda"], {}, "spark.executor.resource.gpu.amount"),
        ([], {"spark": "--conf spark.dynamicAllocation.enabled=true"}, "spark.dynamicAllocation.enabled=false"),
        ([], {"spark": ENCRYPTED}, "run.plaintext=true"),
        ([], {"ship": False}, "--py-files"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_comes_before_any_work_and_names_the_setting(cluster, run, topics_file, arguments, options, message):
    if options.get("ship") is False:
        bare = subprocess.run([cluster.folder / "node/bin/python", "-c", "import sgspark"], capture_output=True)
        if not bare.returncode:
            pytest.skip("sgspark is installed beside its dependencies")
    log = run(cluster.train(topics_file, *arguments, **options), code=2)
    assert message in log.partition("sgspark: error:")[2].splitlines()[0]
    assert "Read " not in log
    assert not os.listdir()
