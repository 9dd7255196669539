"""A prepared folder: the vocabulary, its sampling tables, the shards, and a manifest that is written last."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sgspark.config import Config
from sgspark.data.corpus import COMPANIONS, VOCABULARY, Corpus, write_vocabulary
from sgspark.data.count_classes import CountClasses
from sgspark.data.drawing import Drawer
from sgspark.data.sampling import SamplingTables
from sgspark.data.shards import Shard, ShardReader, reporting_damage
from sgspark.errors import InputError
from sgspark.io.checksums import FileDigest, read_checked
from sgspark.io.contents import PREPARED
from sgspark.io.location import Location
from sgspark.option_names import option
from sgspark.text.phrases import PHRASES

MANIFEST, TABLES = PREPARED.manifest, "sampling.parquet"
BATCH_WORDS = 1 << 18  # a worker reads the vocabulary's tables so many rows at a time


@dataclass(frozen=True)
class Prepared:
    fingerprint: str  # of the input and of the settings that the shards depend on
    settings: Config
    corpus: Corpus
    words: int
    vocabulary: FileDigest
    shards: list[Shard]
    phrases: FileDigest | None = None
    companions: FileDigest | None = None

    def epoch(self, epoch: int) -> list[Shard]:
        return sorted(shard for shard in self.shards if shard.epoch == epoch)

    def check_files(self, folder: Location, epochs: int) -> None:
        """Find a missing or truncated file now, not hours into training."""
        digests = {VOCABULARY: self.vocabulary, PHRASES: self.phrases, COMPANIONS: self.companions}
        for name, digest in digests.items():
            if digest:
                read_checked(folder / name, digest)
        for epoch in range(epochs):
            files = {folder / shard.path: shard.bytes for shard in self.epoch(epoch)}
            sizes = {info.path: info.size for parent in {file.parent for file in files} for info in parent.entries()}
            for file, size in files.items():
                if sizes.get(file.path) != size:
                    raise InputError(f"the shard {file} is missing or cut short: prepare the corpus again")

    def read_counts(self, folder: Location) -> np.ndarray:
        content = read_checked(folder / VOCABULARY, self.vocabulary)
        return pq.ParquetFile(content).read(["count"])["count"].to_numpy()

    def read_classes(self, folder: Location) -> CountClasses:
        parquet = pq.ParquetFile(read_checked(folder / VOCABULARY, self.vocabulary))
        batches = parquet.iter_batches(BATCH_WORDS, columns=["count"], use_threads=False)
        return CountClasses.joined([CountClasses.of(batch["count"].to_numpy()) for batch in batches])

    def reader(self, folder: Location) -> ShardReader:
        sampling = self.settings.sampling
        drawer = Drawer(_read_tables(folder / TABLES, self.words), sampling) if sampling.shards == "tokens" else None
        return ShardReader(folder, self.words, sampling.negatives, drawer)


def _read_tables(file: Location, words: int) -> Iterator[SamplingTables]:
    with reporting_damage(file):
        parquet = pq.ParquetFile(file.open(), page_checksum_verification=True)
        for batch in parquet.iter_batches(BATCH_WORDS, use_threads=False):
            tables = SamplingTables(*(batch[name].to_numpy() for name in SamplingTables._fields))
            if parquet.metadata.num_rows != words or tables.alias.view(np.uint32).max() >= words:
                raise ValueError("it is another vocabulary's")
            yield tables


def write_tables(folder: Location, vocabulary: pa.Table, tables: SamplingTables) -> FileDigest:
    with (folder / TABLES).writing() as stream:
        pq.write_table(pa.table(tables._asdict()), stream, write_page_checksum=True)
    return write_vocabulary(folder, vocabulary)


def check_trainable(shards: list[Shard]) -> None:
    if not any(shard.triples for shard in shards):
        raise InputError(
            f"subsampling left no two words in a sentence: raise {option('sample')}, "
            f"or turn it off with {option('sample', 0)}"
        )
