"""The settings that only `retrain` has: what a store remembers from run to run, and what its gates let through."""

import os
from dataclasses import dataclass
from typing import Any

from sgspark.config.schema import setting
from sgspark.config.settings import SETTINGS, settings_of


def _paths(value: Any) -> tuple[str, ...]:
    return tuple(os.fspath(path) for path in ([value] if isinstance(value, (str, os.PathLike)) else value))


_FILES = (_paths, "a path, or a list of them")


@dataclass(frozen=True)
class MemoryConfig:
    decay: float = setting(1.0, "Each run multiplies the earlier counts by this", 0.01, 1, flag="decay")
    retire_after: int | None = setting(
        None, "Drop a word that so many runs in a row have not seen", 1, 10**9, flag="retire-after"
    )
    waiting_words: int = setting(1_000_000, "The most words outside the vocabulary whose counts are kept", 0, 10**9)


@dataclass(frozen=True)
class GatesConfig:
    max_norm_change: float = setting(3.0, "The factor by which the median vector's length may change", 1, 10**9)
    min_volume: float = setting(0.25, "The fewest tokens, as a multiple of the usual", 0, 1)
    max_volume: float = setting(10.0, "The most tokens, as a multiple of the usual", 1, 10**18)
    min_coverage: float = setting(0.3, "The least share of known tokens, as a multiple of the usual", 0, 1)
    min_variety: float = setting(0.1, "The fewest distinct words, as a multiple of the usual", 0, 1)
    min_structure: float = setting(0.15, "The least sense in the input's pairs, as a multiple of the usual", 0, 1)
    max_vocabulary_loss: float = setting(0.2, "The share of the parent's vocabulary that may be lost", 0, 1)
    max_loss_rise: float = setting(0.05, "The share by which the held-out loss may exceed the parent's", 0, 10**9)
    max_forgetting: float = setting(0.03, "The share by which ten warm starts may raise the loss on old data", 0, 10**9)
    min_overlap: float = setting(0.2, "The least share of neighbours that were neighbours in the parent", 0, 1)
    pairs: tuple[str, ...] | None = setting(None, "Gate on lines `WORD WORD RATING`", flag="pairs", form=_FILES)
    analogies: tuple[str, ...] | None = setting(None, "Gate on lines `A B C D`", flag="analogies", form=_FILES)
    text: tuple[str, ...] | None = setting(None, "Gate on the loss on held-out text", flag="text", form=_FILES)
    sessions: tuple[str, ...] | None = setting(
        None, "Gate on next-item recall in held-out sessions", flag="sessions", form=_FILES
    )
    max_score_drop: float = setting(0.05, "The share by which such a score may be worse than the parent's", 0, 10**9)
    min_score: float | None = setting(None, "The lowest correlation, accuracy or recall among those scores", -1, 1)


@dataclass(frozen=True)
class Policy:
    memory: MemoryConfig = MemoryConfig()
    gates: GatesConfig = GatesConfig()


POLICY_SETTINGS = settings_of(Policy)
RETRAIN_SETTINGS = SETTINGS + POLICY_SETTINGS
