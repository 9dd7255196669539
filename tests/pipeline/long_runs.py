"""A run that lasts long enough for a test to disturb it."""

import os
from pathlib import Path

import pytest

import sgspark
from tests.corpora import write_topics
from tests.pipeline.toys import LOCAL
from tests.processes import SGSPARK

needs_proc = pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="finds the workers through /proc")
SETTINGS = {"epochs": 12, "sample": 0, "dim": 64, "run.threads": 1, "device": "cpu"}
SETTINGS["averaging.hot_rows"] = 100  # of 800, so that the faults meet owners and loans too
WORK = Path("_model.sgspark-work")


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return write_topics(tmp_path_factory.mktemp("corpus") / "topics.txt", topics=40, lines=60_000)


@pytest.fixture(scope="module")
def undisturbed(corpus):
    """The vectors of two workers that nothing happened to."""
    return sgspark.train(corpus, corpus.with_name("model"), workers=2, config=SETTINGS | LOCAL).vectors


def train(corpus, *options, workers=2):
    settings = (f"--set={name}={value}" for name, value in SETTINGS.items())
    return [*SGSPARK, "train", corpus, "-o", "model", f"--workers={workers}", *settings, *options]


def checkpoints(work=WORK):
    return sorted(work.glob("checkpoints/*/round-*/state.json"))


def assert_resumed_to(vectors):
    model = sgspark.load("model")
    assert model.card.resumed_from_round > 0
    assert model.vectors.tobytes() == vectors.tobytes()
    assert os.listdir() == ["model"]
