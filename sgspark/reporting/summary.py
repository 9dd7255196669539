"""A model's card as tables for people, for `sgspark info` and the report."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

from sgspark.config.settings import SETTINGS
from sgspark.model.card import ModelCard


def overview(card: ModelCard) -> dict[str, str]:
    rows = {"words": f"{card.words:,}", "dimension": f"{card.dim}", "created": card.created}
    if card.imported_from:
        rows["imported from"] = card.imported_from
    if corpus := card.corpus:
        rows["corpus"] = f"{corpus.tokens:,} tokens in {corpus.sentences:,} sentences"
        rows["coverage"] = (
            f"{corpus.known_tokens / corpus.tokens:.1%} of the tokens, of {corpus.distinct_words:,} words"
        )
    if not (training := card.training):
        return rows
    return rows | {
        "trained with": training.describe(),
        "merges": f"{training.rounds:,}, taking {training.merge_seconds / training.seconds:.0%} of the training time",
        "loss by epoch": " ".join("-" if loss is None else f"{loss:.3f}" for loss in training.epoch_loss),
    }


def accounting(card: ModelCard) -> dict[str, str]:
    """What became of the corpus's rows and tokens: every field of its record that is set."""
    return dict(_flattened("", dataclasses.asdict(card.corpus))) if card.corpus else {}


def settings(card: ModelCard) -> dict[str, str]:
    if not card.settings:
        return {}
    values = {setting.name: setting.of(card.settings) for setting in SETTINGS if setting.section != "run"}
    return {name: str(value) for name, value in values.items() if value is not None}


def _flattened(name: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from _flattened(f"{name}: {key}" if name else key, inner)
    elif value not in (None, [], ()):
        yield name.replace("_", " "), _text(value)


def _text(value: Any) -> str:
    if isinstance(value, (list, tuple)):
        return ", ".join(map(_text, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:,}" if isinstance(value, int) else str(value)
