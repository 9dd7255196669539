"""What workers do in the tests of engines. Their processes import this module, so it stays light."""

import contextlib
import os
import signal
import time

import psutil

from sgspark.errors import DivergenceError, PeerLostError
from tests.processes import is_alive, wait_for


def trade_twice(task):
    messages = task.all_gather(f"first {task.number}") + task.all_gather(f"second {task.number}")
    return task.number, task.workers, task.address, messages


def last_one_fails(task):
    """A peer's error arrives first, as it can when the failing worker has more to clean up."""
    task.all_gather("started")
    if task.number < task.workers - 1:
        raise PeerLostError("only a witness")
    time.sleep(0.2)
    raise DivergenceError("the cause")


def stall(folder, task):
    """Name this process in `folder`, and never end."""
    (folder / str(os.getpid())).touch()
    time.sleep(600)


def last_one_is_killed(folder, task):
    (folder / str(os.getpid())).touch()
    task.all_gather("started")
    if task.number == task.workers - 1:
        os.kill(os.getpid(), signal.SIGKILL)
    time.sleep(600)


def has_a_bug(task):
    return 1 / task.number


def wait_for_their_end(folder):
    """Of the processes that named themselves in `folder`."""
    for name in os.listdir(folder):
        with contextlib.suppress(psutil.NoSuchProcess):
            process = psutil.Process(int(name))
            wait_for(lambda process=process: not is_alive(process), 30)
