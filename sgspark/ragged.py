"""Ragged arrays: lists of different lengths laid end to end, such as the tokens of sentences."""

import numpy as np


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


def take_lists(offsets: np.ndarray, values: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The offsets and the values of the lists numbered `rows`."""
    lengths = offsets[rows + 1] - offsets[rows]
    taken = np.append(0, np.cumsum(lengths))
    return taken, values[np.arange(taken[-1]) + np.repeat(offsets[rows] - taken[:-1], lengths)]


def list_numbers(offsets: np.ndarray) -> np.ndarray:
    """The list that each item is in."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def offsets_of(numbers: np.ndarray, lists: int) -> np.ndarray:
    """The inverse of `list_numbers`."""
    return np.append(0, np.cumsum(np.bincount(numbers, minlength=lists)))
