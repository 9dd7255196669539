"""What a run takes from its parent's settings, and which of them a warm start cannot change."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

import pyarrow as pa

from sgspark.config import SETTINGS, Config, InputConfig, TokenizerConfig, with_settings
from sgspark.data.phrases import JOINER
from sgspark.data.tokenizer import split_words
from sgspark.errors import InputError
from sgspark.policy import POLICY_SETTINGS, Policy
from sgspark.store.record import Opened

_FIXED = [
    s
    for s in SETTINGS
    if (s.section in ("tokenizer", "phrases") and s.key != "segmented") or s.key in ("dim", "architecture", "objective")
]
_REMEDY = "a warm start cannot change that: keep it as it was, or give --from-scratch with all the data"


def inherited(parent: Opened | None, settings: Mapping[str, Any]) -> tuple[Config, Policy]:
    """The parent's settings under the user's. A gate relaxed or a bad row skipped for one night is not passed on."""
    config, policy = Config(), Policy()
    if parent:
        config = dataclasses.replace(parent.model.card.settings, input=InputConfig())
        policy = Policy(memory=parent.record.policy.memory)
    if "run.tokenizer" in settings:  # it may be None, to go back to the built-in one
        config = dataclasses.replace(config, tokenizer=dataclasses.replace(config.tokenizer, function=None))
    own = {s.name: settings[s.name] for s in POLICY_SETTINGS if s.name in settings}
    others = {name: value for name, value in settings.items() if name not in own}
    return config.updated(others), with_settings(policy, own, POLICY_SETTINGS)


def check_warm(parent: Opened, config: Config) -> None:
    before = parent.model.card.settings
    changes = [(s.label, s.of(before), s.of(config)) for s in _FIXED]
    for label, old, new in [*changes, ("--tokenizer", before.tokenizer.function, config.tokenizer.function)]:
        if old != new:
            raise InputError(f"{label} is {old!s:.80} in {parent.record.id!r}, not {new!s:.80}, and {_REMEDY}")


def check_tokens(parent: Opened, tokenized: bool) -> None:
    if parent.model.card.corpus.tokenized != tokenized:
        old, new = ("ready tokens", "text") if tokenized else ("text", "ready tokens")
        raise InputError(f"{parent.record.id!r} was trained on {old}, and this input is {new}; {_REMEDY}")


def spellings(words: Iterable[str], tokenizer: TokenizerConfig | None) -> pa.Array:
    """The `words` as they are listed, and as the tokenizer would leave them: `New York` is also `new_york`."""
    listed = set(words)
    if tokenizer:
        listed |= {JOINER.join(split_words(word, tokenizer)) for word in listed}
    return pa.array(sorted(listed), pa.large_string())
