import functools
import itertools
import shutil

import pytest

import sgspark
from sgspark.store import sample
from tests import corpora

topic_lines = functools.cache(corpora.topic_lines)
QUICK = {
    "dim": 16,
    "epochs": 2,
    "window": 3,
    "sample": 0,
    "config": {"run.threads": 1, "averaging.full_merges": 1, "averaging.tiers": 0},
}


class Nights:
    """Runs `retrain` in this process, on a store of its own."""

    def __init__(self, folder):
        self.folder, self.path, self._numbers = folder, folder / "store", itertools.count(100)
        self.store = sgspark.Store(self.path)

    def file(self, lines=None, **options):
        number = next(self._numbers)
        lines = topic_lines(**{"lines": 1000, "seed": number} | options) if lines is None else lines
        (file := self.folder / f"{number}.txt").write_text("".join(f"{line}\n" for line in lines))
        return file

    def run(self, id, corpus=None, config=(), **settings):
        file = self.file(corpus) if corpus is None or isinstance(corpus, list) else corpus
        settings = QUICK | settings | {"config": QUICK["config"] | dict(config)}
        return sgspark.retrain(file, self.path, id, quiet=True, **settings)

    def load(self, id):
        return sgspark.load(f"{self.path}@{id}")

    def statuses(self):
        return {version["id"]: version["status"] for version in self.store.versions()}

    def failed(self, id):
        return {check.gate for check in self.store.record(id).checks if not check.passed}

    def contents(self):
        return {file: file.read_bytes() for file in self.path.rglob("*") if file.is_file()}


@pytest.fixture
def fresh(tmp_path, monkeypatch):
    """No store yet."""
    monkeypatch.setattr(sample, "SAMPLE_TOKENS", 1500)  # scoring it would take most of a test's time
    return Nights(tmp_path)


@pytest.fixture(scope="session")
def two_nights(tmp_path_factory):
    nights = Nights(tmp_path_factory.mktemp("nights"))
    nights.run("first", topic_lines(lines=6000))
    nights.run("second", topic_lines(lines=1000, seed=1))
    return nights.path


@pytest.fixture
def nights(fresh, two_nights):
    """A store with the versions `first` and `second`, which has been moved since they were made."""
    shutil.copytree(two_nights, fresh.path)
    return fresh
