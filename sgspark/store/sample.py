"""A small sample of a run's sentences, for a store's gates. Some of it is held out of training.

Keys are uniform hashes, so the first sentences of the first shard are a fair sample of the whole input.
"""

import numpy as np
import pyarrow as pa

from sgspark.config import SamplingConfig
from sgspark.data.sentences import Sentences, in_order

SAMPLE = "sample.parquet"
NO_SAMPLE = pa.schema([("key", pa.uint64()), ("ids", pa.large_list(pa.int32())), ("held", pa.bool_())]).empty_table()
SAMPLE_TOKENS = 30_000
HELD_SHARE = 0.01  # the most that is held out
LEAST_TOKENS = 5000  # nothing is held out of a smaller input, since a hundredth of it would be too little to judge by


def take_sample(
    sentences: Sentences, counts: np.ndarray, is_new: np.ndarray, config: SamplingConfig
) -> tuple[pa.Table, Sentences]:
    """A sample of the first shard's `sentences`, in which some are marked `held`, and all that are not held."""
    # If all of a basket's pairs are drawn, they grow with the square of its length, so a long one counts for more.
    has_all_pairs = config.baskets and not config.basket_contexts
    weights = np.maximum(1, np.diff(sentences.offsets) // 10) if has_all_pairs else None
    keys, ids, offsets = sentences.in_groups(SAMPLE_TOKENS, weights)[0]
    held = (keys < np.uint64(HELD_SHARE * 2**64)) & (counts.sum() >= LEAST_TOKENS)
    # A new word must be trained somewhere, or its vector would stay random.
    sentence = np.repeat(np.arange(len(keys)), np.diff(offsets))
    words, times = np.unique(ids[held[sentence]], return_counts=True)
    never_trained = words[is_new[words] & (times == counts[words])]
    held[sentence[np.isin(ids, never_trained)]] = False
    sample = pa.table([keys, pa.LargeListArray.from_arrays(offsets, ids), held], NO_SAMPLE.schema)
    table = pa.table({"key": sentences.keys, "ids": pa.LargeListArray.from_arrays(sentences.offsets, sentences.ids)})
    is_held = np.pad(held, (0, len(table) - len(held)))  # the sample is the first rows
    return sample, in_order([table.filter(~is_held)])
