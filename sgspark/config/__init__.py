"""Every setting. sections.py declares them, schema.py joins them into `Config`, and settings.py checks given values."""

from sgspark.config.schema import ITEM_TOKENIZER, PREPARE_SECTIONS, Config
from sgspark.config.sections import (
    MOST_IN_BASKET,
    AveragingConfig,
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
