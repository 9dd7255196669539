"""Words that never share a sentence with another word of the vocabulary. Training would leave their vectors random."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sgspark.data.sentences import known_sentences
from sgspark.data.word_index import WordIndex
from sgspark.errors import InputError
from sgspark.option_names import option
from sgspark.text.tokenizer import Tokens

LONGEST = 4096  # longer sentences count as this long, which is more than any window spans


class Company(NamedTuple):
    """What company the vocabulary's words keep in one part of the corpus."""

    lone_words: np.ndarray  # the ids of those that occur in this part, and only ever alone
    lone_counts: np.ndarray  # how often each does
    tokens_by_length: np.ndarray  # at n: the tokens in sentences of n known words. One word repeated counts as 1.


def company_in(blocks: Sequence[Tokens], vocabulary: WordIndex) -> Company:
    alone, accompanied = [], np.zeros(vocabulary.size, bool)
    tokens_by_length = np.zeros(LONGEST + 1)
    for ids, offsets in known_sentences(blocks, vocabulary):
        lengths = np.diff(offsets)
        starts, lengths = offsets[:-1][lengths > 0], lengths[lengths > 0]
        is_mixed = np.minimum.reduceat(ids, starts) < np.maximum.reduceat(ids, starts)
        has_company = np.repeat(is_mixed, lengths)
        accompanied[ids[has_company]] = True
        alone.append(ids[~has_company])
        tokens_by_length += np.bincount(np.where(is_mixed, lengths.clip(max=LONGEST), 1), lengths, LONGEST + 1)
    words, counts = np.unique(np.concatenate(alone), return_counts=True)
    return Company(words[~accompanied[words]], counts[~accompanied[words]], np.trim_zeros(tokens_by_length, "b"))


def find_lone_words(parts: Sequence[Company], counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which of the words with these `counts` are alone in all the `parts`, and the corpus's `tokens_by_length`."""
    lone_counts, tokens_by_length = np.zeros_like(counts), np.zeros(LONGEST + 1)
    for part in parts:
        lone_counts[part.lone_words] += part.lone_counts
        tokens_by_length[: len(part.tokens_by_length)] += part.tokens_by_length
    return lone_counts == counts, tokens_by_length


def check_company(tokens_by_length: np.ndarray) -> None:
    if not tokens_by_length[2:].any():
        raise InputError(
            "no line has two words of the vocabulary that differ, and windows never cross lines: "
            f"put a whole sentence on each line, or lower {option('min_count')}"
        )
