"""Training's own loss, on text that training never saw."""

import math
from typing import Any

import numpy as np

from sgspark.config import TrainingConfig
from sgspark.data.triples import Triples
from sgspark.errors import InputError
from sgspark.evaluate.held_out import HeldOut, HeldOutTokens, read_held_out
from sgspark.evaluate.scores import Score
from sgspark.io.mapped_files import take_rows
from sgspark.model.embeddings import Embeddings
from sgspark.process import settings_restored

GROUP_IDS = 1 << 22  # ids of triples that are drawn at once
STEP_VALUES = 1 << 19  # weights that are gathered at once: few enough to stay in the cache


@settings_restored()
def held_out_loss(model: Embeddings, corpus: HeldOut, **reading: Any) -> Score:
    """The mean loss per pair, beside an untrained model's, with triples drawn by the model's settings and seed.

    `reading` is settings for the input, such as `encoding`, which win over the model's own.
    """
    if model.output_vectors is None:
        raise InputError("the loss needs output vectors, which an imported model lacks: use another score")
    return loss_on(model, read_held_out(model, corpus, reading))


def loss_on(model: Embeddings, held_out: HeldOutTokens) -> Score:
    from sgspark.data.drawing import Drawer  # these load Numba, which no other score needs
    from sgspark.data.sampling import SamplingTables
    from sgspark.data.sentences import encode, in_order, number_copies
    from sgspark.data.word_index import WordIndex

    model = model.as_trained
    assert model.output_vectors is not None
    config = model.card.settings.sampling
    words = WordIndex.of(model.vocabulary["word"])
    drawer = Drawer(SamplingTables.of(model.counts, config), config)
    losses = np.zeros(2)  # the model's, and an untrained one's
    pairs = known = tokens = 0
    for block in held_out.blocks:
        known += int(block.counts()[words.find(block.words) >= 0].sum())
        tokens += len(block.ids)
        encoded = encode([block], words, config)
        if not len(encoded):
            continue
        sentences = in_order(list(number_copies([encoded])))
        ids_per_token = np.diff(sentences.offsets).clip(max=2 * config.reach) + config.negatives
        for group in sentences.in_groups(GROUP_IDS, ids_per_token):
            triples = drawer.draw(group, 0)
            losses += summed_loss(model.vectors, model.output_vectors, triples, model.card.settings.training)
            pairs += triples.pairs
    if not pairs:
        return Score(held_out.name, "loss", value=None, covered=known, total=tokens, units="tokens")
    loss, untrained = (losses / pairs).tolist()
    beside = {"untrained": untrained}
    return Score(held_out.name, "loss", value=loss, covered=known, total=tokens, units="tokens", beside=beside)


def summed_loss(
    inputs: np.ndarray, outputs: np.ndarray, triples: Triples, config: TrainingConfig
) -> tuple[float, float]:
    """The loss that the kernels would report for `triples`, and what it would be with outputs of zero."""
    is_softmax = config.objective == "softmax"
    targets = np.column_stack([triples.centers, triples.negatives])
    counted = targets != targets[:, :1]  # a negative that equals the center is masked
    counted[:, 0] = True
    widths, loss = np.diff(triples.offsets), 0.0
    for width in np.unique(widths).tolist():  # triples with as many contexts make one stack of matrix products
        alike = np.flatnonzero(widths == width)
        values_per_triple = inputs.shape[1] * (width + targets.shape[1])
        if is_softmax:
            values_per_triple += width * len(outputs)
        step = max(1, STEP_VALUES // values_per_triple)
        for rows in np.split(alike, np.arange(step, len(alike), step)):
            x = take_rows(inputs, triples.contexts[triples.offsets[rows, None] + np.arange(width)])
            if config.architecture == "cbow":
                x = x.mean(axis=1, keepdims=True)
            scores = x @ take_rows(outputs, targets[rows]).swapaxes(1, 2)  # [rows, contexts or their one mean, 1 + k]
            if is_softmax:
                logits = x.reshape(-1, x.shape[2]) @ outputs.T
                most = logits.max(axis=1)
                terms = most + np.log(np.exp(logits - most[:, None]).sum(axis=1)) - scores[:, :, 0].ravel()
            else:
                scores[:, :, 0] *= -1
                terms = (np.maximum(scores, 0) + np.log1p(np.exp(-abs(scores)))) * counted[rows, None]
            loss += float(terms.sum(dtype=np.float64)) * width / x.shape[1]
    if is_softmax:
        return loss, triples.pairs * math.log(len(outputs))
    return loss, int(counted.sum(axis=1) @ widths) * math.log(2)
