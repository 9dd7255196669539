"""`Config`, which holds every section of settings.

settings.py imports this module, so the methods that check values import it only when they are called.

The tokenizer is chosen once, by the first of these that applies:

1. the model or prepared folder that the config was read from;
2. the user, by naming a split, a pattern or a function, or by asking for lower case;
3. `sampling.baskets`, since baskets hold ids;
4. the input. Until a reader has looked at it and called `with_tokenizer`, `run.tokenizer_unset` is true.
"""

# ruff: noqa: RUF009 (every section is frozen, so one instance can serve as a default)

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

from sgspark.config.sections import (
    AveragingConfig,
    EventsConfig,
    GraphConfig,
    InputConfig,
    PartsConfig,
    PhrasesConfig,
    PredictionConfig,
    RunConfig,
    SamplingConfig,
    TokenizerConfig,
    TrainingConfig,
    VocabularyConfig,
)

# All that shards depend on.
PREPARE_SECTIONS = ("input", "events", "graph", "tokenizer", "phrases", "vocabulary", "sampling")
# Every node gets a vector. Walks are many times the size of their graph, so they are stored in the smaller form.
GRAPH_DEFAULTS: dict[str, Any] = {
    "vocabulary.min_count": 1,
    "vocabulary.companions": 0,
    "sampling.sample": 0,
    "sampling.shards": "tokens",
}
ITEM_TOKENIZER = {"tokenizer.split": "items", "tokenizer.lowercase": False}
# Chosen on the two shops of docs/performance.md, by the month before the one that is scored there.
ITEM_DEFAULTS: dict[str, Any] = {
    "vocabulary.min_count": 1,
    "sampling.window": 3,
    "sampling.negatives": 17,
    "sampling.exponent": 0.5,
}

# Only a new `Config()` holds this very object. A stored config may hold an equal one, and that counts as a choice.
_UNSET_TOKENIZER = TokenizerConfig()


@dataclass(frozen=True)
class Config:
    input: InputConfig = InputConfig()
    tokenizer: TokenizerConfig = _UNSET_TOKENIZER
    vocabulary: VocabularyConfig = VocabularyConfig()
    sampling: SamplingConfig = SamplingConfig()
    training: TrainingConfig = TrainingConfig()
    averaging: AveragingConfig = AveragingConfig()
    run: RunConfig = RunConfig()
    events: EventsConfig = EventsConfig()
    graph: GraphConfig = GraphConfig()
    phrases: PhrasesConfig = PhrasesConfig()
    parts: PartsConfig = PartsConfig()
    prediction: PredictionConfig = PredictionConfig()

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> "Config":
        """The defaults that suit checked `settings`, named as `section.key`, and then those settings."""
        return cls().updated(cls().updated(settings).suited_defaults | dict(settings))

    @property
    def suited_defaults(self) -> dict[str, Any]:
        """The defaults that differ from those for text."""
        if self.is_graph:
            return GRAPH_DEFAULTS
        return ITEM_DEFAULTS if self.is_about_items else {}

    @property
    def is_graph(self) -> bool:
        return bool(self.graph.source)

    @property
    def is_about_items(self) -> bool:
        """Whether the words are items in sessions or baskets, as far as the settings tell."""
        is_ids = self.events.item or self.tokenizer.split == "items" or self.parts.attributes
        return bool(is_ids or self.sampling.baskets) and not self.is_graph

    def updated(self, settings: Mapping[str, Any]) -> "Config":
        """A copy with checked `settings`, named as `section.key` or by their keywords (`dim`, `min_count`)."""
        from sgspark.config.settings import SETTINGS, find_setting, with_settings

        config = with_settings(self, settings, SETTINGS)
        config = _with_tokenizer_records(config, earlier_pattern=self.tokenizer.pattern)
        if _has_chosen_tokenizer(self):
            return config
        return _with_users_tokenizer(config, given={find_setting(name).name for name in settings})

    def with_tokenizer(self, settings: Mapping[str, Any]) -> "Config":
        """A copy whose tokenizer counts as chosen: the present one, changed by any `settings`."""
        from sgspark.config.settings import SETTINGS, with_settings

        tokenizer = replace(self.tokenizer)  # a copy, so never `_UNSET_TOKENIZER` itself
        chosen = replace(self, tokenizer=tokenizer, run=replace(self.run, tokenizer_unset=False))
        return with_settings(chosen, settings, SETTINGS)

    def portable(self) -> "Config":
        """The settings to store. The `run` section applies only to one cluster, and its addresses may hold secrets."""
        return replace(self, run=RunConfig())


def _has_chosen_tokenizer(config: Config) -> bool:
    return config.tokenizer is not _UNSET_TOKENIZER and not config.run.tokenizer_unset


def _with_users_tokenizer(config: Config, given: Collection[str]) -> Config:
    """Steps 2 to 4 of the choice. `given` names the settings that the user has just given."""
    tokenizer = config.tokenizer
    if "tokenizer.split" in given or tokenizer.pattern or tokenizer.function:
        return config.with_tokenizer({})
    asks_for_lowercase = "tokenizer.lowercase" in given and tokenizer.lowercase
    if config.sampling.baskets:
        return config.with_tokenizer(ITEM_TOKENIZER | {"tokenizer.lowercase": asks_for_lowercase})
    if asks_for_lowercase:
        return config.with_tokenizer({})
    return replace(config, run=replace(config.run, tokenizer_unset=True))


def _with_tokenizer_records(config: Config, earlier_pattern: str | None) -> Config:
    """Record the name of the user's function, and that a new pattern's matches are trimmed."""
    tokenizer = config.tokenizer
    if function := config.run.tokenizer:
        tokenizer = replace(tokenizer, function=getattr(function, "__qualname__", type(function).__name__))
    if tokenizer.pattern not in (None, earlier_pattern):
        tokenizer = replace(tokenizer, trim=True)
    return replace(config, tokenizer=tokenizer)
