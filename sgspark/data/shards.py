"""Parquet shards. An epoch is its shards in order, and a shard holds one range of sentence keys.

A shard of triples is one epoch's. A shard of tokens serves every epoch, and its reader draws the triples. In both, row
group i stands for the same sentences, so the two layouts train alike to the last bit.
"""

import contextlib
import functools
import json
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sgspark.config import SamplingConfig
from sgspark.data.drawing import Drawer
from sgspark.data.sampling import keep_chances
from sgspark.data.sentences import Sentences
from sgspark.data.triples import Triples
from sgspark.errors import DamagedShardError, SgsparkError
from sgspark.io.location import Location
from sgspark.option_names import option

GROUP_IDS = 1 << 20  # the triples of a row group have about this many ids
MOST_TRIPLE_BYTES = 4 * 10**9  # bytes. Past this, a run that was not told which shards to write takes tokens.
_IDS = pa.list_(pa.field("element", pa.int32(), nullable=False))  # nullable columns take a third longer to write
SCHEMAS = {
    "triples": pa.schema([("center", pa.int32(), False), ("contexts", _IDS, False), ("negatives", _IDS, False)]),
    "tokens": pa.schema([("key", pa.uint64(), False), ("ids", _IDS, False)]),
}
SIZES = b"triples"  # a shard of tokens says under this key how many triples each row group gives in each epoch
# The fastest of Parquet's encodings here. An id's high bytes are mostly zero, and the split puts them together.
_ENCODING = {"column_encoding": "BYTE_STREAM_SPLIT", "compression": "lz4", "use_dictionary": False}
_WRITING = _ENCODING | {"write_statistics": False, "write_page_checksum": True, "write_batch_size": 1 << 16}


@dataclass(frozen=True, order=True)
class Shard:
    epoch: int
    number: int
    triples: int = 0
    bytes: int = 0
    layout: str = "triples"

    @property
    def path(self) -> str:
        epoch = f"epoch={self.epoch}/" if self.layout == "triples" else ""
        return f"{self.layout}/{epoch}shard-{self.number:05}.parquet"


def shard_count(tokens: int) -> int:
    """Shards in an epoch. Each is one task's work and fits its memory: 1 to 16 million tokens."""
    return max(min(2 ** math.ceil(math.log2(max(1, tokens / 2**20))), 1024), math.ceil(tokens / 2**24))


def estimate_triples(counts: np.ndarray, config: SamplingConfig) -> int:
    """In one epoch."""
    return round(float(counts @ keep_chances(counts, config.sample)))


def estimate_bytes(counts: np.ndarray, sentences: int, config: SamplingConfig) -> int:
    """The size of all shards, erring on the high side."""
    id_bytes = max(1, math.ceil(math.log2(len(counts)) / 8 - 0.25) + 0.4)  # LZ4 leaves random bytes as they are
    if config.shards == "tokens":
        return int(counts.sum() * id_bytes + 8 * sentences)
    triples = estimate_triples(counts, config)
    contexts = min(config.mean_contexts, triples / max(1, sentences))
    return int(config.epochs * triples * (1 + contexts + config.negatives) * id_bytes)


def disk_remedy(config: SamplingConfig) -> str:
    """The first remedy for a disk that is too small, to go before the others."""
    if config.shards == "tokens":
        return ""
    return f"give {option('shards', 'tokens')}, which trains alike from far smaller shards, or "


