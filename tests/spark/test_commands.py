"""Whole processes: the command on embedded Spark, and the jobs under spark-submit."""

import os
import sys
from pathlib import Path

import pytest
import torch

import sgspark
from sgspark.training.short_run import is_short
from tests.corpora import purity, read_shards, write_topics
from tests.processes import ROOT, SGSPARK, submit

LOCAL = f"--properties-file {ROOT}/conf/local.conf"


def test_embedded_spark_is_quiet_listens_on_loopback_and_leaves_nothing(start, topics_file):
    command = [*SGSPARK, "train", topics_file, "-o", "model", "--workers", "3", "--epochs", "5", "--device", "cpu"]
    run = start(command, SPARK_LOCAL_IP=None, PATH=os.environ["PATH"])
    assert run.finish() == 0
    ours = "Starting Spark", "Tok", "Count", "Read", "Kept", "Chosen", "Wr", "Train", "Saved"
    assert not [line for line in run.log.splitlines() if not line.startswith(ours)]
    assert "3 workers, device cpu, kernel numba" in run.log
    assert {address.is_loopback for address in run.addresses} == {True}
    assert os.listdir() == ["model"]
    model = sgspark.load("model")
    assert purity(model.words, model.vectors) > 0.98
    assert model.card.resumed_from_round == 0


def test_spark_submit_keeps_the_users_settings_and_makes_the_same_shards(run, topics_file, tmp_path):
    run(submit("prepare", topics_file, "-o", "submitted", spark=f"{LOCAL} --master local[3]"))
    run([*SGSPARK, "prepare", topics_file, "-o", "embedded"], PYTHONHASHSEED="123")
    assert read_shards(tmp_path / "submitted").equals(read_shards(tmp_path / "embedded"))
    flags = ["-o", "model", "--dim=1024"]  # too long a run to get one thread for being short
    run(submit("train", "submitted", *flags, "--master", "local[2]", spark=f"{LOCAL} --master local[1]"))
    run(submit("train", "submitted", "-o", "in-driver", "--dim=1024", spark=f"{LOCAL} --master local[1]"))
    assert sgspark.load("in-driver").card.training.threads == 1
    model = sgspark.load("model")
    assert not is_short(model.card.settings, model.card.training.triples // model.card.settings.sampling.epochs)
    assert model.card.training.threads == 1
    assert purity(model.words, model.vectors) > 0.98


@pytest.mark.parametrize("command", [[*SGSPARK, "train"], submit("train")], ids=["threads", "spark-submit"])
def test_an_error_found_in_a_task_has_no_stack_trace(run, command):
    Path("latin.txt").write_bytes("café au lait\n".encode("cp1252"))
    log = run([*command, "latin.txt", "-o", "model"], code=2)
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
def test_a_bad_device_or_master_gets_one_line(run, topics_file, option, message):
    (line,) = run([*SGSPARK, "train", topics_file, "-o", "model", option], code=2).splitlines()
    assert message in line
    assert not os.listdir()


def test_training_leaves_the_callers_process_as_it_was_and_free_to_start_a_session(run, topics_file):
    script = """
import csv, gc, logging, os, signal, sys, warnings
import sgspark, torch
from pyspark.sql import SparkSession

def state():
    return {
        "gc": (gc.get_freeze_count(), gc.isenabled()),
        "environ": dict(os.environ),
        "path": list(sys.path),
        "signals": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
        "threads": torch.get_num_threads(),
        "warnings": list(warnings.filters),
        "csv": csv.field_size_limit(),
        "logging": (list(logging.root.handlers), logging.root.level),
    }

signal.signal(signal.SIGINT, signal.SIG_DFL)
torch.set_num_threads(3)
before = state()
train = sgspark.train
from sgspark.engines import selection
for small_bytes in (selection.SMALL_BYTES, 0):
    selection.SMALL_BYTES = small_bytes
    stages = train("topics.csv", f"model{small_bytes}", dim=16, quiet=True).card.stage_seconds
    print("Spark", "Starting Spark" in stages, "changed", [name for name in before if state()[name] != before[name]])
print("master", SparkSession.builder.config("spark.ui.enabled", "false").getOrCreate().sparkContext.master)
"""
    Path("topics.csv").write_text("text\n" + topics_file.read_text())
    expected = {"Spark False changed []", "Spark True changed []", "master local[*]"}
    assert expected <= set(run([sys.executable, "-c", script]).splitlines())


def test_trying_a_machines_gpu_leaves_the_embedded_spark_running_for_the_corpus(run, topics_file):
    script = f"""
import sgspark
from sgspark.engines import selection
from sgspark.pipeline import preflight

selection.SMALL_BYTES, preflight.has_gpu_driver = 0, lambda: True
print(*sgspark.train({str(topics_file)!r}, dim=16, quiet=True).card.stage_seconds, sep=", ")
"""
    assert "Starting Spark, Trying the workers, Tokenizing" in run([sys.executable, "-c", script])


def test_a_warm_start_on_two_workers_under_spark_submit(run, topics_file, tmp_path):
    sgspark.retrain(topics_file, "store", "2027-01-01", dim=16, epochs=2, sample=0, quiet=True)
    night = write_topics(tmp_path / "night.txt", topics=11, lines=3000, seed=1)
    arguments = night, "--store=store", "--run-id=2027-01-02", "--workers=2"
    assert "Training with 2 workers" in run(submit("retrain", *arguments, spark="--master local[2]"))
    model, found = sgspark.load("store"), sgspark.Store("store").diff()
    assert (len(found.added), model.counts.sum(), found.mean_cosine > 0.98) == (20, 70_000, True)
    assert purity(model.words, model.vectors) > 0.98
