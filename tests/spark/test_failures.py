"""Kills, freezes and damage, done to real runs. Each ends in the right model or a clear error, and leaves no orphan."""
# ruff: noqa: F811 (an imported fixture is named again as an argument)

import os
import signal
import sys
from pathlib import Path

import pytest

import sgspark
from tests.corpora import purity
from tests.pipeline.long_runs import WORK, assert_resumed_to, checkpoints, corpus, needs_proc, train, undisturbed  # noqa: F401
from tests.processes import SGSPARK, wait_for

pytestmark = needs_proc


def test_a_killed_and_then_a_frozen_worker_cost_no_bit(start, corpus, undisturbed):
    run = start(train(corpus, "--set=run.timeout=10"))
    wait_for(checkpoints)
    run.trainers()[0].kill()
    wait_for(lambda: "Going on" in run.log)
    reached = checkpoints()[-1]
    wait_for(lambda: checkpoints()[-1] > reached)
    max(run.trainers(), key=lambda process: process.create_time()).suspend()
    assert run.finish() == 0
    assert run.log.count("Going on from the last checkpoint") == 2
    assert_resumed_to(undisturbed)


def test_the_driver_killed_in_each_stage_costs_no_bit(start, corpus, undisturbed):
    def kill_when(condition):
        run = start(train(corpus))
        wait_for(lambda: run.family() and condition(run))
        run.process.kill()
        assert run.finish() == -signal.SIGKILL
        assert not Path("model").exists()
        return run.log

    kill_when(lambda run: len(run.family()) > 3)  # a Python worker has begun to tokenize
    kill_when(lambda run: any(WORK.glob("prepared/triples/*/*.parquet")))
    assert not (WORK / "prepared/prepared.json").exists()
    assert "Wrote" in kill_when(lambda run: len(checkpoints()) > 1)
    newest = next(checkpoints()[-1].parent.glob("*.safetensors"))
    os.truncate(newest, newest.stat().st_size // 2)
    run = start(train(corpus))
    assert run.finish() == 0
    assert "Using the shards" in run.log
    assert_resumed_to(undisturbed)


TERMINATE_INSIDE_A_CALL = """
import os, signal, sys, threading
from sgspark.cli.main import main
from sgspark.engines.spark.jobs import Jobs

def long_call(jobs, group):
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGTERM)).start()
    jobs.context._jvm.Thread.sleep(2000)

Jobs._share_done = long_call
main(sys.argv[1:])
"""


@pytest.mark.parametrize("moment", ["as the JVM starts", "inside a call to the JVM", "with the JVM"])
def test_sigterm_gives_one_line_and_143_and_leaves_no_child(start, corpus, moment):
    if moment == "as the JVM starts":
        run = start(train(corpus, "--quiet"))
        wait_for(lambda: len(run.family()) > 1)
        run.process.terminate()
    elif moment == "with the JVM":  # as `timeout` and systemd send it
        run = start(train(corpus, "--quiet"))
        wait_for(lambda: any(WORK.glob("prepared/triples/*/*.parquet")))
        for process in [run.process, *run.process.children()]:
            process.terminate()
    else:
        run = start([sys.executable, "-c", TERMINATE_INSIDE_A_CALL, *train(corpus, "--quiet")[len(SGSPARK) :]])
    assert run.finish() == 143
    assert run.log == "sgspark: error: terminated\n"
    assert not Path("model").exists()


def test_retries_are_bounded_and_another_worker_count_goes_on(start, run, corpus):
    first = start(train(corpus, "--set=run.retries=0"))
    wait_for(checkpoints)
    victim = first.trainers()[-1]
    victim.suspend()
    assert "another run is writing" in run(train(corpus), code=2)
    victim.kill()
    assert first.finish() == 1
    assert first.log.splitlines()[-1].startswith("sgspark: error:")
    assert "Traceback" not in first.log
    run(train(corpus, "--master=nowhere"), code=2)  # a mistake must not cost the checkpoints
    run(train(corpus, workers=1))
    model = sgspark.load("model")
    assert model.card.resumed_from_round > 0
    assert model.card.training.triples == 12 * 600_000
    assert purity(model.words, model.vectors) > 0.98
