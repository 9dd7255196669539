"""How often a model's best items for an item hold the one that came next, or the others in its basket."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from sgspark.evaluate.held_out import HeldOut, HeldOutTokens, read_held_out, step_positions
from sgspark.evaluate.scores import Score
from sgspark.model.embeddings import Embeddings
from sgspark.model.ranking import Ranker
from sgspark.process import settings_restored
from sgspark.ragged import Lists, list_numbers
from sgspark.search.exact import best_of, check_k
from sgspark.text.tokenizer import Tokens

DEFAULT_K = 10
BLOCK_OFFERS = 1 << 20  # made at once
Offer = Callable[[np.ndarray], np.ndarray]  # [items, k] rows for distinct rows, of which -1 is an unknown item


@settings_restored()
def next_item_recall(
    model: Embeddings, sessions: HeldOut, k: int = DEFAULT_K, *, score: str | None = None, **reading: Any
) -> Score:
    """Over every step from one item to another in `sessions`, how often the second is among the first's `k` best.

    In a basket, any other item may come next, and every basket weighs the same. An unknown item is a miss. `score` is
    `predict`, unless the model was imported, or `cosine`. Beside the result stand those of offering the most popular
    items, and of plain counting. `reading` is settings for the input, which win over the model's own.
    """
    check_k(k)
    return recall_on(model, read_held_out(model, sessions, reading), k, score)


def recall_on(model: Embeddings, held_out: HeldOutTokens, k: int = DEFAULT_K, score: str | None = None) -> Score:
    ranker = model.ranker(score or ("cosine" if model.output_vectors is None else "predict"))
    questions = Questions.of(model, held_out)
    measure, units = (f"basket recall@{k}", "items") if held_out.are_baskets else (f"recall@{k}", "steps")
    if not questions.covered:
        return Score(held_out.name, measure, value=None, covered=0, total=questions.total, units=units)
    beside = {}
    if model.counts[0]:
        beside["popularity"] = questions.recall(lambda items: _by_counts(model, items, k, with_companions=False), k)
    if model.companions:
        beside["counting"] = questions.recall(lambda items: _by_counts(model, items, k, with_companions=True), k)
    value = questions.recall_of(ranker, k)
    return Score(held_out.name, measure, value, questions.covered, questions.total, units, beside)


class Questions(NamedTuple):
    """Each asks about an item, and is answered by any item of its group: a step's second item, or a whole basket."""

    items: np.ndarray  # rows, or -1
    groups: np.ndarray
    weights: np.ndarray  # of a hit. All possible hits add up to 1.
    answers: np.ndarray  # rising keys `group * words + row`
    words: int
    covered: int  # those whose item and some answer are known
    total: int

    @classmethod
    def of(cls, model: Embeddings, held_out: HeldOutTokens) -> "Questions":
        return (_of_baskets if held_out.are_baskets else _of_steps)(model, held_out.blocks)

    def recall_of(self, ranker: Ranker, k: int) -> float:
        return self.recall(lambda items: np.where(items[:, None] < 0, -1, ranker.of_rows(items.clip(min=0), k).rows), k)

    def recall(self, offer: Offer, k: int) -> float:
        """Each offer is looked up among the answers, so a basket's pairs are never listed."""
        order, hits = np.argsort(self.items, kind="stable"), 0.0
        for part in np.array_split(order, min(len(order), 1 + len(order) * min(k, self.words) // BLOCK_OFFERS)):
            distinct, place = np.unique(self.items[part], return_inverse=True)
            offered = offer(distinct)[place]
            keys = self.groups[part, None] * self.words + offered
            found = self.answers[np.searchsorted(self.answers, keys).clip(max=len(self.answers) - 1)]
            hits += float(((found == keys) & (offered >= 0)).sum(axis=1) @ self.weights[part])
        return min(1.0, hits)


def _of_steps(model: Embeddings, blocks: Iterable[Tokens]) -> Questions:
    """A step's group is the row of its second item."""
    steps, words = [np.empty(0, np.int64)], len(model)
    for block in blocks:
        positions = step_positions(block)
        rows = 1 + model.rows_of(block.words.to_pylist())[block.ids].astype(np.int64)
        steps.append(rows[positions] * (words + 1) + rows[positions + 1])
    distinct, times = np.unique(np.concatenate(steps), return_counts=True)
    before, after = np.subtract(np.divmod(distinct, words + 1), 1)
    total, covered, can_hit = int(times.sum()), int(times[(before >= 0) & (after >= 0)].sum()), after >= 0
    answers = np.unique(after[can_hit]) * (words + 1)
    return Questions(before[can_hit], after[can_hit], times[can_hit] / max(1, total), answers, words, covered, total)


def _of_baskets(model: Embeddings, blocks: Iterable[Tokens]) -> Questions:
    rows, numbers, earlier_baskets = [np.empty(0, np.int64)], [np.empty(0, np.int64)], 0
    for block in (block for block in blocks if len(block.ids)):
        without_repeats = np.unique(list_numbers(block.offsets) * len(block.words) + block.ids)
        basket, ids = np.divmod(without_repeats, len(block.words))
        has_company = np.bincount(basket)[basket] > 1
        rows.append(model.rows_of(block.words.to_pylist())[ids[has_company]])
        numbers.append(earlier_baskets + basket[has_company])
        earlier_baskets += len(block.offsets) - 1
    items, baskets = np.concatenate(rows), np.concatenate(numbers)
    sizes, is_known = np.bincount(baskets), items >= 0
    weights = 1 / (sizes[baskets] * (sizes[baskets] - 1.0) * np.count_nonzero(sizes))
    covered = int((is_known & (np.bincount(baskets, is_known)[baskets] > 1)).sum())
    answers = np.sort((baskets * len(model) + items)[is_known])
    return Questions(items, baskets, weights, answers, len(model), covered, len(items))


def _by_counts(model: Embeddings, items: np.ndarray, k: int, with_companions: bool) -> np.ndarray:
    """Any companions by their counts, and then the most popular other items, which are the first rows."""
    words, k = len(model), min(k, len(model))
    keys = (np.arange(len(items))[:, None] * words + np.arange(min(k + 1, words))).ravel()
    shares = np.zeros(len(keys))
    if with_companions and model.companions:
        asked = Lists(np.append(0, np.cumsum(items >= 0)), items[items >= 0])
        counted, counted_shares = model.companions.of(asked, np.ones(len(asked.values)), model.counts)
        keys, first = np.unique(np.concatenate([counted, keys]), return_index=True)
        shares = np.concatenate([counted_shares, shares])[first]
    query, row = np.divmod(keys, words)
    is_other = row != items[query]
    return best_of(query[is_other], row[is_other], shares[is_other].astype(np.float32), len(items), k).rows
