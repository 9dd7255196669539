import math
import re
from pathlib import Path

import pytest
import torch

import sgspark
from sgspark.errors import UntrainedError
from sgspark.evaluate import held_out_loss
from sgspark.nn import SkipGram, TripleDataset, save
from tests.corpora import purity


@pytest.fixture
def dataset(topics_file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sgspark.prepare(topics_file, "prepared", shards="tokens", epochs=2, sample=0, quiet=True)
    return TripleDataset("prepared")


def test_the_docs_example_learns_the_topics_and_saves_an_ordinary_model(dataset, topics_file):
    (example,) = re.findall(
        r"```python\n(.*?)```", (Path(__file__).parents[1] / "docs/guides/variants.md").read_text(), re.S
    )
    exec(example, {})
    model = sgspark.load("custom")
    assert purity(model.words, model.vectors) > 0.98
    assert model.most_similar("T0W0", topn=1)[0][0].startswith("t0w")
    assert held_out_loss(model, topics_file).value < 2
    sgspark.report(model, "report.html")
    assert "t0w0" in Path("report.html").read_text()


def test_an_untrained_module_has_the_kernels_loss(dataset):
    batch = next(iter(dataset))
    losses = torch.nn.functional.binary_cross_entropy_with_logits(SkipGram(200)(batch), batch.labels, batch.mask)
    assert 0.98 < batch.mask.mean() < 1
    assert losses.item() == pytest.approx(batch.mask.mean().item() * math.log(2))


def test_ranks_and_loader_workers_share_an_epoch_exactly(dataset):
    def rows(*sources):
        return sorted(torch.cat([torch.column_stack(batch) for source in sources for batch in source]).tolist())

    whole, halves = rows(dataset), [TripleDataset("prepared", 5000, rank, 2) for rank in range(2)]
    assert rows(halves[0], torch.utils.data.DataLoader(halves[1], batch_size=None, num_workers=2)) == whole
    dataset.set_epoch(1)
    assert rows(dataset) != whole


def test_a_module_that_is_untrained_diverged_or_does_not_fit_is_not_saved(dataset):
    with pytest.raises(sgspark.InputError, match="200 words"):
        save(SkipGram(199), dataset, "model")
    module = SkipGram(200)
    with pytest.raises(UntrainedError, match="learnt nothing"):
        save(module, dataset, "model")
    torch.nn.init.constant_(module.outputs.weight, math.nan)
    with pytest.raises(sgspark.InputError, match="diverged"):
        save(module, dataset, "model")
    with pytest.raises(sgspark.InputError, match="not a prepared folder"):
        TripleDataset(".")
    assert not Path("model").exists()
