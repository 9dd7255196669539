"""Runs of items laid end to end, such as the tokens of sentences or the contexts of triples."""

import numpy as np


def enumerate_runs(lengths: np.ndarray, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
    """For items `start` to `stop`, the run of each and its place in that run."""
    ends, items = np.cumsum(lengths), np.arange(start, stop)
    run = np.searchsorted(ends, items, side="right")
    return run, items - (ends - lengths)[run]


def cut_runs(offsets: np.ndarray, longest: int) -> tuple[np.ndarray, np.ndarray]:
    """Cut each run into equal pieces of at most `longest` items. Returns each piece's run, and the new offsets."""
    lengths = np.diff(offsets)
    pieces = -(-lengths // longest)
    run, piece = enumerate_runs(pieces, 0, pieces.sum())
    return run, np.append(offsets[run] + lengths[run] * piece // pieces[run], offsets[-1])
