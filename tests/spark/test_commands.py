"""Whole processes: the command on embedded Spark, and the jobs under spark-submit."""

import contextlib
import ipaddress
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import torch

import sgspark
from tests.corpora import purity, read_shards

SGSPARK = [sys.executable, "-m", "sgspark"]


def run(*arguments, **environment):
    return subprocess.run([*SGSPARK, *arguments], capture_output=True, text=True, env=os.environ | environment)


def watch(process):
    """Until `process` ends, gather its descendants and the addresses that any of them listen on."""
    family, addresses = set(), set()
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            family |= {process, *process.children(recursive=True)}
        for member in family:
            with contextlib.suppress(psutil.Error):
                addresses |= {link.laddr.ip for link in member.net_connections() if link.status == "LISTEN"}
        time.sleep(0.05)
    return family, {ipaddress.ip_address(address.removeprefix("::ffff:")) for address in addresses}


def test_embedded_spark_is_quiet_listens_on_loopback_and_leaves_nothing(topics_file):
    command = [*SGSPARK, "train", topics_file, "-o", "model", "--workers", "3", "--epochs", "30", "--device", "cpu"]
    process = psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    family, addresses = watch(process)
    output, log = process.communicate()
    assert (process.returncode, output) == (0, "")
    assert all(line.startswith(("Tok", "Count", "Read", "Wr", "Train", "Saved")) for line in log.splitlines()), log
    assert "3 workers, device cpu, kernel numba" in log
    assert {address.is_loopback for address in addresses} == {True}
    _, alive = psutil.wait_procs(family, timeout=10)
    assert not [member for member in alive if member.status() != psutil.STATUS_ZOMBIE]
    assert os.listdir() == ["model"]
    model = sgspark.load("model")
    assert purity(model.words, model.vectors) > 0.98


def test_spark_submit_keeps_the_users_settings_and_makes_the_same_shards(submit, topics_file, tmp_path):
    local = f"--properties-file {Path(__file__).parents[2]}/conf/local.conf"
    assert submit(f"{local} --master local[3]", "prepare", topics_file, "-o", "submitted").returncode == 0
    assert run("prepare", topics_file, "-o", "embedded", PYTHONHASHSEED="123").returncode == 0
    assert read_shards(tmp_path / "submitted").equals(read_shards(tmp_path / "embedded"))
    result = submit("--master local[1]", "train", "submitted", "-o", "model", "--master", "local[2]")
    assert result.returncode == 0, result.stdout
    model = sgspark.load("model")
    assert model.card.training.threads == 1
    assert purity(model.words, model.vectors) > 0.98


def test_an_error_found_in_a_task_has_no_stack_trace(submit):
    Path("latin.txt").write_bytes("café au lait\n".encode("cp1252"))
    result = run("train", "latin.txt", "-o", "model")
    assert (result.returncode, result.stderr.splitlines()[-1][:15]) == (2, "sgspark: error:")
    submitted = submit("--master local[2]", "train", "latin.txt", "-o", "model")
    assert submitted.returncode == 2
    for log in (result.stderr, submitted.stdout):
        assert "latin.txt is not utf-8 text" in log
        assert "Traceback" not in log
        assert "\tat " not in log
    assert os.listdir() == ["latin.txt"]


@pytest.mark.parametrize(
    ("option", "message"),
    [
        pytest.param("--device=cuda", "needs a GPU", marks=pytest.mark.skipif(torch.cuda.is_available(), reason="GPU")),
        ("--master=nowhere", "Spark did not start"),
    ],
)
def test_a_bad_device_or_master_gets_one_line(topics_file, option, message):
    result = run("train", topics_file, "-o", "model", option)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1), result.stderr
    assert message in result.stderr
    assert not os.listdir()


def test_python_can_train_twice_and_then_start_its_own_session(topics_file):
    script = """
import sys, sgspark
from pyspark.sql import SparkSession
for dim in (4, 8):
    print(sgspark.train(sys.argv[1], "model", dim=dim, epochs=1, overwrite=True, quiet=True).dim)
print(SparkSession.builder.config("spark.ui.enabled", "false").getOrCreate().sparkContext.master)
"""
    environment = os.environ | {"SPARK_LOCAL_IP": "127.0.0.1"}
    output = subprocess.check_output([sys.executable, "-c", script, topics_file], text=True, env=environment)
    assert output.split() == ["4", "8", "local[*]"]
