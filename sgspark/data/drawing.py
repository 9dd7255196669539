"""The generator of triples: subsampling, then windows, then negatives.

Each step draws from its own stream, which depends on a sentence's key and the epoch alone. Shards of tokens store
those keys in place of the triples, so what this module draws is part of the file format.

Unsigned indices spare Numba's test for negative ones. Choices are made by arithmetic and copies have a fixed size,
because the CPU could not predict the branches.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from sgspark.config import SamplingConfig
from sgspark.data.sampling import SamplingTables
from sgspark.data.sentences import Sentences
from sgspark.data.triples import Triples, read_only
from sgspark.hashing import mix, next_random, u64, wide_product
from sgspark.jit import jit

CHUNK = 8  # ids in one copy


class Drawer:
    def __init__(self, tables: SamplingTables | Iterable[SamplingTables], config: SamplingConfig) -> None:
        """`tables` may come in runs of words, so that a worker never holds them whole."""
        self._config = config
        keep: list[np.ndarray] = []
        slots, words = [], 0
        for part in [tables] if isinstance(tables, SamplingTables) else tables:
            # Only the first few words are thinned. The last entry stands for all the rest, so the table stays in cache.
            if thinned := np.flatnonzero(part.keep < 1).max(initial=-1) + 1:
                keep += [np.ones(words - sum(map(len, keep))), part.keep[:thinned]]
            # A slot's chance above its alias, so that a draw costs one cache miss
            accept = np.minimum(part.accept.astype(np.float64) * 2**32, 2**32 - 1).astype(u64)
            slots.append(accept << u64(32) | part.alias.astype(u64))
            words += len(part.keep)
        self._keep = (np.concatenate([*keep, [1]]) * 2.0**63).astype(u64)
        self._slots = np.concatenate(slots)

    def count(self, sentences: Sentences, epoch: int) -> int:
        """The size of what `draw` would give."""
        ends = self._subsample(sentences, epoch)[1]
        return int(ends[-1] - (np.count_nonzero(np.diff(ends)) if self._config.direction == "forward" else 0))

    def draw(self, sentences: Sentences, epoch: int) -> Triples:
        keys, (kept, ends) = read_only(sentences.keys), self._subsample(sentences, epoch)
        size, lengths, is_forward = ends[-1], np.diff(ends), self._config.direction == "forward"
        offsets, negatives = np.empty(size + 1, np.int32), np.empty((size, self._config.negatives), np.int32)
        if self._config.baskets:
            most = self._config.mean_contexts
            contexts = np.empty(lengths @ np.minimum(lengths, most), np.int32)
            _basket_contexts(keys, epoch, kept, ends, most, offsets, contexts)
        else:
            window = self._config.window
            contexts = np.empty(lengths @ np.minimum(lengths, 2 * window) + CHUNK, np.int32)
            _windows(keys, epoch, kept, ends, window, is_forward, offsets, contexts)
        _negatives(keys, epoch, ends * self._config.negatives, read_only(self._slots), negatives.ravel())
        triples = Triples(kept[:size], offsets, contexts[: offsets[-1]], negatives)
        if is_forward:  # nothing predicts a sentence's first word
            triples = triples.take(np.flatnonzero(np.diff(offsets)))
        return triples

    def _subsample(self, sentences: Sentences, epoch: int) -> tuple[np.ndarray, np.ndarray]:
        """The tokens that are kept, followed by room for a copy to overrun, and the sentences' bounds among them."""
        keys, ids, offsets = map(read_only, sentences)
        kept = np.empty(len(ids) + CHUNK, np.int32)
        ends = np.zeros(len(offsets), np.int64)
        most = self._config.basket_size if self._config.baskets else None
        _subsample(keys, epoch, ids, offsets, read_only(self._keep), most or len(ids), kept, ends)
        return kept, ends


