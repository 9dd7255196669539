"""Signals and closed pipes, at the worst moments."""

import os
import subprocess
import sys

import pytest

SCRIPT = """
import signal, sys, time
from sgspark.cli import main, queries
from sgspark.progress import Progress

def terminate():
    signal.raise_signal(signal.SIGTERM)

def twice(options):
    try:
        terminate()
    finally:
        terminate()
        print("cleaned up")
        raise KeyError("the clean-up failed")

def in_a_finalizer(options):
    type("Finalized", (), {"__del__": lambda self: terminate()})()
    try:
        time.sleep(60)
    finally:
        print("cleaned up")

def logs(options):
    Progress().say("Reading")
    print("finished")

queries._info = globals()[sys.argv[1]]
main.main(["info", "model"])
"""


@pytest.mark.parametrize("command", ["twice", "in_a_finalizer"])
def test_sigterm_always_ends_in_a_whole_clean_up_and_one_line(command):
    result = subprocess.run([sys.executable, "-c", SCRIPT, command], capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (143, "cleaned up\n", "sgspark: error: terminated\n")


def test_a_run_goes_on_when_the_reader_of_its_log_has_gone():
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "w") as log:
        result = subprocess.run([sys.executable, "-c", SCRIPT, "logs"], stdout=subprocess.PIPE, stderr=log, text=True)
    assert (result.returncode, result.stdout) == (0, "finished\n")
