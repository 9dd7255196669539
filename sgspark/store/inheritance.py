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
from sgspark.option_names import option
from sgspark.store.record import StoredVersion
from sgspark.store.tokenizer_hashes import behaviour_hash, code_hash
from sgspark.text.phrases import JOINER
from sgspark.text.tokenizer import split_words

_FIXED_IN_WARM_START = [
    setting
    for setting in SETTINGS
    if (setting.section in ("tokenizer", "phrases") and setting.key != "segmented")
    or setting.key in ("dim", "architecture", "objective")
]
_REMEDY = (
    f"a warm start cannot change that: keep it as it was, or give {option('from_scratch', True)} with all the data"
)


def inherited(parent: StoredVersion | None, settings: Mapping[str, Any], is_warm: bool = True) -> tuple[Config, Policy]:
    """The parent's settings, overridden by the user's. Gate limits and input settings are not inherited."""
    config, policy = Config(), Policy()
    if parent:
        config = _parent_config(parent, settings, is_warm)
        policy = Policy(memory=parent.record.policy.memory)
    function = settings.get("run.tokenizer")
    if function or (parent and "run.tokenizer" in settings):  # None goes back to the built-in tokenizer
        tokenizer = dataclasses.replace(
            config.tokenizer,
            function=None,  # `updated` fills in its name
            function_code=code_hash(function) if function else None,
            function_behaviour=behaviour_hash(function) if function else None,
        )
        config = dataclasses.replace(config, tokenizer=tokenizer)
    policy_names = {setting.name for setting in POLICY_SETTINGS}
    for_policy = {name: value for name, value in settings.items() if name in policy_names}
    for_config = {name: value for name, value in settings.items() if name not in policy_names}
    if not parent:
        for_config = Config.of(for_config).suited_defaults | for_config
    return config.updated(for_config), with_settings(policy, for_policy, POLICY_SETTINGS)


def _parent_config(parent: StoredVersion, settings: Mapping[str, Any], is_warm: bool) -> Config:
    config = parent.model.card.settings
    sampling = _inherited_sampling(config.sampling, settings, is_warm)
    config = dataclasses.replace(config, input=InputConfig(), sampling=sampling)
    if config.tokenizer.pattern and not config.tokenizer.trim and not (is_warm and _has_padded_words(parent)):
        config = dataclasses.replace(config, tokenizer=dataclasses.replace(config.tokenizer, trim=True))
    return config


def _has_padded_words(parent: StoredVersion) -> bool:
    """Format 2 kept the spaces around a pattern's matches, and a warm start must go on spelling such words alike."""
    words = parent.model.vocabulary["word"]
    return not words.equals(pc.utf8_trim_whitespace(words))


def _inherited_sampling(sampling: SamplingConfig, settings: Mapping[str, Any], is_warm: bool) -> SamplingConfig:
    """A rebuild chooses the automatic settings afresh. A warm start keeps them, except for the number of epochs."""
    kept = [key for key in sampling.automatic if is_warm and key != "epochs" and f"sampling.{key}" not in settings]
    values = {key: getattr(sampling, key) for key in kept}
    return dataclasses.replace(sampling.as_given(), **values, automatic=tuple(kept))


def check_warm(parent: StoredVersion, config: Config) -> None:
    """Refuse settings under which the parent's words or vectors would mean something else."""
    before = parent.model.card.settings
    fixed = [(setting.label, setting.of(before), setting.of(config)) for setting in _FIXED_IN_WARM_START]
    fixed.append((option("tokenizer"), before.tokenizer.function, config.tokenizer.function))
    for label, old, new in fixed:
        if old != new:
            was, now = without_secrets(old), without_secrets(new)
            raise InputError(f"{label} is {was:.80} in {parent.record.id!r}, not {now:.80}, and {_REMEDY}")
    for difference, old, new in (
        ("gives other tokens", before.tokenizer.function_behaviour, config.tokenizer.function_behaviour),
        ("has other code", before.tokenizer.function_code, config.tokenizer.function_code),
    ):
        if old and new and old != new:  # format 2 recorded only the name
            raise InputError(
                f"{option('tokenizer')} {config.tokenizer.function} {difference} than the function of that name in "
                f"{parent.record.id!r}, and {_REMEDY}"
            )


def check_tokens(parent: StoredVersion, tokenized: bool) -> None:
    if parent.model.card.corpus.tokenized != tokenized:
        old, new = ("ready tokens", "text") if tokenized else ("text", "ready tokens")
        raise InputError(f"{parent.record.id!r} was trained on {old}, and this input is {new}; {_REMEDY}")


def spellings(words: Iterable[str], tokenizer: TokenizerConfig | None) -> pa.Array:
    """The `words` as they are listed, and as the tokenizer would leave them: `New York` is also `new_york`."""
    listed = set(words)
    if tokenizer:
        listed |= {JOINER.join(split_words(word, tokenizer)) for word in listed}
    return pa.array(sorted(listed), pa.large_string())
