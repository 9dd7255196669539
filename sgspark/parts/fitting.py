"""Fitting a trained model's vectors to their parts, and writing the result as a model.

A row's true vector is the mean, plus the weighted sum of its parts' vectors, plus a vector of its own. Training gave a
noisy measurement of it, with noise that falls as its count grows. The fitted vector is the best estimate: a frequent
row stays where it was, a rare one moves toward what its parts say, and an unseen one is the sum of its parts.
"""

import dataclasses
import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from sgspark.errors import InputError
from sgspark.io.location import Location
from sgspark.io.mapped_files import let_go
from sgspark.model.card import PartsRecord
from sgspark.model.embeddings import Embeddings
from sgspark.model.files import save
from sgspark.model.new_items import align
from sgspark.model.parts import Parts
from sgspark.option_names import option
from sgspark.parts.solver import regress
from sgspark.ragged import list_numbers, offsets_of
from sgspark.readers.attributes import Attributes
from sgspark.text.features import Features, attribute_features, ngram_features

MOST_FITTED = 300_000  # the most frequent rows. The parts' vectors that they give are applied to the rest.
BLOCK_ROWS = 1 << 15


class Variances(NamedTuple):
    """Beside 1 for all of a row's parts together. docs/parts.md says how they were chosen."""

    own: float
    noise: float  # at a count of 1. It falls as the square root of the count.


OF_WORDS, OF_ITEMS = Variances(own=0, noise=4), Variances(own=0.3, noise=0.1)


def fit_subwords(model: Embeddings, lengths: str, folder: Location) -> int:
    """Returns the number of rows, as `fit_attributes` does."""
    model, (shortest, longest) = model.as_trained, map(int, lengths.split("-"))

    def features(rows: slice) -> Features:
        return ngram_features(model.vocabulary["word"][rows].to_pylist(), shortest, longest)

    record = PartsRecord(trained_words=len(model), lengths=(shortest, longest))
    _fit_and_save(model, model.vocabulary, features, record, OF_WORDS, folder)
    return len(model)


def fit_attributes(model: Embeddings, attributes: Attributes, folder: Location) -> int:
    """Items that are only in the table get rows after the model's own, with a count of 0."""
    model = model.as_trained
    vocabulary, values = align(model, attributes)
    record = PartsRecord(trained_words=len(model), columns=values.column_names, key=attributes.key)
    _fit_and_save(model, vocabulary, lambda rows: attribute_features(values[rows]), record, OF_ITEMS, folder)
    return len(vocabulary)


def _fit_and_save(
    model: Embeddings,
    vocabulary: pa.Table,
    features: Callable[[slice], Features],
    record: PartsRecord,
    variances: Variances,
    folder: Location,
) -> None:
    trained = [matrix for matrix in (model.vectors, model.output_vectors) if matrix is not None]
    fitted_rows, is_centred = min(len(model), MOST_FITTED), record.lengths is not None
    # Without counts, an imported model's order stands for them, by Zipf's law.
    counts = model.counts if model.counts[0] else 5 * len(model) / np.arange(1, len(model) + 1)
    noise = (variances.noise / np.sqrt(np.maximum(counts, 1))).astype(np.float32)[:, None]
    unseen = features(slice(len(model), len(model) + MOST_FITTED))
    keys, design = shared_parts(features(slice(fitted_rows)), unseen.keys)
    own = variances.own + unexplained(design)

    means = [matrix[:fitted_rows].mean(axis=0) for matrix in trained[: 1 if is_centred else 2]]
    variance = own + noise[:fitted_rows, 0]
    matrices = [np.vstack([regress(design, variance, trained[n][:fitted_rows] - m), m]) for n, m in enumerate(means)]
    parts = Parts(record, keys, matrices, trained)

    def blocks() -> Iterator[np.ndarray]:
        for number, matrix in enumerate(trained):
            shift = means[0] * is_centred
            for start, stop in _spans(0, fitted_rows, len(model), len(vocabulary)):
                rows = slice(start, stop)
                if number == len(matrices):  # the outputs of words stay as they are
                    yield matrix[rows]
                    continue
                known = design[rows] if stop <= fitted_rows else _known_parts(parts, features(rows))
                vectors = known @ matrices[number][:-1] + (matrices[number][-1] - shift)
                if stop <= len(model):
                    doubt = variances.own + unexplained(known)[:, None]
                    vectors += doubt / (doubt + noise[rows]) * (matrix[rows] - shift - vectors)
                yield vectors
                let_go(matrix)

    card = dataclasses.replace(model.card, words=len(vocabulary))
    outline = Embeddings(vocabulary, model.vectors, model.output_vectors, card, model.phrases, model.companions, parts)
    save(outline, folder, blocks())


def shared_parts(features: Features, unseen_keys: np.ndarray) -> tuple[np.ndarray, csr_array]:
    """The keys of the parts that have several holders, and their matrix. Any other part is like a row's own vector."""
    keys, columns, holders = np.unique(features.keys, return_inverse=True, return_counts=True)
    is_shared = (holders > 1) | np.isin(keys, unseen_keys)
    if not is_shared.any():
        raise InputError(
            "no two words or items have a part in common, so there is nothing to fit: "
            f"give {option('subwords')} shorter n-grams, or {option('attributes')} a table with categories or titles"
        )
    is_kept, rows = is_shared[columns], len(features.offsets) - 1
    offsets = offsets_of(list_numbers(features.offsets)[is_kept], rows)
    arrays = features.weights[is_kept], (np.cumsum(is_shared) - 1)[columns[is_kept]], offsets
    return keys[is_shared], csr_array(arrays, shape=(rows, int(is_shared.sum())))


def _known_parts(parts: Parts, features: Features) -> csr_array:
    offsets, columns, weights = parts.known(features)
    return csr_array((weights, columns, offsets), shape=(len(offsets) - 1, len(parts.keys)))


def unexplained(parts: csr_array) -> np.ndarray:
    """The share of each row's variance that its parts leave."""
    explained = np.bincount(list_numbers(parts.indptr), parts.data**2, parts.shape[0])
    return (1 - explained).clip(min=0).astype(np.float32)


def _spans(*edges: int) -> Iterator[tuple[int, int]]:
    """Blocks of rows that cross none of the rising `edges`."""
    for first, last in itertools.pairwise(edges):
        yield from ((start, min(last, start + BLOCK_ROWS)) for start in range(first, last, BLOCK_ROWS))
