"""Every setting, with its default, range and help. The flags, Spark ML's params and docs/settings.md derive from these.

A field that is not made by `setting` is recorded by sgspark, and a user cannot give it.
"""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

from sgspark.config import values

MAX_BASKET_ITEMS = 5000  # items. The number of pairs in a basket grows as the square of its size.
DEFAULT_PHRASE_THRESHOLDS = {"word2vec": 10, "npmi": 0.5}

# For a setting that may be None until the corpus has been counted. Code that runs later need not check.
if TYPE_CHECKING:
    NoneUntilCounted: TypeAlias = Any
else:
    NoneUntilCounted = None


class Syntax(NamedTuple):
    """For a setting that is more than a number, a choice or plain text."""

    parse: Callable[[Any], Any]
    description: str  # completes "... must be"


def setting(
    default: Any,
    help: str,
    *,
    limits: tuple[float, float] | None = None,
    flag: str | None = None,
    syntax: Syntax | None = None,
) -> Any:
    """A field that users may give. `limits` are a number's lowest and highest values, both allowed."""
    return field(default=default, metadata={"help": help, "limits": limits, "flag": flag, "syntax": syntax})


@dataclass(frozen=True)
class InputConfig:
    format: Literal["auto", "text", "jsonl", "csv", "tsv", "parquet", "orc", "table"] = setting(
        "auto", "Input format: auto goes by each file's extension, and table reads a Spark catalog table", flag="format"
    )
    encoding: str = setting(
        "utf-8",
        "Character encoding of text, JSON Lines and CSV files",
        flag="encoding",
        syntax=Syntax(values.encoding, "the name of an encoding, such as cp1252"),
    )
    column: str | None = setting(None, "Column to read, when several hold text or tokens", flag="column")
    skip_undecodable: bool = setting(
        False, "Skip and count rows that are not valid in the encoding, instead of failing", flag="skip-undecodable"
    )
    skip_malformed: bool = setting(
        False, "Skip and count rows that cannot be parsed, instead of failing", flag="skip-malformed"
    )
    header: bool = setting(True, "CSV files have a header row; without one, columns are named 1, 2 and so on")
    separator: str | None = setting(
        None,
        "CSV delimiter (default: detected in each file)",
        syntax=Syntax(values.separator, "a character, tab or ::"),
    )
    quotes: Literal["auto", "doubled", "backslash", "none"] = setting(
        "auto", "How CSV files escape a quote inside a quoted field; none treats quotes as ordinary text"
    )


@dataclass(frozen=True)
class EventsConfig:
    user: str | None = setting(None, "Column that groups events: a user, session or order id", flag="user")
    time: str | None = setting(None, "Column that orders each user's events, usually a timestamp", flag="time")
    item: str | None = setting(None, "Column of item ids", flag="item")
    order_by: str | None = setting(
        None, "Column of whole numbers that orders the events of one instant, such as an order's lines", flag="order-by"
    )
    gap: str = setting(
        "30m",
        "Start a new session after a pause longer than this; 0 never splits a user's events",
        flag="gap",
        syntax=Syntax(values.duration, "a time such as 90s, 30m, 12h or 7d, or 0"),
    )
    time_format: str | None = setting(
        None,
        "Unit or pattern of the time column (default: detected, unless it is ambiguous)",
        flag="time-format",
        syntax=Syntax(values.time_format, "s, ms, us, ns, days or a pattern such as %d/%m/%Y %H:%M"),
    )
    collapse_repeats: bool = setting(False, "Count consecutive events on the same item as one", flag="collapse-repeats")
    max_per_user: int | None = setting(
        None, "Keep only this many of each user's latest events", limits=(2, 10**7), flag="max-per-user"
    )


@dataclass(frozen=True)
class GraphConfig:
    source: str | None = setting(
        None, "Column of the node that an edge leaves; with no header, its number, from 1", flag="source"
    )
    target: str | None = setting(None, "Column of the node that an edge reaches", flag="target")
    weight: str | None = setting(
        None, "Column of edge weights, in proportion to which a walk chooses its next step", flag="weight"
    )
    directed: bool = setting(False, "Walk along an edge only from its source to its target", flag="directed")
    walks: int = setting(10, "Random walks that start at each node", limits=(1, 10**6), flag="walks")
    walk_length: int = setting(40, "Nodes in a walk", limits=(2, 1000), flag="walk-length")
    p: float = setting(
        1.0, "node2vec's return parameter: a step straight back has weight 1/p", limits=(0.001, 1000), flag="p"
    )
    q: float = setting(
        1.0,
        "node2vec's in-out parameter: a step away from the previous node's neighbours has weight 1/q",
        limits=(0.001, 1000),
        flag="q",
    )


