"""Every setting, with its default, range and help. The flags and docs/settings.md derive from these classes."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from sgspark.config import values

MOST_IN_BASKET = 5000  # its pairs grow as the square of this

# For a setting that may be None until the corpus has been counted. Code that runs later need not check.
if TYPE_CHECKING:
    NoneUntilCounted: TypeAlias = Any
else:
    NoneUntilCounted = None


def setting(
    default: Any,
    help: str,
    low: float = 0,
    high: float = math.inf,
    *,
    flag: str | None = None,
    form: tuple[Callable[[Any], Any], str] | None = None,
) -> Any:
    """`form` is a function that checks a value, and a phrase for what it allows."""
    return field(default=default, metadata={"help": help, "low": low, "high": high, "flag": flag, "form": form})


@dataclass(frozen=True)
class InputConfig:
    format: Literal["auto", "text", "jsonl", "csv", "tsv", "parquet", "orc", "table"] = setting(
        "auto", "How to read the input; auto goes by each file's extension, and table takes a catalog's", flag="format"
    )
    encoding: str = setting(
        "utf-8",
        "The character encoding of text, JSON Lines and CSV files",
        flag="encoding",
        form=(values.encoding, "the name of an encoding, such as cp1252"),
    )
    column: str | None = setting(None, "The column to read, if several hold text or tokens", flag="column")
    skip_undecodable: bool = setting(False, "Skip and count rows whose bytes do not decode", flag="skip-undecodable")
    skip_malformed: bool = setting(False, "Skip and count rows that do not parse", flag="skip-malformed")
    header: bool = setting(True, "Whether CSV files have a header; if not, their columns are named 1, 2 and so on")
    separator: str | None = setting(
        None, "The CSV delimiter; unset: found in each file", form=(values.separator, "a character, tab or ::")
    )
    quotes: Literal["auto", "doubled", "backslash", "none"] = setting(
        "auto", "How a CSV file writes a quote inside quotes; none takes every quote as text"
    )


@dataclass(frozen=True)
class EventsConfig:
    user: str | None = setting(None, "In a table of events, the column of users, sessions or orders", flag="user")
    time: str | None = setting(None, "The column that puts a user's events in order", flag="time")
    item: str | None = setting(None, "The column of items", flag="item")
    gap: str = setting(
        "30m",
        "A longer pause starts a new session; 0 never does",
        flag="gap",
        form=(values.duration, "a time such as 90s, 30m, 12h or 7d, or 0"),
    )
    time_format: str | None = setting(
        None,
        "How times are written; unset: any way that is not ambiguous",
        flag="time-format",
        form=(values.time_format, "s, ms, us, ns, days or a pattern such as %d/%m/%Y %H:%M"),
    )
    collapse_repeats: bool = setting(False, "Keep one of each run of the same item", flag="collapse-repeats")
    max_per_user: int | None = setting(None, "Keep only a user's latest events", 2, 10**7, flag="max-per-user")


@dataclass(frozen=True)
class TokenizerConfig:
    split: Literal["words", "whitespace", "items"] = setting(
        "words",
        "words keeps runs of letters, marks and digits; whitespace keeps punctuation too; items, the default for "
        "baskets and lines of ids, keeps ids whole",
        flag="split",
    )
    lowercase: bool = setting(True, "Whether to lower-case the text", flag="lowercase")
    pattern: str | None = setting(
        None,
        "What a token looks like, in place of split",
        flag="pattern",
        form=(values.pattern, "a regular expression"),
    )
    stop_words: tuple[str, ...] | None = setting(
        None, "Tokens to leave out", flag="stop-words", form=(values.word_list, "a file of words, or a list")
    )
    segmented: bool = setting(False, "Vouch that long runs of Chinese, Japanese, Thai or the like are single words")
    function: str | None = None  # the name of `run.tokenizer`, as a record only: nothing is ever imported by it
    function_code: str | None = None  # in a store, hashes of its code and of its tokens for some fixed texts
    function_behaviour: str | None = None
    trim: bool = False  # whether a pattern's matches lose the spaces around them; false in formats 1 and 2


_UNSET_TOKENIZER = TokenizerConfig()  # told by its identity from the equal one that a model may have stored
ITEM_TOKENIZER = {"tokenizer.split": "items", "tokenizer.lowercase": False}


@dataclass(frozen=True)
class PhrasesConfig:
    passes: int = setting(
        0, "Passes that join words into phrases; each may join what the last made", 0, 8, flag="phrases"
    )
    score: Literal["word2vec", "npmi"] = setting("word2vec", "How a pair of adjacent tokens is scored")
    threshold: float | None = setting(None, "A phrase scores above this; unset: 10, or 0.5 for npmi", -1, 10**12)
    min_count: int = setting(5, "A phrase occurs at least this often", 1, 2**62)

    @property
    def least_score(self) -> float:
        return {"word2vec": 10, "npmi": 0.5}[self.score] if self.threshold is None else self.threshold


@dataclass(frozen=True)
class VocabularyConfig:
    min_count: int = setting(5, "Drop words seen fewer times than this", 1, 2**62, flag="min-count")
    max_size: int | None = setting(None, "Keep only this many of the most frequent words", 2, 10**9, flag="max-vocab")


@dataclass(frozen=True)
class SamplingConfig:
    window: int = setting(5, "The greatest distance from a center to its contexts", 1, 1000, flag="window")
    negatives: int = setting(5, "Negatives drawn for each center", 1, 500, flag="negatives")
    sample: float | NoneUntilCounted = setting(  # noqa: RUF009
        None,
        "Thin out words above this share of the tokens; 0 keeps all; unset: 0.001, or more for under 2,000 words",
        0,
        1,
        flag="sample",
    )
    exponent: float = setting(0.75, "Negatives are drawn in proportion to count to this power", -2, 2, flag="exponent")
    epochs: int | NoneUntilCounted = setting(  # noqa: RUF009
        None, "Passes over the corpus; unset: enough for it to be learnt, and at least 5", 1, 10_000, flag="epochs"
    )
    seed: int = setting(1, "Seeds the shuffle, all sampling and the first weights", 0, 2**63 - 1, flag="seed")
    shards: Literal["triples", "tokens"] = setting(
        "triples",
        "What shards hold; workers draw the same triples from tokens, which are smaller",
        flag="shards",
    )
    baskets: bool = setting(False, "Sentences have no order: any item can be a context of any other", flag="baskets")
    # Formats 1 and 2 have None here, and there it stands for the whole basket.
    basket_contexts: int | None = setting(
        None, "Contexts that each item draws from the rest of its basket; unset: 5", 1, MOST_IN_BASKET
    )
    automatic: tuple[str, ...] = ()  # the keys of the settings that were chosen for the corpus, and not by the user

    def as_given(self) -> "SamplingConfig":
        """As the user left these settings, before any was chosen for the corpus."""
        return dataclasses.replace(self, **dict.fromkeys(self.automatic), automatic=())  # type: ignore[arg-type]

    @property
    def mean_contexts(self) -> int:
        """Of a center in a long sentence."""
        return (self.basket_contexts or MOST_IN_BASKET) if self.baskets else self.window + 1

    @property
    def reach(self) -> int:
        """The greatest distance from a center to its contexts."""
        return MOST_IN_BASKET if self.baskets else self.window


@dataclass(frozen=True)
class TrainingConfig:
    dim: int = setting(100, "The length of a vector", 1, 4096, flag="dim")
    learning_rate: float = setting(0.05, "The first rate; it falls linearly to zero", 1e-9, 1000, flag="learning-rate")
    architecture: Literal["skipgram", "cbow"] = setting(
        "skipgram", "Whether each context predicts the center, or their mean does", flag="architecture"
    )
    objective: Literal["negatives", "softmax"] = setting(
        "negatives", "Negative sampling, or the exact softmax for a small vocabulary", flag="objective"
    )
    kernel: Literal["auto", "reference"] = setting(
        "auto", "auto is Numba on a CPU and Triton on a GPU; reference is plain, slow PyTorch"
    )
    in_flight: int | None = setting(
        None, "Triples that a GPU trains at once; unset: up to 4,096, by the corpus", 1, 65536
    )

    @property
    def torch_kernel(self) -> str | None:
        """The kernel's name, if it is one in plain PyTorch."""
        return "softmax" if self.objective == "softmax" else "reference" if self.kernel == "reference" else None


