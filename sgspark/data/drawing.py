"""The generator of triples: subsampling, then windows, then negatives."""

import itertools
from collections.abc import Iterator

import numpy as np

from sgspark.config import SamplingConfig
from sgspark.data.hashing import mix, uniform
from sgspark.data.sampling import SamplingTables
from sgspark.data.sentences import Sentences
from sgspark.data.triples import Triples, read_only
from sgspark.jit import jit

BATCH_IDS = 1 << 20  # about this many ids make a batch, which becomes a Parquet row group


def draw_triples(sentences: Sentences, tables: SamplingTables, config: SamplingConfig, epoch: int) -> Iterator[Triples]:
    """One epoch's triples, in batches. A sentence's draws depend on its key and the epoch alone."""
    keys, ids, offsets, *arrays = map(read_only, (*sentences, *tables))
    batch_tokens = BATCH_IDS // (2 + config.window + config.negatives)
    cuts = np.unique(np.append(np.searchsorted(offsets, np.arange(0, offsets[-1], batch_tokens)), len(keys)))
    for start, stop in itertools.pairwise(cuts):
        lengths = np.diff(offsets[start : stop + 1])
        tokens, most_pairs = lengths.sum(), lengths @ np.minimum(lengths, 2 * config.window)
        shapes = (tokens, tokens + 1, most_pairs + 1, (tokens, config.negatives))
        room = Triples(*(np.empty(shape, np.int32) for shape in shapes))
        batch = keys[start:stop], ids, offsets[start : stop + 1]
        if size := _draw(*batch, *arrays, config.window, epoch, np.empty(lengths.max(), np.int32), *room):
            yield room.slice(0, size)


@jit
def _draw(  # type: ignore[no-untyped-def]
    keys, ids, starts, keep, accept, alias, window, epoch, kept, centers, offsets, contexts, negatives
):
    # Unsigned indices spare Numba's test for negative ones. Choices are made by arithmetic, not by branches, which
    # the CPU could not predict.
    at = np.uint64
    size = pairs = offsets[0] = 0
    for s in range(len(keys)):
        stream, draws, length = mix(keys[s], epoch), 0, 0
        for i in range(starts[s], starts[s + 1]):
            word = kept[at(length)] = ids[at(i)]
            length += uniform(stream, draws) < keep[at(word)]
            draws += 1
        if length < 2:
            continue
        for i in range(length):
            reach = 1 + int(uniform(stream, draws) * window)
            for j in range(max(0, i - reach), min(length, i + reach + 1)):
                contexts[at(pairs)] = kept[at(j)]
                pairs += j != i
            for n in range(negatives.shape[1]):
                spot = uniform(stream, draws + 1 + n) * len(accept)
                slot = int(spot)
                negatives[at(size), n] = slot + (spot - slot >= accept[at(slot)]) * (alias[at(slot)] - slot)
            draws += 1 + negatives.shape[1]
            centers[at(size)] = kept[i]
            size += 1
            offsets[at(size)] = pairs
    return size
