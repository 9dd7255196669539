"""A version's weights: where its training starts, and how what was trained joins what the parent knew.

Left alone, training on a night's data takes a frequent word all the way to what that night says, and the word forgets
the rest. So, as in a merge of replicas (docs/averaging.md), a row keeps only a part of its change. If it was trained on
n tokens now and on N before, and each token takes it c of the way to where it would settle, that part is

    n / (N + n) * (1 - e^(-c (N + n))) / (1 - e^(-c n))

On a quadratic loss the row then lies where one run on all the data would have left it. A new or rare word keeps its
whole change, and a frequent one moves by the night's share of its history.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from sgspark.config import Config
from sgspark.data.sampling import keep_chances
from sgspark.io.checksums import FileDigest
from sgspark.io.location import Location
from sgspark.io.mapped_files import take_rows
from sgspark.model.embeddings import Embeddings
from sgspark.model.weights_file import write_weights
from sgspark.store.alignment import SharedWords, rotation
from sgspark.store.running_counts import positions_in

CURVATURE = 0.05  # c, for each unit of rate * pairs. It was measured: docs/performance.md has the figures.
BLOCK_VALUES = 1 << 20


def matrices_of(model: Embeddings) -> list[np.ndarray]:
    assert model.output_vectors is not None  # a store holds no imported model
    return [model.vectors, model.output_vectors]


def write_start(folder: Location, parent: Embeddings, vocabulary: pa.Table, seed: int) -> FileDigest:
    """The first weights of the words in `vocabulary`: the parent's, and random ones for a new word."""
    rows = positions_in(vocabulary["word"], parent.vocabulary["word"])
    random = np.random.default_rng(seed)
    dim = parent.dim

    def blocks() -> Iterator[np.ndarray]:
        for matrix, spread in zip(matrices_of(parent), (1 / dim, 0), strict=True):
            for part in _in_blocks(rows, dim):
                block = take_rows(matrix, part)
                block[part < 0] = random.uniform(-spread, spread, ((part < 0).sum(), dim))
                yield block

    folder.make_folder()
    return write_weights(folder, len(rows), dim, blocks())


def kept_parts(before: np.ndarray, now: np.ndarray, pairs: int, config: Config) -> np.ndarray:
    """The part of its change that each word keeps, by its counts `before` and `now`, after training on `pairs`."""
    keep = keep_chances(now, config.sampling.sample)
    before, now = before * keep, now * keep
    c = CURVATURE * config.training.learning_rate / 2 * pairs / now.sum()
    return now / (before + now) * np.expm1(-c * (before + now)) / np.expm1(-c * now)


class Blend:
    """The rows of a new version, made a block at a time, so that the driver holds no copy of the model."""

    def __init__(self, vocabulary: pa.Table, trained_words: pa.ChunkedArray, trained: Sequence[np.ndarray]) -> None:
        self._vocabulary, self._trained, self._dim = vocabulary, trained, trained[0].shape[1]
        self._trained_row = positions_in(vocabulary["word"], trained_words)
        self._parent: Sequence[np.ndarray] = ()
        self._rotation: np.ndarray | None = None

    def build_on(self, parent: Embeddings, counts: np.ndarray, seen: np.ndarray, pairs: int, config: Config) -> None:
        """For a warm start. `counts` are the new version's, and `seen` those of the trained words in the input."""
        self._parent = matrices_of(parent)
        self._parent_row = positions_in(self._vocabulary["word"], parent.vocabulary["word"])
        both = (self._trained_row >= 0) & (self._parent_row >= 0)
        before = np.zeros(len(seen))
        before[self._trained_row[both]] = counts[both] - seen[self._trained_row[both]]
        parts = kept_parts(before, seen, pairs, config)
        self._part = np.where(self._trained_row >= 0, parts[self._trained_row], 0).astype(np.float32)

    def align_to(self, parent: Embeddings) -> bool:
        """Rotate both matrices into the parent's space, which changes no score. Returns whether that was possible."""
        anchors = SharedWords.of(parent.vocabulary, self._vocabulary).anchors(self._dim)
        if parent.dim != self._dim or not anchors.size:
            return False
        moving = np.concatenate([self._rows(matrix, anchors.new) for matrix in (0, 1)])
        if np.isfinite(moving).all():  # if not, a gate will say so
            self._rotation = rotation(
                moving, np.concatenate([take_rows(matrix, anchors.old) for matrix in matrices_of(parent)])
            )
        return self._rotation is not None

    def write(self, folder: Location) -> FileDigest:
        parts = _in_blocks(np.arange(len(self._vocabulary)), self._dim)
        blocks = (self._rows(matrix, rows) for matrix in (0, 1) for rows in parts)
        return write_weights(folder, len(self._vocabulary), self._dim, blocks)

    def _rows(self, matrix: int, rows: np.ndarray) -> np.ndarray:
        # A word that either side lacks gets that side's last row, and a weight of zero for it.
        block = take_rows(self._trained[matrix], self._trained_row[rows])
        if self._parent:
            part = np.where(self._parent_row[rows] < 0, 1, self._part[rows])[:, None]
            block = part * block + (1 - part) * take_rows(self._parent[matrix], self._parent_row[rows])
        return block if self._rotation is None else block @ self._rotation


def _in_blocks(rows: np.ndarray, dim: int) -> list[np.ndarray]:
    return np.array_split(rows, 1 + len(rows) * dim // BLOCK_VALUES)
