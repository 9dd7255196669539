"""Training's own loss, on text that training never saw."""

import math
from typing import Any

import numpy as np
import pyarrow as pa

from sgspark.data.triples import Triples
from sgspark.errors import InputError
from sgspark.evaluate.held_out import HeldOut, read_held_out
from sgspark.evaluate.scores import Score
from sgspark.model.embeddings import Embeddings

STEP_VALUES = 1 << 19  # gathered at once, so that they stay in the cache


def held_out_loss(model: Embeddings, corpus: HeldOut, **reading: Any) -> Score:
    """The mean loss per pair, beside an untrained model's, with triples drawn by the model's settings and seed.

    `reading` is settings for the input, such as `encoding`.
    """
    from sgspark.data.drawing import draw_triples  # these load Numba, which no other score needs
    from sgspark.data.sampling import SamplingTables
    from sgspark.data.sentences import encode, in_order, number_copies

    if model.output_vectors is None:
        raise InputError("the loss needs output vectors, which an imported model lacks: use another score")
    name, blocks = read_held_out(model, corpus, reading)
    config, words = model.card.settings.sampling, model.vocabulary["word"].combine_chunks().cast(pa.large_string())
    tables = SamplingTables.of(model.counts, config)
    loss, pairs, terms, known, tokens = 0.0, 0, 0, 0, 0
    for block in blocks:
        known += int(block.counts()[model.rows_of(block.words.to_pylist()) >= 0].sum())
        tokens += len(block.ids)
        if not len(sentences := encode([block], words, config)):
            continue
        for triples in draw_triples(in_order(list(number_copies([sentences]))), tables, config, epoch=0):
            summed, counted = _summed_loss(model.vectors, model.output_vectors, triples)
            loss, terms, pairs = loss + summed, terms + counted, pairs + triples.pairs
    beside = {"untrained": math.log(2) * terms / pairs} if pairs else {}
    return Score(name, "loss", loss / pairs if pairs else None, known, tokens, "tokens", beside)


def _summed_loss(inputs: np.ndarray, outputs: np.ndarray, triples: Triples) -> tuple[float, int]:
    """The loss, and the number of its terms. A negative that equals the center is masked."""
    targets = np.column_stack([triples.centers, triples.negatives])
    counted = targets != targets[:, :1]
    counted[:, 0] = True
    widths, loss = np.diff(triples.offsets), 0.0
    for width in np.unique(widths):  # triples with as many contexts make one stack of small matrix products
        alike = np.flatnonzero(widths == width)
        step = max(1, STEP_VALUES // (inputs.shape[1] * (int(width) + targets.shape[1])))
        for rows in np.split(alike, np.arange(step, len(alike), step)):
            contexts = triples.contexts[triples.offsets[rows, None] + np.arange(width)]
            scores = outputs[targets[rows]] @ inputs[contexts].swapaxes(1, 2)  # [rows, 1 + k, width]
            scores[:, 0] *= -1
            softplus = np.maximum(scores, 0) + np.log1p(np.exp(-abs(scores)))
            loss += float(softplus.sum(axis=2)[counted[rows]].sum(dtype=np.float64))
    return loss, int(counted.sum(axis=1) @ widths)
