"""Kill a process before each change that it makes to a store, and check the store. Prints what was current each time.

python -m tests.store.crashes STORE NIGHT

STORE has the versions `first` and `second`, and NIGHT has 2,600 tokens.
"""

import contextlib
import itertools
import json
import os
import shutil
import signal
import sys
import traceback
from pathlib import Path

import pyarrow as pa

import sgspark
from sgspark.io.location import Location
from sgspark.pipeline import retrain
from sgspark.store.record import StoredVersion
from tests.store.conftest import QUICK

original, night = map(Path, sys.argv[1:])
path = original.parent / "copy"
store = sgspark.Store(path)


def start(action):
    if child := os.fork():
        return child
    try:
        action()
        os._exit(0)
    except sgspark.SgsparkError as error:
        os._exit(error.exit_code)
    except BaseException:
        traceback.print_exc()
        os._exit(99)


def finish(child):
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def dying(action, step):
    """`action`, with a SIGKILL in place of its change number `step` to the store, once training is over."""
    steps = itertools.count()

    def watched(method):
        def call(place, *arguments):
            is_change = method.__name__ != "remove" or place.exists()
            if (
                is_change
                and not any(part in place.path for part in ("_locks", "sgspark-work/"))
                and next(steps) == step
            ):
                os.kill(os.getpid(), signal.SIGKILL)
            return method(place, *arguments)

        return call

    def run():
        for name in ("make_folder", "writing", "replace", "remove"):
            setattr(Location, name, watched(getattr(Location, name)))
        action()

    return run


def run(id="third"):
    return sgspark.retrain(night, path, id, quiet=True, min_count=1, **QUICK)


def reset(source):
    shutil.rmtree(path, ignore_errors=True)
    if source:
        shutil.copytree(source, path)


def current():
    """Every version that is listed as kept must be whole."""
    if not (path / "store.json").exists():
        return None
    for version in store.versions():
        assert version["pruned"] or StoredVersion.at(Location.of(version["path"]))
    return store.current


def kills(source, action, again):
    states = []
    for step in itertools.count():
        reset(source)
        code = finish(start(dying(action, step)))
        states.append(current())
        if code == 0:
            return states
        assert code == -signal.SIGKILL
        again()


def run_again(tokens, folders):
    assert run().counts.sum() == tokens
    assert len(os.listdir(path / "versions")) == folders


def prune_again():
    store.prune(1)
    assert len(os.listdir(path / "versions")) == 1


def race():
    """Each waits until both have read the store."""
    reset(original)
    pipes, open_source = [os.pipe(), os.pipe()], retrain.open_source

    def racer(number):
        def meet(*arguments):
            os.write(pipes[1 - number][1], b".")
            os.read(pipes[number][0], 1)
            return open_source(*arguments)

        retrain.open_source = meet
        run(f"racer {'ab'[number]}")

    codes = list(map(finish, [start(lambda: racer(0)), start(lambda: racer(1))]))
    assert current() == f"racer {'ab'[codes.index(0)]}"
    assert sgspark.load(path).counts.sum() == 72_600
    return sorted(codes)


pa.set_cpu_count(1)
with contextlib.redirect_stdout(sys.stderr):
    reset(original)
    run()  # so that every fork finds all that it needs loaded
    found = {
        "retrain": kills(original, run, lambda: run_again(72_600, 3)),
        "first": kills(None, run, lambda: run_again(2600, 1)),
        "rollback": kills(original, store.rollback, lambda: store.rollback("first")),
        "promote": kills(original, lambda: store.promote("first"), lambda: store.promote("first")),
        "prune": kills(original, lambda: store.prune(1), prune_again),
        "race": race(),
    }
print(json.dumps(found))
