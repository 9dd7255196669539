"""Scores for any system's vectors, from files of word pairs and of analogy questions."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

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
        scores["similarity"] = float(np.mean([_correlation(ids, unit, file) for file in options.pairs]))
    if options.analogies:
        scores["analogy"] = _accuracy(ids, unit[:ANALOGY_WORDS], options.analogies)
    return scores


def _records(file: Path, width: int) -> list[list[str]]:
    lines = (line.split() for line in file.read_text(encoding="utf-8").lower().splitlines())
    return [line for line in lines if len(line) == width and line[0] not in ("#", ":")]


def _correlation(ids: dict[str, int], unit: np.ndarray, file: Path) -> float:
    known = [record for record in _records(file, 3) if record[0] in ids and record[1] in ids]
    left, right = (unit[[ids[record[side]] for record in known]] for side in (0, 1))
    return float(spearmanr((left * right).sum(axis=1), [float(record[2]) for record in known]).statistic)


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
