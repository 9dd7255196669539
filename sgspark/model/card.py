"""model.json: how a model was made, and the checksums of its other files."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

from sgspark import contents
from sgspark.config import Config, TokenizerConfig
from sgspark.records import Corpus, FileDigest, Training

CONTENTS = contents.MODEL
CARD = CONTENTS.manifest

# Only an imported model lacks a history. As with typeshed's MaybeNone, code that trained its model need not check.
if TYPE_CHECKING:
    NoneIfImported: TypeAlias = Any
else:
    NoneIfImported = None


@dataclass(frozen=True)
class ModelCard:
    created: str  # ISO 8601, in UTC
    fingerprint: str  # of the input and the settings
    words: int
    dim: int
    tokenizer: TokenizerConfig | None  # None if the tokens came ready
    settings: Config | NoneIfImported
    corpus: Corpus | NoneIfImported
    training: Training | NoneIfImported
    resumed_from_round: int  # 0 if the run never resumed
    stage_seconds: dict[str, float]
    vocabulary: FileDigest
    weights: FileDigest
    imported_from: str | None = None  # the format, if another tool made the vectors
    phrases: FileDigest | None = None
