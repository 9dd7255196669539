"""Scores for any system's vectors, from files of word pairs and of analogy questions."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.stats import rankdata

ANALOGY_WORDS = 30_000


def add_quality_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--pairs", type=Path, nargs="*", default=[], help="files of lines `WORD WORD SIMILARITY`")
    parser.add_argument("--analogies", type=Path, help="a file of lines `A B C D`, such as questions-words.txt")


def score(words: Sequence[str], vectors: np.ndarray, options: argparse.Namespace) -> dict[str, float]:
    """Mean Spearman correlation over the pair files, and 3CosAdd accuracy among the most frequent words."""
    ids = {word: i for i, word in enumerate(words)}
    unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)
    scores = {}
    if options.pairs:
        scores["similarity"] = float(np.mean([np.corrcoef(_ranked(ids, unit, file))[0, 1] for file in options.pairs]))
        # Pairs with a word outside the most frequent quarter, from all files together
        rare = np.concatenate([_ranked(ids, unit, file, len(words) // 4) for file in options.pairs], axis=1)
        scores["rare"] = float(np.corrcoef(rare)[0, 1])
    if options.analogies:
        scores["analogy"] = _accuracy(ids, unit[:ANALOGY_WORDS], options.analogies)
    return scores


def _records(file: Path, width: int) -> list[list[str]]:
    lines = (line.split() for line in file.read_text(encoding="utf-8").lower().splitlines())
    return [line for line in lines if len(line) == width and line[0] not in ("#", ":")]


def _ranked(ids: dict[str, int], unit: np.ndarray, file: Path, rarer_than: int = 0) -> np.ndarray:
    """[2, pairs]: the ranks, from 0 to 1, of the known pairs' cosines and of people's ratings."""
    known = [(ids[a], ids[b], float(rating)) for a, b, rating in _records(file, 3) if a in ids and b in ids]
    columns = [(unit[a] @ unit[b], rating) for a, b, rating in known if max(a, b) >= rarer_than]
    return (rankdata(np.reshape(columns, (-1, 2)).T, axis=1) - 0.5) / max(1, len(columns))


def _accuracy(ids: dict[str, int], unit: np.ndarray, file: Path) -> float:
    questions = np.array([[ids.get(word, len(unit)) for word in record] for record in _records(file, 4)])
    questions = questions[questions.max(axis=1) < len(unit)]
    hits = 0
    for start in range(0, len(questions), 512):
        a, b, c, d = questions[start : start + 512].T
        cosines = (unit[b] - unit[a] + unit[c]) @ unit.T
        cosines[np.arange(len(a)), [a, b, c]] = -2
        hits += int((cosines.argmax(axis=1) == d).sum())
    return hits / len(questions)
