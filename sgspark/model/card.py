"""model.json: how a model was made, and the checksums of its other files."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, TypeAlias

from sgspark.config import Config, TokenizerConfig
from sgspark.data.corpus import Corpus
from sgspark.io import contents
from sgspark.io.checksums import FileDigest
from sgspark.model.training_summary import Training

CARD = contents.MODEL.manifest

# The type of a field that is None only in an imported model. It is Any to mypy, as typeshed's MaybeNone is, so that
# code which has just trained a model need not check for None.
if TYPE_CHECKING:
    NoneIfImported: TypeAlias = Any
else:
    NoneIfImported = None


UNSAVED = FileDigest(0, "")  # of a file that has not been written yet


@dataclass(frozen=True, kw_only=True)
class PartsRecord:
    """Of a model whose vectors were fitted to n-grams or to attributes."""

    trained_words: int  # the first rows, which had vectors before the fit
    lengths: tuple[int, int] | None = None  # of the n-grams
    buckets: int | None = None  # that fastText hashed them into
    key: str | None = None  # the attribute table's column of ids
    columns: list[str] | None = None  # and the normalized names of its others
    keys: FileDigest = UNSAVED
    vectors: FileDigest = UNSAVED
    trained: FileDigest | None = None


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
    companions: FileDigest | None = None
    parts: PartsRecord | None = None

    @property
    def lowercases(self) -> bool:
        return bool(self.tokenizer and self.tokenizer.lowercase and not self.tokenizer.function)

    @property
    def is_about_items(self) -> bool:
        return bool((self.settings and self.settings.is_about_items) or (self.parts and self.parts.columns))


def new_card(
    *,
    words: int,
    dim: int,
    settings: Config | None = None,
    corpus: Corpus | None = None,
    fingerprint: str = "",
    training: Training | None = None,
    resumed_from_round: int = 0,
    stage_seconds: dict[str, float] | None = None,
    vocabulary: FileDigest = UNSAVED,
    weights: FileDigest = UNSAVED,
    imported_from: str | None = None,
) -> ModelCard:
    """The card of a model that is made now."""
    return ModelCard(
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        fingerprint=fingerprint,
        words=words,
        dim=dim,
        tokenizer=settings.tokenizer if settings and corpus and corpus.tokenized else None,
        settings=settings.portable() if settings else None,
        corpus=corpus,
        training=training,
        resumed_from_round=resumed_from_round,
        stage_seconds={} if stage_seconds is None else stage_seconds,
        vocabulary=vocabulary,
        weights=weights,
        imported_from=imported_from,
    )
