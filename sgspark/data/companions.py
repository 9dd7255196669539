"""Plain counting: the items that are most often found with each item.

In a basket, each other item counts 1 / (the basket's size - 1). In a session, an item d steps later counts 1 / d², and
one d steps earlier 0.3 of that. Those were the strongest plain counts that were found on two real shops.
"""

from typing import Any

import numpy as np
import pyarrow as pa

from sgspark.config import Config
from sgspark.errors import InputError
from sgspark.jit import jit
from sgspark.option_names import option
from sgspark.ragged import list_numbers, offsets_of

REACH, BACKWARD = 5, 0.3
STEP_WEIGHT = 1 / ((1 + BACKWARD) * sum(d**-2 for d in range(1, REACH + 1)))  # so that an event's weights add up to 1
USUAL_COMPANIONS = 64
USUAL_EVENTS, MOST_EVENTS = 5 * 10**6, 2 * 10**8  # one thread counts, with about 20 bytes for each event


def companions_to_keep(config: Config, events: int) -> int:
    most = config.vocabulary.companions
    if most is None:
        is_wanted = config.prediction.blend or (config.is_about_items and events <= USUAL_EVENTS)
        most = USUAL_COMPANIONS if is_wanted else 0
    if most and events > MOST_EVENTS:
        raise InputError(
            f"plain counts are kept for at most {MOST_EVENTS:,} events, and the corpus has {events:,}: "
            f"leave out {option('blend')} and {option('vocabulary.companions')}"
        )
    return most


def count_companions(ids: np.ndarray, offsets: np.ndarray, words: int, most: int, are_baskets: bool) -> pa.Table:
    """The `most` heaviest of each word in the sentences `ids`, as `row`, `companion` and `weight`."""
    places, sentences = np.argsort(ids, kind="stable"), list_numbers(offsets).astype(np.int32)
    tables, starts = [], offsets_of(ids, words)
    for first in range(0, words, block := 1 + (1 << 22) // most):
        bounds = starts[first : first + block + 1]
        found, weights = np.zeros((len(bounds) - 1, most), np.int32), np.zeros((len(bounds) - 1, most))
        _heaviest(ids, offsets, sentences, places, bounds, are_baskets, np.zeros(words), found, weights)
        tables.append(companions_table(found, weights, first))
    return pa.concat_tables(tables)


def companions_table(found: np.ndarray, weights: np.ndarray, first_row: int = 0) -> pa.Table:
    """From two arrays [rows, most], in which a weight that is not positive marks a blank."""
    row, rank = np.nonzero(weights > 0)
    rows = {"row": (first_row + row).astype(np.int32), "companion": found[row, rank].astype(np.int32)}
    return pa.table(rows | {"weight": weights[row, rank].astype(np.float32)})


@jit
def _heaviest(ids, offsets, sentences, places, bounds, are_baskets, sums, found, weights):  # type: ignore[no-untyped-def]
    met = np.empty(len(sums), np.int32)
    for row in range(len(found)):
        count = 0
        for place in places[bounds[row] : bounds[row + 1]]:
            start, stop = offsets[sentences[place]], offsets[sentences[place] + 1]
            if not are_baskets:
                start, stop = max(start, place - REACH), min(stop, place + REACH + 1)
            for other in range(start, stop):
                if ids[other] != ids[place]:
                    if not sums[ids[other]]:
                        met[count] = ids[other]
                        count += 1
                    by_distance = STEP_WEIGHT * (1 if other > place else BACKWARD) / (other - place) ** 2
                    sums[ids[other]] += 1 / (stop - start - 1) if are_baskets else by_distance
        for word in met[:count]:
            _insert(found[row], weights[row], word, np.float32(sums[word]))
            sums[word] = 0


@jit
def _insert(found: Any, weights: Any, word: int, weight: float) -> None:
    """Into a list of falling weight, whose last entry drops out. Ties go to the more frequent word."""
    place = len(found)
    while place and (weights[place - 1], -found[place - 1]) < (np.float64(weight), -word):
        if place < len(found):
            found[place], weights[place] = found[place - 1], weights[place - 1]
        place -= 1
    if place < len(found):
        found[place], weights[place] = word, weight
