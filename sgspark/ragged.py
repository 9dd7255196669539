"""Ragged arrays: lists of different lengths laid end to end, such as the tokens of sentences."""

from typing import NamedTuple

import numpy as np

BLOCK_VALUES = 1 << 18  # gathered at once, few enough for the cache


class Lists(NamedTuple):
    offsets: np.ndarray  # list i is values[offsets[i] : offsets[i + 1]]
    values: np.ndarray


def locate_items(lengths: np.ndarray, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
    """For items `start` to `stop`, the list that each is in, and its place in that list."""
    ends, items = np.cumsum(lengths), np.arange(start, stop)
    lists = np.searchsorted(ends, items, side="right")
    return lists, items - (ends - lengths)[lists]


def cut_lists(offsets: np.ndarray, longest: int) -> tuple[np.ndarray, np.ndarray]:
    """Cut each list into equal pieces of at most `longest` items. Returns each piece's list, and the new offsets."""
    lengths = np.diff(offsets)
    pieces = -(-lengths // longest)
    lists, piece = locate_items(pieces, 0, pieces.sum())
    return lists, np.append(offsets[lists] + lengths[lists] * piece // pieces[lists], offsets[-1])


def take_lists(offsets: np.ndarray, values: np.ndarray | None, rows: np.ndarray) -> Lists:
    """The lists numbered `rows`. With no `values`, it gives their places."""
    lengths = offsets[rows + 1] - offsets[rows]
    taken = np.append(0, np.cumsum(lengths))
    places = np.arange(taken[-1]) + np.repeat(offsets[rows] - taken[:-1], lengths)
    return Lists(taken, places if values is None else values[places])


def list_numbers(offsets: np.ndarray) -> np.ndarray:
    """The list that each item is in."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def offsets_of(numbers: np.ndarray, lists: int) -> np.ndarray:
    """The inverse of `list_numbers`."""
    return np.append(0, np.cumsum(np.bincount(numbers, minlength=lists)))


def weighted_sums(matrix: np.ndarray, offsets: np.ndarray, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each list of `rows`, the sum of those rows of `matrix` times their `weights`."""
    lengths, dim = np.diff(offsets), matrix.shape[1]
    sums, order = np.zeros((len(lengths), dim), np.float32), np.argsort(lengths, kind="stable")
    for alike in np.split(order, 1 + np.flatnonzero(np.diff(lengths[order]))):  # lists of one length are one product
        length = int(lengths[alike[0]]) if len(alike) else 0
        step = 1 + BLOCK_VALUES // (dim * length + 1)
        for start in range(0, len(alike) if length else 0, step):
            places = offsets[alike[start : start + step], None] + np.arange(length)
            sums[alike[start : start + step]] = (weights[places][:, None] @ matrix[rows[places]])[:, 0]
    return sums
