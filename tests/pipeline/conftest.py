import itertools

import pytest

from tests.processes import Run


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def start(tmp_path_factory):
    """Starts commands, and ends any that a failed test leaves running."""
    logs, numbers, runs = tmp_path_factory.mktemp("logs"), itertools.count(), []

    def start(command, **environment):
        runs.append(Run(command, logs / f"{next(numbers)}.log", **environment))
        return runs[-1]

    yield start
    for run in runs:
        run.end()
        print(run.log[-4000:])


@pytest.fixture
def run(start):
    """Runs a command to its end, checks its exit code and returns its log."""

    def run(command, code=0, **environment):
        started = start(command, **environment)
        assert started.finish() == code
        return started.log

    return run
