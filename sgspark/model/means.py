"""The mean vectors of many texts or lists of tokens at once."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sgspark.ragged import weighted_sums
from sgspark.text.tokenizer import ready_tokens, tokenize

if TYPE_CHECKING:
    from sgspark.model.embeddings import Embeddings

AddUp = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def mean_vectors(model: "Embeddings", rows: pa.Array, add_up: AddUp = weighted_sums) -> tuple[np.ndarray, np.ndarray]:
    """For each row of text or tokens, the mean vector of the words that have one, or zeros. And their number."""
    is_text = pa.types.is_string(rows.type) or pa.types.is_large_string(rows.type)
    tokens = tokenize(rows, model.card.tokenizer) if is_text and model.card.tokenizer else ready_tokens(rows)
    if not is_text and model.card.tokenizer:  # as in `embed`, the item `Bag!` is the word `bag`
        is_unknown = pa.array(model.rows_of_array(tokens.words) < 0)
        respelled = pa.array(map(model.respelled, tokens.words.filter(is_unknown).to_pylist()), pa.large_string())
        tokens = tokens._replace(words=pc.replace_with_mask(tokens.words, is_unknown, respelled))
    tokens = model.with_phrases(tokens)
    matrix, places = model.vectors, model.rows_of_array(tokens.words)
    if model.has_subwords and len(unknown := np.flatnonzero(places < 0)):
        assert model.parts
        known = model.parts.known(model.parts.of_words(tokens.words.take(unknown).to_pylist()))
        matrix = model.vectors[places]
        matrix[unknown], places = model.parts.vectors_of(known), np.arange(len(places))
        places[unknown[np.diff(known.offsets) == 0]] = -1
    ids = places[tokens.ids]
    offsets = tokens.offsets - np.searchsorted(np.flatnonzero(ids < 0), tokens.offsets)
    ids, counts = ids[ids >= 0], np.diff(offsets)
    sums = add_up(matrix, offsets, ids, np.ones(len(ids), np.float32))
    sums /= counts.clip(min=1).astype(np.float32)[:, None]
    return sums, counts
