"""How often an item's neighbours hold the item that came next."""

from typing import Any

import numpy as np

from sgspark.evaluate.held_out import HeldOut, read_held_out
from sgspark.evaluate.scores import Score
from sgspark.model.embeddings import Embeddings
from sgspark.model.search import check_k

BLOCK_NEIGHBORS = 1 << 20


def next_item_recall(model: Embeddings, sessions: HeldOut, k: int = 10, **reading: Any) -> Score:
    """Over every step from one item to another in `sessions`, how often the second is among the first's `k` nearest.

    Beside it stands the recall of always offering the `k` most frequent other items. `reading` is settings for the
    input, such as `encoding`.
    """
    check_k(k)
    name, blocks = read_held_out(model, sessions, reading)
    known, total = [np.empty(0, np.int64)], 0
    for block in blocks:
        session = np.repeat(np.arange(len(block.offsets) - 1), np.diff(block.offsets))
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
        found = model.search().nearest(model.vectors[part], k, part[:, None]).rows
        offered = (part[:, None] * len(model) + found)[found >= 0]
        places = np.searchsorted(pairs, offered).clip(max=len(pairs) - 1)
        hits += int(times[places[pairs[places] == offered]].sum())
    popular = int(times[after < k + (before < k)].sum())  # rows are in order of falling count
    beside = {"popularity": popular / covered} if model.counts[0] else {}
    return Score(name, f"recall@{k}", hits / covered, covered, total, "steps", beside)
