"""Scores for any system's vectors, from files of word pairs and of analogy questions."""

import argparse
import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from sgspark.evaluate.words import KnownPairs, analogies, known_pairs

ANALOGY_WORDS = 30_000


def add_quality_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--pairs", type=Path, nargs="*", default=[], help="files of lines `WORD WORD SIMILARITY`")
    parser.add_argument("--analogies", type=Path, help="a file of lines `A B C D`, such as questions-words.txt")


class Vectors(NamedTuple):
    words: Sequence[str]
    vectors: np.ndarray


def score(words: Sequence[str], vectors: np.ndarray, options: argparse.Namespace) -> dict[str, float]:
    """Mean Spearman correlation over the pair files, and 3CosAdd accuracy among the most frequent words."""
    model, scores = Vectors(words, vectors), {}
    if options.pairs:
        files = [known_pairs(model, file, restrict_vocab=len(words)) for file in options.pairs]
        scores["similarity"] = float(np.mean([np.corrcoef(_ranked(pairs))[0, 1] for pairs in files]))
        # Pairs with a word outside the most frequent quarter, from all files together
        rare = np.concatenate([_ranked(pairs, len(words) // 4) for pairs in files], axis=1)
        scores["rare"] = float(np.corrcoef(rare)[0, 1])
    if options.analogies:
        accuracy = analogies(model, options.analogies, restrict_vocab=ANALOGY_WORDS).value
        scores["analogy"] = math.nan if accuracy is None else accuracy
    return scores


def _ranked(pairs: KnownPairs, rarer_than: int = 0) -> np.ndarray:
    """[2, pairs]: the ranks, from 0 to 1, of the pairs' cosines and of people's ratings."""
    columns = np.stack([pairs.cosines, pairs.ratings])[:, pairs.rows.max(axis=1) >= rarer_than]
    return (rankdata(columns, axis=1) - 0.5) / max(1, columns.shape[1])
