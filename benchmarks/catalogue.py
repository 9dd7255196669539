"""Sessions over a large catalogue with a long tail, and a score for how well vectors recover their planted topics.

    python -m benchmarks.catalogue sessions.parquet --items 2000000 --sessions 3000000

An item's popularity falls as 1 / (its id + 1000), and its topic is its id modulo 1,000. Half of a session's 10 items
are from one topic.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.baskets import shares_in_topic

TOPICS, SESSION = 1000, 10
POOL, QUERIES = 200_000, 2000  # items of the head, and as many of the tail


def write_sessions(file: Path, items: int, sessions: int) -> None:
    random = np.random.default_rng(0)
    ids = (TOPICS * ((1 + items / TOPICS) ** random.random((sessions, SESSION)) - 1)).astype(np.int64)
    topics, is_on_topic = random.integers(TOPICS, size=(sessions, 1)), random.random(ids.shape) < 0.5
    ids += is_on_topic * (topics - ids % TOPICS)
    lists = pa.ListArray.from_arrays(np.arange(sessions + 1) * SESSION, ids.ravel())
    pq.write_table(pa.table({"items": lists}), file, row_group_size=POOL)


def score_catalogue(words: Sequence[str], vectors: np.ndarray) -> dict[str, float]:
    """The share of an item's neighbours that lie in its topic, among the most frequent items and a sample of others."""
    pool = np.union1d(np.arange(POOL), np.linspace(POOL, len(words) - 1, POOL).astype(int))
    topics = np.array([int(words[row]) for row in pool]) % TOPICS
    spans = {"head": (0, POOL - 1), "tail": (POOL, len(pool) - 1)}
    return {
        name: float(shares_in_topic(topics, vectors[pool], np.linspace(*span, QUERIES).astype(int)).mean())
        for name, span in spans.items()
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument("--items", type=int, default=2_000_000)
    parser.add_argument("--sessions", type=int, default=3_000_000)
    write_sessions(**vars(parser.parse_args()))
