import subprocess
import sys

import numpy as np
import pytest
import torch

import sgspark
from sgspark.errors import DivergenceError
from sgspark.training.group import Group
from sgspark.training.short_run import train_short_run
from sgspark.training.worker import Worker
from tests.jobs import prepare_job

SCRIPT = """
import sys, sgspark
sgspark.train(sys.argv[1], sys.argv[2], epochs=int(sys.argv[3]), dim=int(sys.argv[4]), quiet=True)
print("torch" in sys.modules)
"""


@pytest.mark.parametrize("settings", [{}, {"architecture": "cbow"}, {"shards": "tokens", "window": 20, "dim": 24}])
def test_a_short_run_gives_a_workers_bits_and_history(topics_file, tmp_path, settings):
    job = prepare_job(topics_file, tmp_path / "prepared", epochs=3, **settings)
    expected = (worker := Worker(job, torch.device("cpu"), Group())).run()
    training, vectors = train_short_run(job)
    assert np.array_equal(vectors, worker.held.table.vectors.numpy())
    for name in ("triples", "pairs", "rounds", "loss_curve", "epoch_loss", "hot_rows"):
        assert getattr(training, name) == getattr(expected, name)
    assert training.describe() == expected.describe()


def test_a_short_run_that_diverges_is_stopped(topics_file, tmp_path):
    with pytest.raises(DivergenceError):
        train_short_run(prepare_job(topics_file, tmp_path / "prepared", epochs=1, learning_rate=50))


@pytest.mark.skipif(torch.cuda.is_available(), reason="a GPU trains even a short run")
@pytest.mark.parametrize(("epochs", "dim", "loads_torch"), [(2, 16, False), (20, 512, True)])
def test_only_a_longer_run_loads_pytorch(topics_file, tmp_path, epochs, dim, loads_torch):
    command = [sys.executable, "-c", SCRIPT, topics_file, tmp_path / "model", str(epochs), str(dim)]
    assert subprocess.check_output(command, text=True).strip() == str(loads_torch)
    assert sgspark.load(tmp_path / "model").dim == dim
