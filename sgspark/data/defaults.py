"""The sampling settings that follow the corpus when the user leaves them unset."""

import dataclasses
import math

import numpy as np

from sgspark.config import SamplingConfig
from sgspark.data.sampling import keep_chances

USUAL_SAMPLE = 1e-3
BASKET_CONTEXTS, BASKET_SIZE = 5, 20
FEWEST_EPOCHS = 5
FEWEST_EPOCHS_OF_WALKS = 1  # they already pass each node many times

# On planted topics, in baskets of 2, 3 and 8 over 400 to 50,000 items, vectors stay random until a word has been in
# about 120 pairs, 98% of neighbours are right at 250, and the loss levels off near 500.
PAIRS_PER_WORD = 500
RARE_SHARE = 0.1  # of the tokens. The words that make it up are too rare to set the pace: they learn from the others.
MOST_EPOCHS = 100  # enough for a word at the default minimum count, with one context each time
CHEAP_TOKENS = 10**7  # a run may pass `MOST_EPOCHS` while it trains no more tokens than this
ITEM_EPOCHS = 15  # predictions go on gaining after the neighbours are right, so items take these while they are cheap


def complete_sampling(
    config: SamplingConfig,
    counts: np.ndarray,
    tokens_by_length: np.ndarray,
    are_items: bool = False,
    are_walks: bool = False,
) -> SamplingConfig:
    """`config` with a value for every setting that was left unset.

    `counts` are the vocabulary's, in falling order. `tokens_by_length[n]` is the tokens in sentences of n known words.
    """
    chosen: dict[str, float] = {}
    if config.sample is None:
        # In a small catalogue every item is frequent. This thins only those of five times the mean count, or more.
        chosen["sample"] = max(USUAL_SAMPLE, float(f"{min(1, 2 / len(counts)):.2g}"))
    if config.baskets and config.basket_contexts is None:
        chosen["basket_contexts"] = BASKET_CONTEXTS
        if config.basket_size is None:
            chosen["basket_size"] = BASKET_SIZE
    if config.epochs is None:
        needed = _epochs(dataclasses.replace(config, **chosen), counts, tokens_by_length)  # type: ignore[arg-type]
        chosen["epochs"] = max(needed, FEWEST_EPOCHS_OF_WALKS if are_walks else FEWEST_EPOCHS)
        if are_items:
            chosen["epochs"] = max(chosen["epochs"], min(ITEM_EPOCHS, CHEAP_TOKENS // int(counts.sum())))
    return dataclasses.replace(config, **chosen, automatic=(*config.automatic, *chosen))  # type: ignore[arg-type]


def _epochs(config: SamplingConfig, counts: np.ndarray, tokens_by_length: np.ndarray) -> int:
    """Enough for all but the rarest words to be in `PAIRS_PER_WORD` pairs."""
    kept = counts * keep_chances(counts, config.sample)
    kept_share = kept.sum() / counts.sum()
    others_in_sentence = (np.arange(len(tokens_by_length)) - 1).clip(min=0) * kept_share
    unthinned = np.minimum(1, (config.basket_size or np.inf) / np.arange(len(tokens_by_length)).clip(min=1))
    contexts = np.average(np.minimum(others_in_sentence, config.mean_contexts) * unthinned, weights=tokens_by_length)
    pace_setter = np.searchsorted(np.cumsum(kept), (1 - RARE_SHARE) * kept.sum())
    pairs_per_epoch = max(1, kept[pace_setter] * contexts)
    most = max(MOST_EPOCHS, CHEAP_TOKENS // int(counts.sum()))
    return min(math.ceil(PAIRS_PER_WORD / pairs_per_epoch), most)


def describe_choices(config: SamplingConfig) -> str:
    choices = ", ".join(f"{key.replace('_', ' ')} {getattr(config, key):g}" for key in sorted(config.automatic))
    return f"Chosen for this corpus: {choices}"
