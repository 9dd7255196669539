"""Training's own loss, on text that training never saw."""

import math
from typing import Any

import numpy as np
import pyarrow as pa

from sgspark.config import TrainingConfig
from sgspark.data.triples import Triples
from sgspark.errors import InputError
from sgspark.evaluate.held_out import HeldOut, read_held_out
from sgspark.evaluate.scores import Score
from sgspark.model.embeddings import Embeddings
from sgspark.process import settings_restored

GROUP_IDS = 1 << 22  # drawn at once
STEP_VALUES = 1 << 19  # gathered at once, so that they stay in the cache


@settings_restored()
def held_out_loss(model: Embeddings, corpus: HeldOut, **reading: Any) -> Score:
    """The mean loss per pair, beside an untrained model's, with triples drawn by the model's settings and seed.

    `reading` is settings for the input, such as `encoding`, which win over the model's own.
    """
    from sgspark.data.drawing import Drawer  # these load Numba, which no other score needs
    from sgspark.data.sampling import SamplingTables
    from sgspark.data.sentences import encode, in_order, number_copies

    if model.output_vectors is None:
        raise InputError("the loss needs output vectors, which an imported model lacks: use another score")
    name, blocks, _ = read_held_out(model, corpus, reading)
    config, words = model.card.settings.sampling, model.vocabulary["word"].combine_chunks().cast(pa.large_string())
    drawer = Drawer(SamplingTables.of(model.counts, config), config)
    losses, pairs, known, tokens = np.zeros(2), 0, 0, 0
    for block in blocks:
        known += int(block.counts()[model.rows_of(block.words.to_pylist()) >= 0].sum())
        tokens += len(block.ids)
        if not len(encoded := encode([block], words, config)):
            continue
        sentences = in_order(list(number_copies([encoded])))
        ids_per_token = np.diff(sentences.offsets).clip(max=2 * config.reach) + config.negatives
        for triples in (drawer.draw(group, 0) for group in sentences.in_groups(GROUP_IDS, ids_per_token)):
            losses += summed_loss(model.vectors, model.output_vectors, triples, model.card.settings.training)
            pairs += triples.pairs
    loss, untrained = (losses / max(1, pairs)).tolist()
    return Score(
        name, "loss", loss if pairs else None, known, tokens, "tokens", {"untrained": untrained} if pairs else {}
    )


def summed_loss(
    inputs: np.ndarray, outputs: np.ndarray, triples: Triples, config: TrainingConfig
) -> tuple[float, float]:
    """The loss that the kernels would report for `triples`, and what it would be with outputs of zero."""
    exact = config.objective == "softmax"
    targets = np.column_stack([triples.centers, triples.negatives])
    counted = targets != targets[:, :1]  # a negative that equals the center is masked
    counted[:, 0] = True
    widths, loss = np.diff(triples.offsets), 0.0
    for width in np.unique(widths).tolist():  # triples with as many contexts make one stack of matrix products
        alike = np.flatnonzero(widths == width)
        step = max(1, STEP_VALUES // (inputs.shape[1] * (width + targets.shape[1]) + exact * width * len(outputs)))
        for rows in np.split(alike, np.arange(step, len(alike), step)):
            x = inputs[triples.contexts[triples.offsets[rows, None] + np.arange(width)]]
            x = x.mean(axis=1, keepdims=True) if config.architecture == "cbow" else x
            scores = x @ outputs[targets[rows]].swapaxes(1, 2)  # [rows, contexts or their one mean, 1 + k]
            if exact:
                logits = x.reshape(-1, x.shape[2]) @ outputs.T
                most = logits.max(axis=1)
                terms = most + np.log(np.exp(logits - most[:, None]).sum(axis=1)) - scores[:, :, 0].ravel()
            else:
                scores[:, :, 0] *= -1
                terms = (np.maximum(scores, 0) + np.log1p(np.exp(-abs(scores)))) * counted[rows, None]
            loss += float(terms.sum(dtype=np.float64)) * width / x.shape[1]
    return loss, triples.pairs * math.log(len(outputs)) if exact else int(counted.sum(axis=1) @ widths) * math.log(2)