@jit
def _subsample(keys, epoch, ids, offsets, keep, most, kept, ends):  # type: ignore[no-untyped-def]
    for s in range(len(keys)):
        state, size = mix(keys[s], 3 * epoch), ends[s]
        length = offsets[s + 1] - offsets[s]
        for i in range(offsets[s], offsets[s + 1]):
            state, random = next_random(state)
            if length > most:
                if wide_product(random, u64(length))[0] >= u64(most):
                    continue
                state, random = next_random(state)
            word = kept[u64(size)] = ids[u64(i)]
            size += random >> u64(1) < keep[u64(min(word, len(keep) - 1))]
        ends[s + 1] = size if size > ends[s] + 1 else ends[s]


@jit
def _windows(keys, epoch, kept, ends, window, is_forward, offsets, contexts):  # type: ignore[no-untyped-def]
    pairs = offsets[0] = 0
    for s in range(len(keys)):
        state, first, last = mix(keys[s], 3 * epoch + 1), ends[s], ends[s + 1] - 1
        for i in range(first, last + 1):
            state, random = next_random(state)
            reach = 1 + np.int64(wide_product(random, u64(window))[0])
            before, after = min(reach, i - first), 0 if is_forward else min(reach, last - i)
            _copy_chunk(contexts, pairs, kept, i - before)
            for j in range(CHUNK, before, CHUNK):
                _copy_chunk(contexts, pairs + j, kept, i - before + j)
            pairs += before
            _copy_chunk(contexts, pairs, kept, i + 1)
            for j in range(CHUNK, after, CHUNK):
                _copy_chunk(contexts, pairs + j, kept, i + 1 + j)
            pairs += after
            offsets[u64(i + 1)] = pairs


@jit
def _basket_contexts(keys, epoch, kept, ends, most, offsets, contexts):  # type: ignore[no-untyped-def]
    """Each item takes `most` of the others in its basket, or all if there are no more, so a basket counts by its size.

    The others are cut into `most` equal stretches, and one is drawn from each. Every one has the same chance, because
    the first stretch starts at a random place.
    """
    pairs = offsets[0] = 0
    for s in range(len(keys)):
        state, first, others = mix(keys[s], 3 * epoch + 1), ends[s], ends[s + 1] - ends[s] - 1
        for i in range(first, ends[s + 1]):
            state, random = next_random(state)
            shift = np.int64(wide_product(random, u64(others))[0])
            for j in range(min(most, others)):
                other = j
                if others > most:
                    state, random = next_random(state)
                    start, stop = j * others // most, (j + 1) * others // most
                    other = (shift + start + np.int64(wide_product(random, u64(stop - start))[0])) % others
                contexts[u64(pairs)] = kept[u64(first + other + (first + other >= i))]
                pairs += 1
            offsets[u64(i + 1)] = pairs


@jit
def _negatives(keys, epoch, ends, slots, negatives):  # type: ignore[no-untyped-def]
    for s in range(len(keys)):
        state = mix(keys[s], 3 * epoch + 2)
        for i in range(ends[s], ends[s + 1]):
            state, random = next_random(state)
            slot, fraction = wide_product(random, u64(len(slots)))
            entry = slots[slot]
            negatives[u64(i)] = slot ^ ((slot ^ entry) & -u64(fraction >= entry))  # the alias is in the low bits


@intrinsic
def _copy_chunk(_: Any, target: Any, at: Any, source: Any, start: Any) -> Any:
    """target[at : at + CHUNK] = source[start : start + CHUNK], as one load and one store."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def pointer(kind: Any, array: Any, index: Any) -> Any:
            item = builder.gep(context.make_array(kind)(context, builder, array).data, [index])
            return builder.bitcast(item, ir.VectorType(ir.IntType(32), CHUNK).as_pointer())

        builder.store(builder.load(pointer(source, *values[2:]), align=4), pointer(target, *values[:2]), align=4)
        return context.get_dummy_value()

    return types.void(target, types.int64, source, types.int64), generate