@dataclass(frozen=True)
class TokenizerConfig:
    split: Literal["words", "whitespace", "items"] = setting(
        "words",
        "How to split text into tokens: words drops punctuation, whitespace keeps it, and items keeps ids whole. "
        "Baskets and lines of ids default to items",
        flag="split",
    )
    lowercase: bool = setting(True, "Convert text to lower case", flag="lowercase")
    pattern: str | None = setting(
        None,
        "Take each match of this pattern as a token, instead of splitting the text",
        flag="pattern",
        syntax=Syntax(values.pattern, "a regular expression"),
    )
    stop_words: tuple[str, ...] | None = setting(
        None, "Tokens to leave out", flag="stop-words", syntax=Syntax(values.word_list, "a file of words, or a list")
    )
    segmented: bool = setting(
        False, "Chinese, Japanese, Thai or similar text is already split into words, so accept long unspaced tokens"
    )
    function: str | None = None  # the name of `run.tokenizer`, as a record only: nothing is ever imported by it
    function_code: str | None = None  # in a store, a hash of that function's code
    function_behaviour: str | None = None  # in a store, a hash of its tokens for some fixed texts
    trim: bool = False  # whether a pattern's matches lose the spaces around them; false in formats 1 and 2


@dataclass(frozen=True)
class PhrasesConfig:
    passes: int = setting(
        0,
        "Passes that join frequent word pairs into phrases, such as new_york; more passes make longer phrases",
        limits=(0, 8),
        flag="phrases",
    )
    score: Literal["word2vec", "npmi"] = setting("word2vec", "Formula that scores a pair of adjacent tokens")
    threshold: float | None = setting(
        None, "Join pairs that score above this (default: 10, or 0.5 for npmi)", limits=(-1, 10**12)
    )
    min_count: int = setting(5, "Join only pairs seen at least this many times", limits=(1, 2**62))

    @property
    def effective_threshold(self) -> float:
        return DEFAULT_PHRASE_THRESHOLDS[self.score] if self.threshold is None else self.threshold


@dataclass(frozen=True)
class VocabularyConfig:
    min_count: int = setting(5, "Drop words seen fewer times than this", limits=(1, 2**62), flag="min-count")
    max_size: int | None = setting(
        None, "Keep only this many of the most frequent words", limits=(2, 10**9), flag="max-vocab"
    )
    companions: int | None = setting(
        None,
        "Items to store for each item as most often found with it, for scores and blends by plain counting "
        "(default: 64 for up to 5 million events, and otherwise 0)",
        limits=(0, 1000),
    )


@dataclass(frozen=True)
class SamplingConfig:
    window: int = setting(5, "Maximum distance between a word and its context words", limits=(1, 1000), flag="window")
    negatives: int = setting(5, "Negative samples for each center word", limits=(1, 500), flag="negatives")
    sample: float | NoneUntilCounted = setting(  # noqa: RUF009
        None,
        "Subsample words more frequent than this share of all tokens; 0 turns it off "
        "(default: 0.001, or more for a vocabulary of under 2,000 words)",
        limits=(0, 1),
        flag="sample",
    )
    exponent: float = setting(
        0.75, "Draw negative samples in proportion to word count raised to this power", limits=(-2, 2), flag="exponent"
    )
    epochs: int | NoneUntilCounted = setting(  # noqa: RUF009
        None, "Passes over the corpus (default: 5, or more for a small corpus)", limits=(1, 10_000), flag="epochs"
    )
    seed: int = setting(
        1, "Random seed for shuffling, sampling and the initial weights", limits=(0, 2**63 - 1), flag="seed"
    )
    shards: Literal["triples", "tokens"] = setting(
        "triples",
        "How training data is stored: as ready (center, contexts, negatives) triples, or as tokens, which are smaller "
        "and from which workers draw the same triples. Unset, it is tokens where triples would be too large",
        flag="shards",
    )
    baskets: bool = setting(
        False, "Treat each row as an unordered basket, where any item can be a context of any other", flag="baskets"
    )
    direction: Literal["both", "forward"] = setting(
        "both", "What a word predicts: the words on both sides of it, or only those that come after", flag="direction"
    )
    # Formats 1 and 2 have None here, and there it stands for the whole basket.
    basket_contexts: int | None = setting(
        None, "Context items drawn for each item from the rest of its basket (default: 5)", limits=(1, MAX_BASKET_ITEMS)
    )
    # Formats 1 and 2 have None here, and there it stands for no thinning.
    basket_size: int | None = setting(
        None,
        "Thin a basket to about this many items in each epoch, so that bulk orders do not dominate (default: 20)",
        limits=(2, MAX_BASKET_ITEMS),
    )
    automatic: tuple[str, ...] = ()  # the keys of the settings that were chosen for the corpus, and not by the user

    def as_given(self) -> "SamplingConfig":
        """These settings as the user gave them: those that were chosen for the corpus are None again."""
        unset: dict[str, Any] = dict.fromkeys(self.automatic)
        return dataclasses.replace(self, **unset, automatic=())

    @property
    def mean_contexts(self) -> int:
        """The mean number of contexts of a center in a long sentence or a large basket."""
        if self.baskets:
            return self.basket_contexts or MAX_BASKET_ITEMS
        return self.window + 1 if self.direction == "both" else (self.window + 2) // 2

    @property
    def reach(self) -> int:
        """The greatest distance from a center to its contexts."""
        return MAX_BASKET_ITEMS if self.baskets else self.window


