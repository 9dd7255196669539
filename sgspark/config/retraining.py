"""The settings that only `retrain` has: how word counts carry over between runs, and the limits of the gates."""

import os
from dataclasses import dataclass
from typing import Any, Literal

from sgspark.config.sections import Syntax, setting
from sgspark.config.settings import SETTINGS, settings_of


def _paths(value: Any) -> tuple[str, ...]:
    paths = [value] if isinstance(value, (str, os.PathLike)) else value
    return tuple(os.fspath(path) for path in paths)


_FILES = Syntax(_paths, "a path, or a list of them")


@dataclass(frozen=True)
class MemoryConfig:
    decay: float = setting(
        1.0,
        "Multiply earlier word counts by this on each run, so that old data counts for less",
        limits=(0.01, 1),
        flag="decay",
    )
    retire_after: int | None = setting(
        None, "Drop a word once it has been absent from this many runs in a row", limits=(1, 10**9), flag="retire-after"
    )
    waiting_words: int = setting(
        1_000_000, "Keep counts for up to this many words that are not yet in the vocabulary", limits=(0, 10**9)
    )


@dataclass(frozen=True)
class GatesConfig:
    max_norm_change: float = setting(
        3.0, "Refuse a version whose median vector length changes by more than this factor", limits=(1, 10**9)
    )
    min_volume: float = setting(
        0.25, "Refuse input with too few tokens: the minimum, relative to recent runs", limits=(0, 1)
    )
    max_volume: float = setting(
        10.0, "Refuse input with too many tokens: the maximum, relative to recent runs", limits=(1, 10**18)
    )
    min_coverage: float = setting(
        0.3, "Refuse input with too small a share of known tokens: the minimum, relative to recent runs", limits=(0, 1)
    )
    min_variety: float = setting(
        0.1, "Refuse input with too few distinct words: the minimum, relative to recent runs", limits=(0, 1)
    )
    min_structure: float = setting(
        0.15, "Refuse input whose word order looks random: the minimum, relative to recent runs", limits=(0, 1)
    )
    max_vocabulary_loss: float = setting(
        0.2, "Refuse a version that loses more than this share of the previous vocabulary", limits=(0, 1)
    )
    max_loss_rise: float = setting(
        0.05, "Refuse a version whose held-out loss rises by more than this share", limits=(0, 10**9)
    )
    max_forgetting: float = setting(
        0.03,
        "Refuse a version if the loss on old data has risen by more than this share over the last ten runs",
        limits=(0, 10**9),
    )
    min_overlap: float = setting(
        0.2, "Refuse a version that keeps less than this share of the previous nearest neighbours", limits=(0, 1)
    )
    pairs: tuple[str, ...] | None = setting(
        None, "Score each version on word similarity, from lines of `WORD WORD RATING`", flag="pairs", syntax=_FILES
    )
    analogies: tuple[str, ...] | None = setting(
        None, "Score each version on analogies, from lines of `A B C D`", flag="analogies", syntax=_FILES
    )
    text: tuple[str, ...] | None = setting(
        None, "Score each version by its loss on held-out text", flag="text", syntax=_FILES
    )
    sessions: tuple[str, ...] | None = setting(
        None, "Score each version by next-item recall on held-out sessions", flag="sessions", syntax=_FILES
    )
    score: Literal["predict", "cosine"] = setting(
        "predict", "How items are ranked for the recall on held-out sessions", flag="score"
    )
    max_score_drop: float = setting(
        0.05, "Refuse a version if a score on your own data gets worse by more than this share", limits=(0, 10**9)
    )
    min_score: float | None = setting(
        None, "Refuse a version if a correlation, accuracy or recall on your own data is below this", limits=(-1, 1)
    )


@dataclass(frozen=True)
class Policy:
    """The sections that `retrain` has besides those of `Config`."""

    memory: MemoryConfig = MemoryConfig()
    gates: GatesConfig = GatesConfig()


POLICY_SETTINGS = settings_of(Policy)
RETRAIN_SETTINGS = SETTINGS + POLICY_SETTINGS
