"""Parquet shards of triples. An epoch is its shards in order, and a shard holds one range of sentence keys."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sgspark.config import SamplingConfig
from sgspark.data.drawing import draw_triples
from sgspark.data.sampling import SamplingTables, keep_chances
from sgspark.data.sentences import Sentences
from sgspark.data.triples import Triples
from sgspark.errors import DamagedShardError
from sgspark.storage import Location

_IDS = pa.list_(pa.field("element", pa.int32(), nullable=False))  # nullable columns take a third longer to write
SCHEMA = pa.schema([("center", pa.int32(), False), ("contexts", _IDS, False), ("negatives", _IDS, False)])
# The fastest of Parquet's encodings here. An id's high bytes are mostly zero, and the split puts them together.
_ENCODING = {"column_encoding": "BYTE_STREAM_SPLIT", "compression": "lz4", "use_dictionary": False}


@dataclass(frozen=True, order=True)
class Shard:
    epoch: int
    number: int
    triples: int = 0
    pairs: int = 0
    bytes: int = 0

    @property
    def path(self) -> str:
        return f"triples/epoch={self.epoch}/shard-{self.number:05}.parquet"


def shard_count(tokens: int) -> int:
    """Shards in an epoch. Each is one task's work and fits its memory: 1 to 16 million tokens."""
    return max(min(2 ** math.ceil(math.log2(max(1, tokens / 2**20))), 1024), math.ceil(tokens / 2**24))


def estimate_triples(counts: np.ndarray, config: SamplingConfig) -> int:
    """In one epoch."""
    return round(float(counts @ keep_chances(counts, config.sample)))


def estimate_bytes(counts: np.ndarray, sentences: int, config: SamplingConfig) -> int:
    """The size of all epochs' shards, erring on the high side."""
    triples = estimate_triples(counts, config)
    contexts = min(config.window + 1, triples / max(1, sentences))
    id_bytes = math.ceil(math.log2(len(counts)) / 8 - 0.25) + 0.4  # LZ4 leaves random bytes as they are
    return int(config.epochs * triples * (1 + contexts + config.negatives) * max(1, id_bytes))


def write_shards(
    folder: Location, number: int, sentences: Sentences, tables: SamplingTables, config: SamplingConfig
) -> Iterator[Shard]:
    """Draw and write shard `number` of every epoch."""
    for epoch in range(config.epochs):
        file = folder / Shard(epoch, number).path
        size, pairs = write_triples(file, draw_triples(sentences, tables, config, epoch), config.negatives)
        yield Shard(epoch, number, size, pairs, file.info().size)


def write_triples(file: Location, batches: Iterable[Triples], k: int) -> tuple[int, int]:
    """Write each batch as a row group. Returns the numbers of triples and of pairs."""
    size = pairs = 0
    file.parent.make_folder()
    options = {"write_statistics": False, "write_page_checksum": True, "write_batch_size": 1 << 16}
    with file.writing() as stream, pq.ParquetWriter(stream, SCHEMA, **_ENCODING, **options) as writer:
        for batch in batches:
            every_k = np.arange(0, batch.negatives.size + 1, k, dtype=np.int32)
            contexts = pa.ListArray.from_arrays(batch.offsets, batch.contexts, _IDS)
            negatives = pa.ListArray.from_arrays(every_k, batch.negatives.ravel(), _IDS)
            writer.write_batch(pa.record_batch([batch.centers, contexts, negatives], schema=SCHEMA))
            size, pairs = size + batch.size, pairs + batch.pairs
    return size, pairs


def read_triples(
    folder: Location, shards: Sequence[Shard], start: int, stop: int, words: int, k: int
) -> Iterator[Triples]:
    """Triples `start` to `stop` of `shards` laid end to end, a row group at a time."""
    for shard in shards:
        if max(start, 0) < min(stop, shard.triples):
            file = folder / shard.path
            try:
                yield from _read_shard(file, shard, start, stop, words, k)
            except (OSError, ValueError, KeyError) as error:
                damaged = DamagedShardError(f"the shard {file} is damaged ({error})")
                damaged.passing = not file.is_local  # Arrow raises the same type when the network fails
                raise damaged from None
        start, stop = start - shard.triples, stop - shard.triples


def _read_shard(file: Location, shard: Shard, start: int, stop: int, words: int, k: int) -> Iterator[Triples]:
    with file.open() as stream:
        parquet = pq.ParquetFile(stream, page_checksum_verification=True)
        if parquet.metadata.num_rows != shard.triples or not parquet.schema_arrow.equals(SCHEMA):
            raise ValueError("it is not the file that was written")
        for group in range(parquet.num_row_groups):
            size = parquet.metadata.row_group(group).num_rows
            if max(start, 0) < min(stop, size):
                centers, contexts, negatives = (c.chunk(0) for c in parquet.read_row_group(group, use_threads=False))
                arrays = [array.to_numpy() for array in (centers, contexts.values, negatives.values)]
                # The kernels check no bounds. Seen as unsigned, a negative id is too large as well.
                if max(array.view(np.uint32).max(initial=0) for array in arrays) >= words:
                    raise ValueError("it holds an id outside the vocabulary")
                triples = Triples(arrays[0], contexts.offsets.to_numpy(), arrays[1], arrays[2].reshape(size, k))
                yield triples.slice(max(start, 0), min(stop, size))
            start, stop = start - size, stop - size