@dataclass(frozen=True)
class TrainingConfig:
    dim: int = setting(100, "Dimensions of each vector", limits=(1, 4096), flag="dim")
    learning_rate: float = setting(
        0.05, "Initial learning rate, which falls linearly to zero", limits=(1e-9, 1000), flag="learning-rate"
    )
    architecture: Literal["skipgram", "cbow"] = setting(
        "skipgram",
        "skipgram predicts the center word from each context word, and cbow from their mean",
        flag="architecture",
    )
    objective: Literal["negatives", "softmax"] = setting(
        "negatives", "Negative sampling, or the exact softmax for a small vocabulary", flag="objective"
    )
    kernel: Literal["auto", "reference"] = setting(
        "auto", "Training code: auto is Numba on a CPU and Triton on a GPU; reference is plain, slow PyTorch"
    )
    in_flight: int | None = setting(
        None,
        "The most triples that a GPU trains at once (default: up to 4,096, by the corpus and the GPU)",
        limits=(1, 65536),
    )

    @property
    def torch_kernel(self) -> str | None:
        """The kernel's name, if it is one in plain PyTorch."""
        if self.objective == "softmax":
            return "softmax"
        return "reference" if self.kernel == "reference" else None


@dataclass(frozen=True)
class AveragingConfig:
    rule: Literal["curvature", "mean"] = setting(
        "curvature", "How the workers' copies of the model are merged; mean, the plain average, is for comparison"
    )
    full_merges: int | None = setting(
        None, "Merges of the whole model in each epoch (default: automatic)", limits=(1, 10**6)
    )
    tiers: int | None = setting(
        None,
        "Frequency tiers: each holds the more frequent half of the one before, and is merged twice as often "
        "(default: automatic)",
        limits=(0, 12),
    )
    hot_rows: int | None = setting(
        None,
        "The most frequent words that every worker has a copy of; the rest have one owner each (default: automatic)",
        limits=(2, 10**9),
    )


@dataclass(frozen=True)
class PartsConfig:
    attributes: str | None = setting(
        None,
        "Table with a row for each item. Vectors are fitted to its other columns, so that new items get one too",
        flag="attributes",
    )
    key: str | None = setting(None, "The attribute table's column of ids (default: the one that holds the items)")
    columns: tuple[str, ...] | None = setting(
        None,
        "The attribute table's columns to use (default: all)",
        syntax=Syntax(values.names, "names separated by commas"),
    )
    title: str | None = setting(
        None, "The attribute table's column to show beside ids (default: title, name or description)"
    )
    subwords: str | None = setting(
        None,
        "Fit vectors to character n-grams of these lengths, so that rare and unknown words get good ones",
        flag="subwords",
        syntax=Syntax(values.lengths, "two lengths from 1 to 12, such as 3-6"),
    )


@dataclass(frozen=True)
class PredictionConfig:
    blend: float = setting(
        0.0,
        "Weight of plain counting beside the model, in predicted scores and recommendations",
        limits=(0, 0.999),
        flag="blend",
    )


@dataclass(frozen=True)
class RunConfig:
    workers: int | None = setting(
        None, "Number of training workers (default: one per executor or GPU)", limits=(1, 10**4), flag="workers"
    )
    threads: int | None = setting(
        None,
        "Threads for each CPU worker (default: its share of the cores, or 1 for a run of under a second)",
        limits=(1, 1024),
    )
    device: Literal["auto", "cpu", "cuda"] = setting(
        "auto", "Device to train on; auto uses GPUs if every worker can train on one", flag="device"
    )
    engine: Literal["auto", "local", "spark"] = setting(
        "auto",
        "What counts and shards the corpus: local works in this process's memory, and auto starts Spark only if needed",
    )
    master: str | None = setting(None, "Spark master URL (default: run on this machine)", flag="master")
    work_dir: str | None = setting(None, "Folder for temporary files (default: beside the output)", flag="work-dir")
    timeout: float = setting(600, "Seconds to wait for workers to start, or to answer one another", limits=(1, 10**6))
    retries: int = setting(3, "Times to restart training after a worker dies", limits=(0, 1000))
    plaintext: bool = setting(
        False, "Let workers exchange weights unencrypted, even where Spark encrypts its own traffic"
    )
    # Code belongs in this section, because it is never stored.
    tokenizer: Any = setting(  # noqa: RUF009
        None,
        "Your own tokenizer, which takes a row's text and returns its tokens",
        flag="tokenizer",
        syntax=Syntax(values.function, "a function, or its name as module:name or file.py:name"),
    )
    # Whether neither the user nor a stored model has chosen a tokenizer, so that the input may still choose one.
    tokenizer_unset: bool = field(default=False, compare=False)
