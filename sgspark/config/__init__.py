"""Every setting. schema.py has the types, defaults and ranges, and settings.py reads them from users."""

from sgspark.config.schema import (
    ITEM_TOKENIZER,
    MOST_IN_BASKET,
    PREPARE_SECTIONS,
    AveragingConfig,
    Config,
    EventsConfig,
    InputConfig,
    PhrasesConfig,
    RunConfig,
    SamplingConfig,
    TokenizerConfig,
    TrainingConfig,
    VocabularyConfig,
)

__all__ = [
    "ITEM_TOKENIZER",
    "MOST_IN_BASKET",
    "PREPARE_SECTIONS",
    "AveragingConfig",
    "Config",
    "EventsConfig",
    "InputConfig",
    "PhrasesConfig",
    "RunConfig",
    "SamplingConfig",
    "TokenizerConfig",
    "TrainingConfig",
    "VocabularyConfig",
]
