"""The vectors of a model's parts, from which a word or an item that it never saw gets a vector."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sgspark.model.card import PartsRecord
from sgspark.model.formats.fasttext import bucket_features
from sgspark.ragged import list_numbers, offsets_of, weighted_sums
from sgspark.text.features import Features, ngram_features


@dataclass(frozen=True)
class Parts:
    record: PartsRecord
    keys: np.ndarray  # uint64, rising
    matrices: Sequence[np.ndarray]  # the parts' inputs, and for attributes their outputs. A fit adds the mean as a row.
    trained: Sequence[np.ndarray]  # the model's matrices before the fit

    @property
    def are_subwords(self) -> bool:
        return self.record.lengths is not None

    def of_words(self, words: Sequence[str]) -> Features:
        assert self.record.lengths
        if self.record.buckets:
            return bucket_features(words, *self.record.lengths, self.record.buckets)
        return ngram_features(words, *self.record.lengths)

    def known(self, features: Features) -> Features:
        """Those of `features` that have vectors, with their rows in `matrices` in place of their keys."""
        places = np.searchsorted(self.keys, features.keys)
        is_known = places < len(self.keys)
        is_known[is_known] = self.keys[places[is_known]] == features.keys[is_known]
        offsets = offsets_of(list_numbers(features.offsets)[is_known], len(features.offsets) - 1)
        return Features(offsets, places[is_known], features.weights[is_known])

    def vectors_of(self, known: Features, matrix: int = 0) -> np.ndarray:
        """Words' vectors are centred, and items' are not."""
        sums = weighted_sums(self.matrices[matrix], *known)
        return sums if self.are_subwords else sums + self.matrices[matrix][-1]
