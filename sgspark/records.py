"""What prepared folders and models both record: the corpus, the vocabulary, checksums and how training went."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from sgspark.errors import InputError
from sgspark.storage import Location

VOCABULARY = "vocab.parquet"


@dataclass(frozen=True)
class Corpus:
    files: int
    sentences: int  # lines or rows with a token in them
    tokens: int
    distinct_words: int
    known_tokens: int  # tokens of the words in the vocabulary
    tokenized: bool  # false if the tokens came ready, in an array column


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
    sink = pa.BufferOutputStream()
    pq.write_table(vocabulary, sink, use_dictionary=False, store_schema=False)
    content = sink.getvalue()
    (folder / VOCABULARY).write(content)
    return FileDigest(content.size, xxhash.xxh3_64_hexdigest(content))
