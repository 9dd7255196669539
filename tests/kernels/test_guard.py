import pyarrow.parquet as pq
import pytest
import torch

from sgspark.kernels import load_kernel
from sgspark.kernels.curvature import top_eigenvalues
from sgspark.kernels.guard import Guard
from sgspark.training.exposure import Exposure
from sgspark.training.group import Group
from sgspark.training.held_rows import HeldRows
from tests.corpora import purity, write_topics
from tests.jobs import prepare_job, train_locally


def test_the_bound_on_the_top_eigenvalue_is_close():
    rows = torch.randn(2, 500, 100, generator=torch.Generator().manual_seed(0)) + torch.tensor([0, 0.5])[:, None, None]
    moments = rows.mT @ rows / 500
    ratio = top_eigenvalues(moments) / torch.linalg.eigvalsh(moments)[:, -1]
    assert ((ratio > 0.999) & (ratio < 1.35)).all()
    assert not top_eigenvalues(torch.zeros(2, 4, 4)).any()


@pytest.mark.parametrize("guarded", [True, False])
def test_4096_stale_triples_train_well_only_under_the_guard(topics_file, tmp_path, guarded):
    job = prepare_job(topics_file, tmp_path, sample=0, epochs=10)
    folder, config, prepared = job.folder, job.config, job.prepared
    words = pq.read_table(tmp_path / "vocab.parquet")["word"].to_pylist()
    held = HeldRows(len(words), len(words), 0, 16, torch.device("cpu"), Group())
    exposure = Exposure(prepared.read_classes(folder), held, config, contexts=1)
    kernel = load_kernel(
        "reference", Guard(exposure.updates[:, exposure.row_classes] * guarded, exposure.curvature, 4096)
    )
    weights = held.table.initialize(0)
    for piece in prepared.reader(folder).pieces(prepared.shards, 0, 10**9):
        kernel.train(weights, kernel.stage(piece.read()), 0.05)
    assert bool(weights.matrices.abs().max() < 10) == guarded
    if guarded:
        assert purity(words, weights.vectors[0].numpy()) > 0.95


def test_damped_workers_average_as_well_as_one_undamped_worker_trains(tmp_path):
    """In 100 items every row is hot."""
    corpus = write_topics(tmp_path / "items.txt", size=10, lines=8000)
    settings = {"sample": 0, "dim": 16, "shards": "tokens"}
    alone = train_locally(corpus, tmp_path / "alone", **settings)
    settings |= {"training.kernel": "reference", "training.in_flight": 1024}
    stale = train_locally(corpus, tmp_path / "stale", workers=2, **settings)
    assert purity(stale.words, stale.vectors) == 1
    assert stale.card.training.epoch_loss[-1] == pytest.approx(alone.card.training.epoch_loss[-1], rel=0.02)
