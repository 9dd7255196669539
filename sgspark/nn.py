"""The model as a plain PyTorch module, and a prepared folder as a dataset: for your own loss and optimizer."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch.utils.data import IterableDataset, get_worker_info

from sgspark.data.corpus import VOCABULARY
from sgspark.data.prepared import MANIFEST, Prepared
from sgspark.data.triples import Triples
from sgspark.errors import InputError, UntrainedError
from sgspark.io import contents
from sgspark.io.checksums import read_table
from sgspark.io.location import Location, PathLike
from sgspark.io.manifest import read_manifest
from sgspark.io.outputs import staging
from sgspark.io.publishing import current
from sgspark.model import files
from sgspark.model.card import new_card
from sgspark.model.embeddings import Embeddings
from sgspark.text.phrases import read_phrases
from sgspark.training.schedule import share


class Batch(NamedTuple):
    """Triples, with a row for each pair of a center and one of its contexts."""

    contexts: torch.Tensor  # int64 [pairs]
    targets: torch.Tensor  # int64 [pairs, 1 + negatives]: the center, and then the negatives

    @classmethod
    def of(cls, triples: Triples) -> "Batch":
        centers, offsets, contexts, negatives = triples.trimmed()
        targets = np.column_stack([centers, negatives]).repeat(np.diff(offsets), axis=0)
        return cls(*(torch.from_numpy(ids.astype(np.int64)) for ids in (contexts, targets)))

    @property
    def labels(self) -> torch.Tensor:
        """1 for the center and 0 for a negative, in the shape of `targets`."""
        labels = torch.zeros_like(self.targets, dtype=torch.float32)
        labels[:, 0] = 1
        return labels

    @property
    def mask(self) -> torch.Tensor:
        """0 for a negative that happens to be the center, and otherwise 1."""
        return self.labels + (self.targets != self.targets[:, :1])

    def to(self, device: torch.device | str) -> "Batch":
        return Batch(*(tensor.to(device, non_blocking=True) for tensor in self))


class SkipGram(torch.nn.Module):
    def __init__(self, words: int, dim: int = 100, sparse: bool = False) -> None:
        super().__init__()
        self.inputs = torch.nn.Embedding(words, dim, sparse=sparse)
        self.outputs = torch.nn.Embedding(words, dim, sparse=sparse)
        torch.nn.init.uniform_(self.inputs.weight, -1 / dim, 1 / dim)
        torch.nn.init.zeros_(self.outputs.weight)

    def forward(self, batch: Batch) -> torch.Tensor:
        """The logit of each of the batch's `targets`."""
        return (self.outputs(batch.targets) * self.inputs(batch.contexts)[:, None, :]).sum(dim=2)


class TripleDataset(IterableDataset[Batch]):
    """One epoch of a prepared folder, in either layout, in batches of up to `batch_size` triples.

    The shards are shuffled already. A `DataLoader`'s workers each take a part, and so do `ranks` processes.
    """

    def __init__(self, prepared: PathLike, batch_size: int = 256, rank: int = 0, ranks: int = 1) -> None:
        self.folder = current(Location.of(prepared))
        if not (self.folder / MANIFEST).exists():
            raise InputError(f"{self.folder} is not a prepared folder: make one with `sgspark prepare`")
        if batch_size < 1 or not 0 <= rank < ranks:
            raise InputError(f"batch_size must be 1 or more and rank below ranks, not {batch_size}, {rank}, {ranks}")
        self.prepared = read_manifest(self.folder / MANIFEST, Prepared)
        self.words = self.prepared.words
        self.epochs = self.prepared.settings.sampling.epochs
        self.prepared.check_files(self.folder, self.epochs)
        self._batch_size = batch_size
        self._rank, self._ranks = rank, ranks
        self._epoch = 0

    def set_epoch(self, epoch: int) -> None:
        """Each of the folder's `epochs` has its own draws. After the last, they come round again."""
        self._epoch = epoch % self.epochs

    def __iter__(self) -> Iterator[Batch]:
        shards = self.prepared.epoch(self._epoch)
        span = share(0, sum(shard.triples for shard in shards), self._rank, self._ranks)
        if worker := get_worker_info():
            span = share(*span, worker.id, worker.num_workers)
        for piece in self.prepared.reader(self.folder).pieces(shards, *span):
            triples = piece.read()
            count = math.ceil(triples.size / self._batch_size)  # equal batches, so that the last is not tiny
            for start, stop in itertools.pairwise(triples.size * i // count for i in range(count + 1)):
                yield Batch.of(triples.slice(start, stop))


def save(module: SkipGram, dataset: TripleDataset, output: PathLike, *, overwrite: bool = False) -> Embeddings:
    """Save `module`'s two embeddings as a model with the vocabulary and tokenizer of `dataset`, and return it."""
    inputs, outputs = (layer.weight.detach().float().cpu().numpy() for layer in (module.inputs, module.outputs))
    prepared = dataset.prepared
    words, dim = inputs.shape
    if words != prepared.words or outputs.shape != inputs.shape:
        raise InputError(
            f"the embeddings have shapes {inputs.shape} and {outputs.shape}, and {dataset.folder} has "
            f"{prepared.words:,} words: save with the dataset that the module was made for"
        )
    if not (np.isfinite(inputs).all() and np.isfinite(outputs).all()):
        raise InputError("some weights are NaN or infinite, so training diverged: lower the optimizer's rate")
    if not outputs.any():
        raise UntrainedError(
            "the module's output vectors are all zero, as they start, so it learnt nothing and was not saved: "
            "call backward() and step an optimizer that has module.parameters()"
        )
    settings = prepared.settings.updated({"dim": dim})
    card = new_card(words=words, dim=dim, settings=settings, corpus=prepared.corpus, imported_from="torch")
    vocabulary = read_table(dataset.folder / VOCABULARY, prepared.vocabulary)
    phrases = read_phrases(dataset.folder, prepared.phrases)
    with staging(output, contents.MODEL, overwrite) as folder:
        files.save(Embeddings(vocabulary, inputs, outputs, card, phrases), folder)
    return files.load(output)
