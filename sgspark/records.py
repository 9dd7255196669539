"""What prepared folders and models both record: the corpus, the vocabulary, checksums and how training went."""

from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from sgspark.errors import InputError
from sgspark.storage import Location

VOCABULARY = "vocab.parquet"


@dataclass(frozen=True)
class Corpus:
    """What was read, and what became of it. The sums add up:

    tokens = known_tokens + dropped_tokens
    rows + cuts = sentences + dropped_rows      for text and arrays
    rows = tokens + dropped_rows                for events
    """

    files: int
    sentences: int  # rows with a token in them, or sessions
    tokens: int
    distinct_words: int
    known_tokens: int  # tokens of the words in the vocabulary
    tokenized: bool  # false if the tokens came ready, in an array column or as events
    rows: int | None = None  # lines, records or events. None: this field and those below were not recorded
    cuts: int = 0  # made in very long rows
    dropped_rows: dict[str, int] = field(default_factory=dict)  # by reason
    dropped_tokens: dict[str, int] = field(default_factory=dict)
    lone_tokens: int = 0  # known tokens that make no pair, since their sentence has no other
    columns: list[str] = field(default_factory=list)  # those that were read

    def describe(self) -> str:
        """A line on what was read, and one each on any rows and tokens that were dropped."""
        rows = "" if self.rows is None else f" from {_some(self.rows, 'row')}"
        files = f" of {_some(self.files, 'file')}" if self.files else ""
        columns = f" (column{'s' * (len(self.columns) > 1)} {', '.join(self.columns)})" if self.columns else ""
        read = f"Read {_some(self.tokens, 'token')} in {_some(self.sentences, 'sentence')}{rows}{files}{columns}"
        dropped = {"row": self.dropped_rows, "token": self.dropped_tokens}
        return "\n".join([read, *(f"Dropped {by_reason(counts, unit)}" for unit, counts in dropped.items() if counts)])


def by_reason(counts: dict[str, int], unit: str) -> str:
    reasons = ", ".join(f"{reason.replace('_', ' ')} {count:,}" for reason, count in counts.items())
    return f"{_some(sum(counts.values()), unit)}: {reasons}"


def _some(count: int, unit: str) -> str:
    return f"{count:,} {unit}{'s' * (count != 1)}"


@dataclass(frozen=True)
class Setup:
    device: str
    kernel: str
    workers: int
    threads: int  # of each worker

    def describe(self) -> str:
        threads = f" of {self.threads} threads" if self.threads > 1 else ""
        return f"{self.workers} worker{'s' * (self.workers > 1)}{threads}, device {self.device}, kernel {self.kernel}"


@dataclass(frozen=True)
class Status(Setup):
    """A run in progress."""

    done: float  # from 0 to 1
    seconds: float
    loss: float  # mean per pair, in the latest round


@dataclass(frozen=True)
class Training(Setup):
    """A finished run."""

    triples: int
    pairs: int
    rounds: int
    traffic: float  # what each worker merged with the others, in model sizes
    seconds: float
    kernel_seconds: float  # the first worker's, in its busiest thread of each round
    merge_seconds: float  # the first worker's, waiting included
    checkpoint_seconds: float
    peak_memory: int  # the first worker's resident bytes
    epoch_loss: list[float | None]  # mean loss per pair, if the epoch had any
    loss_curve: list[tuple[float, float]]  # (epochs done, mean loss per pair since the last point)


@dataclass(frozen=True)
class FileDigest:
    bytes: int
    xxh3: str


def read_checked(file: Location, digest: FileDigest) -> pa.Buffer:
    remedy = f"restore {file.parent} from a copy, or make it again"
    if not file.exists():
        raise InputError(f"{file} is missing: {remedy}")
    content = file.read(mapped=True)
    if content.size != digest.bytes:
        raise InputError(f"{file} has {content.size:,} bytes where {digest.bytes:,} were written: {remedy}")
    if xxhash.xxh3_64_hexdigest(content) != digest.xxh3:
        raise InputError(f"{file} fails its checksum: {remedy}")
    return content


def write_vocabulary(folder: Location, vocabulary: pa.Table) -> FileDigest:
    return write_table(folder / VOCABULARY, vocabulary)


def read_table(file: Location, digest: FileDigest) -> pa.Table:
    return pq.ParquetFile(read_checked(file, digest)).read()


def write_table(file: Location, table: pa.Table) -> FileDigest:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, use_dictionary=False, store_schema=False)
    content = sink.getvalue()
    file.write(content)
    return FileDigest(content.size, xxhash.xxh3_64_hexdigest(content))
