"""What a run takes from its parent's settings, and which of them a warm start cannot change."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from sgspark.config import Config, InputConfig, SamplingConfig, TokenizerConfig
from sgspark.config.retraining import POLICY_SETTINGS, Policy
from sgspark.config.settings import SETTINGS, with_settings
from sgspark.errors import InputError, without_secrets
from sgspark.store.functions import behaviour_hash, code_hash
from sgspark.store.record import Opened
from sgspark.text.phrases import JOINER
from sgspark.text.tokenizer import split_words

_FIXED = [
    s
    for s in SETTINGS
    if (s.section in ("tokenizer", "phrases") and s.key != "segmented") or s.key in ("dim", "architecture", "objective")
]
_REMEDY = "a warm start cannot change that: keep it as it was, or give --from-scratch with all the data"


def inherited(parent: Opened | None, settings: Mapping[str, Any], is_warm: bool = True) -> tuple[Config, Policy]:
    """The parent's settings under the user's. A gate relaxed or a bad row skipped for one night is not passed on."""
    config, policy = Config(), Policy()
    if parent:
        config = dataclasses.replace(parent.model.card.settings, input=InputConfig())
        config = dataclasses.replace(config, sampling=_inherited_sampling(config.sampling, settings, is_warm))
        policy = Policy(memory=parent.record.policy.memory)
        if config.tokenizer.pattern and not config.tokenizer.trim and not (is_warm and _has_padded_words(parent)):
            config = dataclasses.replace(config, tokenizer=dataclasses.replace(config.tokenizer, trim=True))
    function = settings.get("run.tokenizer")
    if function or (parent and "run.tokenizer" in settings):  # None goes back to the built-in one
        code, behaviour = (code_hash(function), behaviour_hash(function)) if function else (None, None)
        tokenizer = dataclasses.replace(
            config.tokenizer, function=None, function_code=code, function_behaviour=behaviour
        )
        config = dataclasses.replace(config, tokenizer=tokenizer)
    own = {s.name: settings[s.name] for s in POLICY_SETTINGS if s.name in settings}
    others = {name: value for name, value in settings.items() if name not in own}
    return config.updated(others), with_settings(policy, own, POLICY_SETTINGS)


def _has_padded_words(parent: Opened) -> bool:
    """Format 2 kept the spaces around a pattern's matches, and a warm start must go on spelling such words alike."""
    words = parent.model.vocabulary["word"]
    return not words.equals(pc.utf8_trim_whitespace(words))


def _inherited_sampling(sampling: SamplingConfig, settings: Mapping[str, Any], is_warm: bool) -> SamplingConfig:
    """What was chosen for the parent's data is chosen again. A warm start keeps all but the number of epochs."""
    kept = [key for key in sampling.automatic if is_warm and key != "epochs" and f"sampling.{key}" not in settings]
    values = {key: getattr(sampling, key) for key in kept}
    return dataclasses.replace(sampling.as_given(), **values, automatic=tuple(kept))


def check_warm(parent: Opened, config: Config) -> None:
    before = parent.model.card.settings
    changes = [(s.label, s.of(before), s.of(config)) for s in _FIXED]
    for label, old, new in [*changes, ("--tokenizer", before.tokenizer.function, config.tokenizer.function)]:
        if old != new:
            was, now = without_secrets(old), without_secrets(new)
            raise InputError(f"{label} is {was:.80} in {parent.record.id!r}, not {now:.80}, and {_REMEDY}")
    for difference, old, new in (
        ("gives other tokens", before.tokenizer.function_behaviour, config.tokenizer.function_behaviour),
        ("has other code", before.tokenizer.function_code, config.tokenizer.function_code),
    ):
        if old and new and old != new:  # format 2 recorded only the name
            raise InputError(
                f"--tokenizer {config.tokenizer.function} {difference} than the function of that name in "
                f"{parent.record.id!r}, and {_REMEDY}"
            )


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
