"""Every setting. sections.py declares them, schema.py joins them into `Config`, and settings.py checks given values."""

from sgspark.config.schema import ITEM_TOKENIZER, PREPARE_SECTIONS, Config
from sgspark.config.sections import (
    MAX_BASKET_ITEMS,
    AveragingConfig,
    EventsConfig,
    GraphConfig,
    InputConfig,
    PartsConfig,
    PhrasesConfig,
    RunConfig,
    SamplingConfig,
    TokenizerConfig,
    TrainingConfig,
    VocabularyConfig,
)

__all__ = [
    "ITEM_TOKENIZER",
    "MAX_BASKET_ITEMS",
    "PREPARE_SECTIONS",
    "AveragingConfig",
    "Config",
    "EventsConfig",
    "GraphConfig",
    "InputConfig",
    "PartsConfig",
    "PhrasesConfig",
    "RunConfig",
    "SamplingConfig",
    "TokenizerConfig",
    "TrainingConfig",
    "VocabularyConfig",
]
