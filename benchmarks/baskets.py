"""Noisy, skewed item baskets with planted topics, and a score for how well vectors recover them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sgspark.search.exact import Search

BASKET, NOISE, NEIGHBOURS = 8, 0.55, 10


def write_baskets(file: Path, items: int, baskets: int) -> None:
    """Popularity follows Zipf's law. An item is from its basket's topic, or with chance `NOISE` from any."""
    random = np.random.default_rng(0)
    topics = max(10, items // 100)
    popularity = 1 / (np.arange(items) + 10.0).reshape(-1, topics)  # item i is of topic i % topics
    topic = random.choice(topics, (baskets, 1), p=popularity.sum(0) / popularity.sum()).repeat(BASKET, 1)
    noisy = random.random(topic.shape) < NOISE
    topic[noisy] = random.permutation(topic.ravel())[: noisy.sum()]
    within = popularity.cumsum(0) / popularity.sum(0)
    rank = np.searchsorted((within + np.arange(topics)).T.ravel(), topic + random.random(topic.shape)) % len(within)
    with file.open("w") as text:
        text.writelines(" ".join(map("t{}w{}".format, *row)) + "\n" for row in zip(topic, rank, strict=True))


def score_topics(words: Sequence[str], vectors: np.ndarray) -> dict[str, float]:
    """The share of an item's nearest neighbours that lie in its topic: for all items, and for the rarest third."""
    topics = np.array([int(word[1:].partition("w")[0]) for word in words])
    shares = shares_in_topic(topics, vectors, np.arange(0, len(words), max(1, len(words) // 6000)))
    return {"items": float(shares.mean()), "rare items": float(shares[2 * len(shares) // 3 :].mean())}


def shares_in_topic(topics: np.ndarray, vectors: np.ndarray, rows: np.ndarray) -> np.ndarray:
    nearest = Search(vectors).nearest(vectors[rows], NEIGHBOURS, rows[:, None]).rows
    return (topics[nearest] == topics[rows, None]).mean(axis=1)
