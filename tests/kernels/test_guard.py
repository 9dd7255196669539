import pytest
import torch

from benchmarks.without_spark import prepare, train
from sgspark.config import Config
from sgspark.data.sampling import row_shares
from sgspark.io.location import Location
from sgspark.kernels import load_kernel
from sgspark.kernels.curvature import Curvature, top_eigenvalues
from sgspark.kernels.guard import Guard
from sgspark.kernels.weights import Weights
from sgspark.training.job import Job
from tests.corpora import purity, write_topics


def test_the_bound_on_the_top_eigenvalue_is_close():
    rows = torch.randn(2, 500, 100, generator=torch.Generator().manual_seed(0)) + torch.tensor([0, 0.5])[:, None, None]
    moments = rows.mT @ rows / 500
    ratio = top_eigenvalues(moments) / torch.linalg.eigvalsh(moments)[:, -1]
    assert ((ratio > 0.999) & (ratio < 1.35)).all()
    assert not top_eigenvalues(torch.zeros(2, 4, 4)).any()


@pytest.mark.parametrize("guarded", [True, False])
def test_4096_stale_triples_train_well_only_under_the_guard(topics_file, tmp_path, guarded):
    folder, config = Location.of(tmp_path), Config().updated({"sample": 0, "epochs": 10})
    prepared, words = prepare([topics_file], folder, config)
    shares = torch.from_numpy(row_shares(prepared.read_counts(folder), config.sampling))
    kernel = load_kernel("reference", Guard(shares * guarded, Curvature(shares), 4096))
    weights = Weights.zeros(len(words), 16, torch.device("cpu")).initialize(0)
    for piece in prepared.reader(folder).pieces(prepared.shards, 0, 10**9):
        kernel.train(weights, kernel.stage(piece.read()), 0.05)
    assert bool(weights.matrices.abs().max() < 10) == guarded
    if guarded:
        assert purity(words, weights.vectors[0].numpy()) > 0.95


def test_damped_workers_average_as_well_as_one_undamped_worker_trains(tmp_path):
    """In 100 items every row is hot."""
    corpus, folder = write_topics(tmp_path / "items.txt", size=10, lines=8000), Location.of(tmp_path / "prepared")
    config = Config().updated({"sample": 0, "dim": 16, "device": "cpu", "shards": "tokens"})
    prepared, words = prepare([corpus], folder, config)
    _, alone = train(Job(config, folder, prepared, 1), 1)
    vectors, stale = train(
        Job(config.updated({"training.kernel": "reference", "training.in_flight": 1024}), folder, prepared, 1), 2
    )
    assert purity(words, vectors) == 1
    assert stale.epoch_loss[-1] == pytest.approx(alone.epoch_loss[-1], rel=0.02)