def write_shards(
    folder: Location, number: int, sentences: Sentences, drawer: Drawer, config: SamplingConfig
) -> Iterator[Shard]:
    """Write shard `number` of every epoch."""
    if config.baskets:
        groups = sentences.in_groups(
            GROUP_IDS, np.diff(sentences.offsets).clip(max=config.mean_contexts) + config.negatives
        )
    else:
        groups = sentences.in_groups(GROUP_IDS // (2 + config.window + config.negatives))
    epochs = range(config.epochs)
    if config.shards == "tokens":
        sizes = [[drawer.count(group, epoch) for group in groups] for epoch in epochs]
        batches = ([group.keys, _lists(group.offsets, group.ids)] for group in groups)
        schema = SCHEMAS["tokens"].with_metadata({SIZES: json.dumps(sizes)})
        _, size = _write(folder / Shard(0, number, layout="tokens").path, schema, batches)
        yield from (Shard(epoch, number, sum(sizes[epoch]), size, "tokens") for epoch in epochs)
        return
    for epoch in epochs:
        batches = (_columns(drawer.draw(group, epoch)) for group in groups)
        yield Shard(epoch, number, *_write(folder / Shard(epoch, number).path, SCHEMAS["triples"], batches))


def _columns(triples: Triples) -> list[pa.Array]:
    every_k = np.arange(0, triples.negatives.size + 1, triples.negatives.shape[1], dtype=np.int32)
    return [triples.centers, _lists(triples.offsets, triples.contexts), _lists(every_k, triples.negatives.ravel())]


def _lists(offsets: np.ndarray, ids: np.ndarray) -> pa.Array:
    return pa.ListArray.from_arrays(offsets.astype(np.int32, copy=False), ids, _IDS)


def _write(file: Location, schema: pa.Schema, batches: Iterator[list[pa.Array]]) -> tuple[int, int]:
    """Write each batch of columns as a row group. Returns the numbers of rows and of bytes."""
    rows = 0
    file.parent.make_folder()
    with file.writing() as stream, pq.ParquetWriter(stream, schema, **_WRITING) as writer:
        for columns in batches:
            writer.write_batch(pa.record_batch(columns, schema=schema))
            rows += len(columns[0])
    return rows, file.info().size


class Piece(NamedTuple):
    """Triples `start` to `stop` of an epoch. Any thread may `read` them."""

    start: int
    stop: int
    read: Callable[[], Triples]


@dataclass(frozen=True)
class ShardReader:
    folder: Location
    words: int
    k: int
    drawer: Drawer | None  # for shards of tokens

    def pieces(self, shards: Sequence[Shard], start: int, stop: int, groups: int = 1) -> Iterator[Piece]:
        """Triples `start` to `stop` of `shards` laid end to end, so many row `groups` at a time."""
        end = 0
        for shard in shards:
            begin, end = end, end + shard.triples
            if max(start, begin) < min(stop, end):
                stream, metadata, sizes = self._open(shard)
                bounds = np.cumsum([begin, *sizes]).tolist()
                for group in range(0, len(sizes), groups):
                    numbers = range(group, min(group + groups, len(sizes)))
                    first, last = bounds[numbers.start], bounds[numbers.stop]
                    if wanted := range(max(start, first) - first, min(stop, last) - first):
                        read = functools.partial(self._read, shard, stream, metadata, numbers, last - first, wanted)
                        yield Piece(first + wanted.start, first + wanted.stop, read)

    def mean_contexts(self, shards: Sequence[Shard]) -> float:
        """Of a triple, judged by the first row group. Sentences are shuffled, so that is a fair sample."""
        sample = next(self.pieces(shards, 0, GROUP_IDS)).read()
        return sample.pairs / sample.size

    def _open(self, shard: Shard) -> tuple[pa.NativeFile, pq.FileMetaData, list[int]]:
        """The file, which closes with its last piece, its footer, and the triples that each row group gives."""
        with reporting_damage(self.folder / shard.path):
            parquet = pq.ParquetFile(stream := (self.folder / shard.path).open())
            metadata, groups = parquet.metadata, range(parquet.num_row_groups)
            if self.drawer:
                sizes = json.loads(metadata.metadata[SIZES])[shard.epoch]
            else:
                sizes = [metadata.row_group(group).num_rows for group in groups]
            known = parquet.schema_arrow.equals(SCHEMAS[shard.layout])
            if not known or (len(sizes), sum(sizes)) != (len(groups), shard.triples):
                raise ValueError("it is not the file that was written")
        return stream, metadata, sizes

    def _read(
        self, shard: Shard, stream: pa.NativeFile, metadata: pq.FileMetaData, groups: range, size: int, wanted: range
    ) -> Triples:
        with reporting_damage(self.folder / shard.path):
            parquet = pq.ParquetFile(stream, metadata=metadata, page_checksum_verification=True)
            table = parquet.read_row_groups(groups, use_threads=False).combine_chunks()
            first, lists, *more = (column.chunk(0) for column in table)
            offsets, ids = lists.offsets.to_numpy(), self._checked(lists.values)
            if self.drawer:
                triples = self.drawer.draw(Sentences(first.to_numpy(), ids, offsets.astype(np.int64)), shard.epoch)
            else:
                negatives = self._checked(more[0].values).reshape(size, self.k)
                triples = Triples(self._checked(first), offsets, ids, negatives)
            if triples.size != size:
                raise ValueError("it does not give the triples that were counted")
        return triples.slice(wanted.start, wanted.stop)

    def _checked(self, column: pa.Array) -> np.ndarray:
        """The kernels check no bounds. Seen as unsigned, a negative id is too large as well."""
        ids = column.to_numpy()
        if ids.view(np.uint32).max(initial=0) >= self.words:
            raise ValueError("it holds an id outside the vocabulary")
        return ids


@contextlib.contextmanager
def reporting_damage(file: Location) -> Iterator[None]:
    """Turns any failure to read `file` into an error that names it, and says whether it is damaged."""
    try:
        yield
    except (OSError, ValueError, LookupError, TypeError) as error:
        if isinstance(error, OSError) and not _proves_damaged(file):
            raise SgsparkError(f"cannot read {file} ({error}): check the storage, and run again") from None
        damaged = DamagedShardError(f"the shard {file} is damaged ({error})")
        damaged.retryable = False
        raise damaged from None


def _proves_damaged(file: Location) -> bool:
    """Arrow raises OSError for a failed checksum and for a failed network alike. Fetching first tells them apart."""
    try:
        content = file.read()
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    try:
        for _ in pq.ParquetFile(content, page_checksum_verification=True).iter_batches():
            pass
    except (OSError, ValueError):
        return True
    return False
