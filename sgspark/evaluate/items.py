"""How often an item's neighbours hold the item that came next, or the others in its basket."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from sgspark.evaluate.held_out import HeldOut, read_held_out
from sgspark.evaluate.scores import Score
from sgspark.model.embeddings import Embeddings
from sgspark.process import settings_restored
from sgspark.search.exact import check_k
from sgspark.text.tokenizer import Tokens

BLOCK_NEIGHBORS = 1 << 20


@settings_restored()
def next_item_recall(model: Embeddings, sessions: HeldOut, k: int = 10, **reading: Any) -> Score:
    """Over every step from one item to another in `sessions`, how often the second is among the first's `k` nearest.

    In a basket, any other item may come next: the score is the share of an item's companions that are among its `k`
    nearest, with every basket weighing the same. Beside either stands the recall of always offering the `k` most
    frequent other items. `reading` is settings for the input, such as `baskets`, which win over the model's own.
    """
    check_k(k)
    name, blocks, are_baskets = read_held_out(model, sessions, reading)
    return (_basket_recall if are_baskets else _step_recall)(model, blocks, k, name)


def _step_recall(model: Embeddings, blocks: Iterable[Tokens], k: int, name: str) -> Score:
    known, total = [np.empty(0, np.int64)], 0
    for block in blocks:
        session = _sentence_numbers(block)
        steps = np.flatnonzero((session[:-1] == session[1:]) & (block.ids[:-1] != block.ids[1:]))
        rows = model.rows_of(block.words.to_pylist())[block.ids].astype(np.int64)
        known.append((rows[steps] * len(model) + rows[steps + 1])[np.minimum(rows[steps], rows[steps + 1]) >= 0])
        total += len(steps)
    pairs, times = np.unique(np.concatenate(known), return_counts=True)
    if not (covered := int(times.sum())):
        return Score(name, f"recall@{k}", None, 0, total, "steps")
    before, after = np.divmod(pairs, len(model))
    items, hits = np.unique(before), 0
    for part in np.array_split(items, min(len(items), 1 + len(items) * k // BLOCK_NEIGHBORS)):
        found = _nearest(model, part, k)
        offered = (part[:, None] * len(model) + found)[found >= 0]
        places = np.searchsorted(pairs, offered).clip(max=len(pairs) - 1)
        hits += int(times[places[pairs[places] == offered]].sum())
    popular = int(times[after < k + (before < k)].sum())  # rows are in order of falling count
    beside = {"popularity": popular / covered} if model.counts[0] else {}
    return Score(name, f"recall@{k}", hits / covered, covered, total, "steps", beside)


def _basket_recall(model: Embeddings, blocks: Iterable[Tokens], k: int, name: str) -> Score:
    """Each item's `k` neighbours are looked up in its basket, so a basket's pairs are never listed."""
    items, baskets, total = _known_basket_items(model, blocks)
    measure, units = f"basket recall@{k}", "items"
    if not len(items):
        return Score(name, measure, None, 0, total, units)
    sizes = np.bincount(baskets)
    weights = 1 / (sizes[baskets] * (sizes[baskets] - 1.0) * np.count_nonzero(sizes))  # of each of an item's pairs

    order = np.argsort(keys := items * len(sizes) + baskets)
    keys, hits = keys[order], np.empty(len(items))
    for part in np.array_split(order, min(len(order), 1 + len(order) * min(k, len(model)) // BLOCK_NEIGHBORS)):
        distinct, place = np.unique(items[part], return_inverse=True)
        found = _nearest(model, distinct, k)[place]
        offered = (found * len(sizes) + baskets[part, None]).T  # negative where there is no neighbour
        hits[part] = (keys[np.searchsorted(keys, offered).clip(max=len(keys) - 1)] == offered).sum(axis=0)

    # Rows are in order of falling count. One of the first k is offered the next in its own place.
    among_top, among_one_more = (np.bincount(baskets, items < top)[baskets] for top in (k, k + 1))
    popular = np.where(items < k, among_one_more - 1, among_top)
    beside = {"popularity": float(popular @ weights)} if model.counts[0] else {}
    return Score(name, measure, min(1.0, float(hits @ weights)), len(items), total, units, beside)


def _known_basket_items(model: Embeddings, blocks: Iterable[Tokens]) -> tuple[np.ndarray, np.ndarray, int]:
    """The row and the basket of each known item with a known companion, and how many items have any companion."""
    items, baskets, total, seen = [np.empty(0, np.int64)], [np.empty(0, np.int64)], 0, 0
    for block in (block for block in blocks if len(block.ids)):
        basket, ids = np.divmod(np.unique(_sentence_numbers(block) * len(block.words) + block.ids), len(block.words))
        total += int(np.count_nonzero(np.bincount(basket)[basket] > 1))
        rows = model.rows_of(block.words.to_pylist())[ids].astype(np.int64)
        kept = (rows >= 0) & (np.bincount(basket, rows >= 0)[basket] > 1)
        items.append(rows[kept])
        baskets.append(seen + basket[kept])
        seen += len(block.offsets) - 1
    return np.concatenate(items), np.concatenate(baskets), total


def _sentence_numbers(block: Tokens) -> np.ndarray:
    """The sentence that each token lies in."""
    return np.repeat(np.arange(len(block.offsets) - 1), np.diff(block.offsets))


def _nearest(model: Embeddings, items: np.ndarray, k: int) -> np.ndarray:
    """[items, k] rows of other items, with -1 where there are no more."""
    return model.search().nearest(model.vectors[items], k, items[:, None]).rows
