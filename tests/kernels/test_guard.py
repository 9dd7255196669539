import pytest
import torch

from benchmarks.without_spark import prepare
from sgspark.config import Config
from sgspark.data.sampling import row_shares
from sgspark.data.shards import read_triples
from sgspark.kernels import load_kernel
from sgspark.kernels.curvature import top_eigenvalues
from sgspark.kernels.weights import Weights
from sgspark.storage import Location
from tests.corpora import purity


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
    kernel = load_kernel("reference", shares, 4096)
    kernel.guard.shares = shares * guarded
    weights = Weights.zeros(len(words), 16, torch.device("cpu")).initialize(0)
    for triples in read_triples(folder, prepared.shards, 0, 10**9, len(words), 5):
        kernel.train(weights, triples, 0.05)
    assert bool(weights.matrices.abs().max() < 10) == guarded
    if guarded:
        assert purity(words, weights.vectors[0].numpy()) > 0.95
