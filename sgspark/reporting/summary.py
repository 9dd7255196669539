"""A model's card as tables for people, for `sgspark info` and the report."""

import dataclasses
import re
from collections.abc import Iterator, Mapping
from typing import Any

from sgspark.config.settings import SETTINGS
from sgspark.model.card import ModelCard


def nouns(card: ModelCard) -> tuple[str, str, str]:
    """What the model's words, tokens and sentences are to its user."""
    if card.settings and card.settings.is_graph:
        return "nodes", "visits", "walks"
    if not card.is_about_items:
        return "words", "tokens", "sentences"
    return "items", "events", "baskets" if card.settings and card.settings.sampling.baskets else "sessions"


def overview(card: ModelCard) -> dict[str, str]:
    words, tokens, sentences = nouns(card)
    rows = {words: f"{card.words:,}", "dimension": f"{card.dim}", "created": card.created}
    if card.imported_from:
        rows["imported from"] = card.imported_from
    if corpus := card.corpus:
        rows["corpus"] = f"{corpus.tokens:,} {tokens} in {corpus.sentences:,} {sentences}"
        rows["coverage"] = (
            f"{corpus.known_tokens / corpus.tokens:.1%} of the {tokens}, of {corpus.distinct_words:,} {words}"
        )
    if parts := card.parts:
        fitted_to = (
            ", ".join(parts.columns) if parts.columns else "n-grams of {} to {} characters".format(*parts.lengths or ())
        )
        rows["fitted to"] = fitted_to
        if parts.columns:
            rows["only from attributes"] = f"{card.words - parts.trained_words:,}"
    if not (training := card.training):
        return rows
    return rows | {
        "trained with": training.describe(),
        "merges": f"{training.rounds:,}, taking {training.merge_seconds / training.seconds:.0%} of the training time",
        "loss by epoch": " ".join("-" if loss is None else f"{loss:.3f}" for loss in training.epoch_loss),
    }


def accounting(card: ModelCard) -> dict[str, str]:
    """What became of the corpus's rows and tokens: every field of its record that is set."""
    rows = _flattened("", dataclasses.asdict(card.corpus)) if card.corpus else ()
    theirs = dict(zip(("words", "tokens", "sentences"), nouns(card), strict=True))
    return {
        " ".join(theirs.get(word, word) for word in re.split(r" |(?=:)", name)).replace(" :", ":"): value
        for name, value in rows
    }


def settings(card: ModelCard) -> dict[str, str]:
    if not card.settings:
        return {}
    unused = _unused_settings(card)
    applied = (setting for setting in SETTINGS if setting.section not in unused and setting.name not in unused)
    values = {setting.name: setting.of(card.settings) for setting in applied}
    return {name: str(value) for name, value in values.items() if value is not None}


def _unused_settings(card: ModelCard) -> set[str]:
    """The sections and the settings that made no difference to this model."""
    config, corpus, training = card.settings, card.corpus, card.training
    is_unused = {
        ("run",): True,
        ("events",): not config.events.item,
        ("graph",): not config.is_graph,
        ("events.gap", "events.time_format"): not config.events.time,
        ("tokenizer.split", "tokenizer.lowercase", "tokenizer.segmented"): not corpus.tokenized,
        ("input.header", "input.quotes"): not corpus.columns
        or config.input.format in ("parquet", "orc", "jsonl", "table"),
        ("input",): not corpus.files,
        ("phrases",): not config.phrases.passes,
        ("sampling.window", "sampling.direction"): config.sampling.baskets,
        ("sampling.baskets", "sampling.basket_contexts"): not config.sampling.baskets,
        ("sampling.negatives", "sampling.exponent"): config.training.objective == "softmax",
        ("averaging",): not training or training.workers * training.threads == 1,
        ("prediction", "vocabulary.companions"): not card.companions,
    }
    return {name for names, applies in is_unused.items() if applies for name in names}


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
