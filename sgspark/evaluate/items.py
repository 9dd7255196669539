"""How often an item's neighbours hold the item that came next, or the others in its basket."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from sgspark.evaluate.held_out import HeldOut, HeldOutTokens, read_held_out, sentence_numbers, step_positions
from sgspark.evaluate.scores import Score
from sgspark.model.embeddings import Embeddings
from sgspark.process import settings_restored
from sgspark.search.exact import check_k
from sgspark.text.tokenizer import Tokens

DEFAULT_K = 10
BLOCK_NEIGHBORS = 1 << 20  # searched for at once


@settings_restored()
def next_item_recall(model: Embeddings, sessions: HeldOut, k: int = DEFAULT_K, **reading: Any) -> Score:
    """Over every step from one item to another in `sessions`, how often the second is among the first's `k` nearest.

    In a basket, any other item may come next: the score is the share of an item's companions that are among its `k`
    nearest, with every basket weighing the same. Beside either stands the recall of always offering the `k` most
    frequent other items. `reading` is settings for the input, such as `baskets`, which win over the model's own.
    """
    check_k(k)
    return recall_on(model, read_held_out(model, sessions, reading), k)


def recall_on(model: Embeddings, held_out: HeldOutTokens, k: int = DEFAULT_K) -> Score:
    if held_out.are_baskets:
        return _basket_recall(model, held_out.blocks, k, held_out.name)
    return _step_recall(model, held_out.blocks, k, held_out.name)


def _step_recall(model: Embeddings, blocks: Iterable[Tokens], k: int, name: str) -> Score:
    measure = f"recall@{k}"
    steps, times, total = _known_steps(model, blocks)
    covered = int(times.sum())
    if not covered:
        return Score(name, measure, value=None, covered=0, total=total, units="steps")
    before, after = np.divmod(steps, len(model))
    hits = 0
    for items in _in_blocks(np.unique(before), k):
        neighbors = _nearest(model, items, k)
        offered = (items[:, None] * len(model) + neighbors)[neighbors >= 0]
        places = np.searchsorted(steps, offered).clip(max=len(steps) - 1)
        hits += int(times[places[steps[places] == offered]].sum())
    # Rows are in order of falling count, so the baseline offers the first k: or k + 1, if the item is one of them.
    popular_hits = int(times[after < k + (before < k)].sum())
    beside = {"popularity": popular_hits / covered} if model.counts[0] else {}
    return Score(name, measure, value=hits / covered, covered=covered, total=total, units="steps", beside=beside)


def _known_steps(model: Embeddings, blocks: Iterable[Tokens]) -> tuple[np.ndarray, np.ndarray, int]:
    """The distinct steps between known items, how often each occurs, and the number of all steps.

    A step is written `row before * len(model) + row after`, and they are sorted.
    """
    known, total = [np.empty(0, np.int64)], 0
    for block in blocks:
        positions = step_positions(block)
        rows = model.rows_of(block.words.to_pylist())[block.ids].astype(np.int64)
        before, after = rows[positions], rows[positions + 1]
        known.append((before * len(model) + after)[(before >= 0) & (after >= 0)])
        total += len(positions)
    steps, times = np.unique(np.concatenate(known), return_counts=True)
    return steps, times, total


def _basket_recall(model: Embeddings, blocks: Iterable[Tokens], k: int, name: str) -> Score:
    """Each item's `k` neighbours are looked up in its basket, so a basket's pairs are never listed."""
    measure = f"basket recall@{k}"
    items, baskets, total = _known_basket_items(model, blocks)
    if not len(items):
        return Score(name, measure, value=None, covered=0, total=total, units="items")
    sizes = np.bincount(baskets)
    weights = 1 / (sizes[baskets] * (sizes[baskets] - 1.0) * np.count_nonzero(sizes))  # of each of an item's pairs

    keys = items * len(sizes) + baskets  # one for each item in each basket
    order = np.argsort(keys)
    keys = keys[order]
    hits = np.empty(len(items))
    for part in _in_blocks(order, min(k, len(model))):
        distinct, place = np.unique(items[part], return_inverse=True)
        neighbors = _nearest(model, distinct, k)[place]
        offered = (neighbors * len(sizes) + baskets[part, None]).T  # negative where there is no neighbour
        hits[part] = (keys[np.searchsorted(keys, offered).clip(max=len(keys) - 1)] == offered).sum(axis=0)
    recall = min(1.0, float(hits @ weights))

    # Rows are in order of falling count, so the baseline offers the first k: or k + 1, if the item is one of them.
    among_top, among_one_more = (np.bincount(baskets, items < top)[baskets] for top in (k, k + 1))
    popular_hits = np.where(items < k, among_one_more - 1, among_top)
    beside = {"popularity": float(popular_hits @ weights)} if model.counts[0] else {}
    return Score(name, measure, value=recall, covered=len(items), total=total, units="items", beside=beside)


def _known_basket_items(model: Embeddings, blocks: Iterable[Tokens]) -> tuple[np.ndarray, np.ndarray, int]:
    """The row and the basket of each known item with a known companion, and how many items have any companion."""
    items, baskets = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    total = earlier_baskets = 0
    for block in blocks:
        if not len(block.ids):
            continue
        without_repeats = np.unique(sentence_numbers(block) * len(block.words) + block.ids)
        basket, ids = np.divmod(without_repeats, len(block.words))
        total += int(np.count_nonzero(np.bincount(basket)[basket] > 1))
        rows = model.rows_of(block.words.to_pylist())[ids].astype(np.int64)
        kept = (rows >= 0) & (np.bincount(basket, rows >= 0)[basket] > 1)
        items.append(rows[kept])
        baskets.append(earlier_baskets + basket[kept])
        earlier_baskets += len(block.offsets) - 1
    return np.concatenate(items), np.concatenate(baskets), total


def _in_blocks(queries: np.ndarray, k: int) -> list[np.ndarray]:
    return np.array_split(queries, min(len(queries), 1 + len(queries) * k // BLOCK_NEIGHBORS))


def _nearest(model: Embeddings, items: np.ndarray, k: int) -> np.ndarray:
    """[items, k] rows of other items, with -1 where there are no more."""
    return model.search().nearest(model.vectors[items], k, items[:, None]).rows
