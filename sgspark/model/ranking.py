"""The best words or items for each of many queries, by cosine or by what the model predicts.

The predicted score of b, given a, is  input[a] · output[b] + exponent * ln count[b].  Negative sampling trains the
first term toward the log of how much likelier b is beside a than as a negative, so the sum is ln P(b | a) but for a
constant. A blend adds to that probability the share of a's plain counts that b has. An item that was never seen has
no counts, and in their place a blend favours the items that are most like it.
"""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal, TypeAlias, get_args

import numpy as np

from sgspark.errors import InputError
from sgspark.option_names import option
from sgspark.ragged import Lists, list_numbers, offsets_of, weighted_sums
from sgspark.search.exact import Neighbors, Search, best_of, unit

if TYPE_CHECKING:
    from sgspark.model.embeddings import Embeddings

Scoring: TypeAlias = Literal["cosine", "predict"]
MakeSearch: TypeAlias = Callable[[np.ndarray, np.ndarray | None, np.ndarray | None], Search]
LIKENESS = 12.0  # the weight of that. It was chosen on the shops of docs/performance.md.
BLOCK_PAIRS = 1 << 14  # scored at once, few enough for the cache


def check_scoring(score: str) -> None:
    if score not in get_args(Scoring):
        raise InputError(f"{option('score')} must be cosine or predict, not {score!r}")


class Ranker:
    def __init__(
        self,
        model: "Embeddings",
        score: str = "cosine",
        candidates: np.ndarray | None = None,
        make_search: MakeSearch = Search,
        blend: float | None = None,
    ) -> None:
        """`candidates` are ascending rows. `blend` overrides the model's own."""
        check_scoring(score)
        self.model, self.candidates, self._blend = model, candidates, 0.0
        if score == "cosine":
            self.search = make_search(model.vectors, candidates, None)
            return
        if model.output_vectors is None:
            raise InputError(
                "a prediction needs output vectors, which an imported model lacks: "
                f"list similar words with {option('score', 'cosine')}"
            )
        settings = model.card.settings
        exponent = settings.sampling.exponent if settings.training.objective == "negatives" else 0
        self._outputs = model.output_vectors
        # An item that was never seen may well be new, and its vector stands for a typical one of its kind.
        counts = np.where(model.counts, model.counts, model.counts.sum() / np.count_nonzero(model.counts))
        self._biases = (exponent * np.log(counts)).astype(np.float32)
        self._scale = float(np.exp(self._biases, dtype=np.float64).sum()) / settings.sampling.negatives
        if model.parts and model.parts.are_subwords:  # put back the mean that centring took from the inputs
            self._biases += self._outputs @ model.parts.matrices[0][-1]
        self.search = make_search(self._outputs, candidates, self._biases)
        if model.companions:
            self._blend = settings.prediction.blend if blend is None else blend
        # e to a score, over `_scale`, is a probability. The softmax leaves that open, and frequent words show it.
        if self._blend and settings.training.objective == "softmax":
            scores = model.vectors[:64] @ self._outputs.T + self._biases
            self._scale = float(np.median(np.exp(scores, dtype=np.float64).sum(axis=1)))

    def of_rows(self, rows: np.ndarray, k: int) -> Neighbors:
        """The best `k` others for each of `rows`."""
        alone = Lists(np.arange(len(rows) + 1), rows)
        return self.rank(self.model.vectors[rows], k, alone, alone, np.ones(len(rows), np.float32))

    def of_sums(self, terms: Lists, weights: np.ndarray, k: int, exclude: Lists) -> Neighbors:
        """For each list of rows in `terms`, whose `weights` add up to 1."""
        return self.rank(weighted_sums(self.model.vectors, *terms, weights), k, exclude, terms, weights)

    def rank(self, queries: np.ndarray, k: int, exclude: Lists, terms: Lists, weights: np.ndarray) -> Neighbors:
        """`terms` and `weights` are the rows that each of the vectors `queries` was made of."""
        if self._blend and self.model.parts and not self.model.counts[terms.values].all():
            queries = queries + self._toward_their_kind(terms, weights)
        found = self.search.nearest(queries, k, exclude)
        if not self._blend or not len(queries):
            return found
        assert self.model.companions
        # Counts only raise a score, so the best are among the model's own and the companions.
        words = len(self.model)
        keys, shares = self.model.companions.of(terms, weights, self.model.counts)
        is_kept = (shares > 0) & ~np.isin(keys, list_numbers(exclude.offsets) * words + exclude.values)
        if self.candidates is not None:
            is_kept &= np.isin(keys % words, self.candidates)
        keys, shares = keys[is_kept], shares[is_kept]
        counted = np.log(shares * self._scale * self._blend / (1 - self._blend))
        scores = np.logaddexp(self.scores(queries, *np.divmod(keys, words)), counted)
        own = np.arange(len(queries))[:, None] * words + found.rows
        is_other = (found.rows >= 0) & ~np.isin(own, keys)
        query, row = np.divmod(np.concatenate([keys, own[is_other]]), words)
        scores = np.concatenate([scores, found.scores[is_other]]) + math.log1p(-self._blend)
        return best_of(query, row, scores.astype(np.float32), *found.rows.shape)

    def _toward_their_kind(self, terms: Lists, weights: np.ndarray) -> np.ndarray:
        """For each query whose items are all unseen, a step along what sets their output vectors apart."""
        assert self.model.parts
        query = list_numbers(terms.offsets)
        is_unseen = np.bincount(query, self.model.counts[terms.values])[query] == 0
        own = unit(self._outputs[terms.values[is_unseen]] - self.model.parts.matrices[1][-1])
        offsets = offsets_of(query[is_unseen], len(terms.offsets) - 1)
        return LIKENESS * weighted_sums(own, offsets, np.arange(len(own)), weights[is_unseen])

    def scores(self, queries: np.ndarray, query: np.ndarray, row: np.ndarray) -> np.ndarray:
        scores = self._biases[row]
        for start in range(0, len(row), BLOCK_PAIRS):
            part = slice(start, start + BLOCK_PAIRS)
            scores[part] += np.einsum("ij,ij->i", queries[query[part]], self._outputs[row[part]])
        return scores