@dataclass(frozen=True)
class AveragingConfig:
    rule: Literal["curvature", "mean"] = setting("curvature", "How replicas merge; mean is there for comparison")
    full_merges: int | None = setting(None, "Merges of the whole model in an epoch; unset: automatic", 1, 10**6)
    tiers: int | None = setting(None, "Halvings of the vocabulary, each merged twice as often; unset: automatic", 0, 12)


@dataclass(frozen=True)
class RunConfig:
    workers: int | None = setting(None, "Training workers; unset: one per executor or GPU", 1, 10**4, flag="workers")
    threads: int | None = setting(None, "Threads of a CPU worker; unset: its share of the cores", 1, 1024)
    device: Literal["auto", "cpu", "cuda"] = setting("auto", "Where to train; auto prefers a GPU", flag="device")
    engine: Literal["auto", "local", "spark"] = setting(
        "auto", "What runs the jobs; local keeps the corpus in memory, and auto starts Spark only for what needs it"
    )
    master: str | None = setting(None, "The Spark master; unset: run on this machine", flag="master")
    work_dir: str | None = setting(None, "Where scratch shards go; unset: beside the output", flag="work-dir")
    timeout: float = setting(600, "Seconds to wait for workers to start, and for one another", 1, 10**6)
    retries: int = setting(3, "How often training is launched again after a worker dies", 0, 1000)
    plaintext: bool = setting(False, "Let workers send weights unencrypted, though Spark's own traffic is encrypted")
    # Code belongs in this section, because it is never stored.
    tokenizer: Any = setting(  # noqa: RUF009
        None,
        "Your own function from a row's text to its tokens",
        flag="tokenizer",
        form=(values.function, "a function, or its name as module:name or file.py:name"),
    )
    # Whether neither the user nor a stored model has chosen a tokenizer, so that the input may still choose one.
    tokenizer_unset: bool = field(default=False, compare=False)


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
    phrases: PhrasesConfig = PhrasesConfig()

    def updated(self, settings: Mapping[str, Any]) -> "Config":
        """A copy with checked `settings`, named as `section.key` or by their keywords (`dim`, `min_count`)."""
        from sgspark.config.settings import SETTINGS, find_setting, with_settings

        config = with_settings(self, settings, SETTINGS)
        if function := config.run.tokenizer:
            name = getattr(function, "__qualname__", type(function).__name__)
            config = dataclasses.replace(config, tokenizer=dataclasses.replace(config.tokenizer, function=name))
        if config.tokenizer.pattern not in (None, self.tokenizer.pattern):
            config = dataclasses.replace(config, tokenizer=dataclasses.replace(config.tokenizer, trim=True))
        if self.tokenizer is not _UNSET_TOKENIZER and not self.run.tokenizer_unset:
            return config
        given = {find_setting(name).name for name in settings}
        is_chosen = "tokenizer.split" in given or bool(config.tokenizer.pattern or config.tokenizer.function)
        wants_lowercase = "tokenizer.lowercase" in given and config.tokenizer.lowercase
        if config.sampling.baskets and not is_chosen:
            return config.with_tokenizer(ITEM_TOKENIZER | {"tokenizer.lowercase": wants_lowercase})
        if is_chosen or wants_lowercase:
            return config.with_tokenizer({})
        return dataclasses.replace(config, run=dataclasses.replace(config.run, tokenizer_unset=True))

    def with_tokenizer(self, settings: Mapping[str, Any]) -> "Config":
        """A copy whose tokenizer is settled: as it is, but for `settings`."""
        from sgspark.config.settings import SETTINGS, with_settings

        run = dataclasses.replace(self.run, tokenizer_unset=False)
        settled = dataclasses.replace(self, tokenizer=dataclasses.replace(self.tokenizer), run=run)
        return with_settings(settled, settings, SETTINGS)

    def portable(self) -> "Config":
        """The settings to store. Where a run took place does not carry over, and its addresses may hold secrets."""
        return dataclasses.replace(self, run=RunConfig())


PREPARE_SECTIONS = ("input", "events", "tokenizer", "phrases", "vocabulary", "sampling")  # all that shards depend on
