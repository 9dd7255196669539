"""The held-out pairs that a store keeps for its gates, and a model's loss on pairs.

A row is a `center` and its `contexts`: one for skip-gram, and a window in no order for CBOW. Sentences are not kept,
since a store has readers who may not see the corpus. The table is a reservoir sample. A row's `place` is a random
priority, scaled by the share of its run's input that was sampled, so the rows of lowest place are a uniform sample of
all runs so far. Its `age` is the number of runs since it was drawn.
"""

import dataclasses
import itertools
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sgspark.config import Config
from sgspark.data.drawing import Drawer
from sgspark.data.sampling import SamplingTables, noise_shares
from sgspark.data.sentences import in_order
from sgspark.data.triples import Triples
from sgspark.evaluate.loss import summed_loss
from sgspark.model.embeddings import Embeddings
from sgspark.store.alignment import SharedWords
from sgspark.store.running_counts import positions_in
from sgspark.store.warm import matrices_of

SCHEMA = pa.schema(
    [("place", pa.float64()), ("center", pa.string()), ("contexts", pa.list_(pa.string())), ("age", pa.int32())]
)
MOST_PAIRS = 50_000
MOST_SOFTMAX_ROWS = 4000  # each costs a product with the whole vocabulary
LEAST_ROWS = 50  # fewer give no estimate
FOLDS = 10  # their spread gives an estimate's standard error
MARGIN_ERRORS = 2  # standard errors, which a gate allows the candidate wherever a sample decides
SENTENCE_SHARE = 0.02  # the most of a sample's tokens that one sentence may keep
SHORT_SENTENCE = 20  # tokens. A sentence of this length is never cut.


class Estimate(NamedTuple):
    mean: float
    error: float  # the standard error of the mean

    @classmethod
    def of(cls, folds: np.ndarray) -> "Estimate":
        return cls(float(folds.mean()), float(folds.std(ddof=1) / np.sqrt(len(folds))))


def same_task(a: Config, b: Config) -> bool:
    """Whether two models were trained to predict the same thing, so that their losses can be compared."""
    sampling = [
        dataclasses.replace(config.sampling, epochs=1, seed=0, shards="tokens", automatic=()) for config in (a, b)
    ]
    training = [(config.training.architecture, config.training.objective) for config in (a, b)]
    return sampling[0] == sampling[1] and training[0] == training[1]


def draw_pairs(sample: pa.Table, vocabulary: pa.Table, config: Config) -> pa.Table:
    """From the sentences of `sample`, whose ids are rows of `vocabulary`, as training draws them."""
    if not len(sample):
        return SCHEMA.empty_table()
    counts, sentences = vocabulary["count"].to_numpy(), in_order([sample.select(["key", "ids"])])
    sentences = sentences._replace(offsets=sentences.offsets.astype(np.int64))
    triples = Drawer(SamplingTables.of(counts, config.sampling), config.sampling).draw(sentences, 0)
    centers, offsets = triples.centers, triples.offsets
    if config.training.architecture == "skipgram":
        centers, offsets = np.repeat(centers, np.diff(offsets)), np.arange(triples.pairs + 1, dtype=np.int32)
    places = np.random.default_rng(int(sentences.keys[0])).random(len(centers)) * len(sentences.ids) / counts.sum()
    rows = _reservoir_rows(places, np.diff(offsets))
    lists = pa.ListArray.from_arrays(offsets, triples.contexts).take(rows)
    ids, words = lists.flatten().to_numpy(), vocabulary["word"].combine_chunks()
    ids = ids[np.lexsort((ids, lists.value_parent_indices().to_numpy()))]  # hides the order of each window
    contexts = pa.ListArray.from_arrays(lists.offsets, words.take(ids).cast(pa.string()))
    center_words = words.take(centers[rows]).cast(pa.string())
    ages = np.zeros(len(rows), np.int32)
    return pa.table([places[rows], center_words, contexts, ages], SCHEMA)


def cut_long_sentences(sample: pa.Table) -> pa.Table:
    """`sample` with its longest sentences cut short, so that one very large order cannot dominate the measure."""
    tokens = len(pc.list_flatten(sample["ids"]))
    longest = max(SHORT_SENTENCE, int(SENTENCE_SHARE * tokens))
    return pa.table({"key": sample["key"], "ids": pc.list_slice(sample["ids"], 0, longest)})


def merge_pairs(old: pa.Table, new: pa.Table, decay: float, words: pa.ChunkedArray) -> pa.Table:
    """The next version's pairs. Older ones fade as counts do, and those with a word outside `words` are dropped."""
    places, ages = np.minimum(1, old["place"].to_numpy() / decay), old["age"].to_numpy() + 1
    old = pa.table([places, old["center"], old["contexts"], ages], SCHEMA.names).cast(SCHEMA)
    table = pa.concat_tables([old, new]).combine_chunks()
    _, _, is_known = _ids(table, words)
    table = table.filter(is_known)
    return table.take(_reservoir_rows(table["place"].to_numpy(), pc.list_value_length(table["contexts"]).to_numpy()))


def _reservoir_rows(places: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """The rows of lowest place that hold `MOST_PAIRS` between them. `widths` is each row's number of pairs."""
    order = np.argsort(places, kind="stable")
    return order[np.cumsum(widths[order]) <= MOST_PAIRS]


def _ids(table: pa.Table, words: pa.ChunkedArray) -> tuple[np.ndarray, pa.ListArray, np.ndarray]:
    """The rows in `words` of the centers and of the contexts, and which of the table's rows have no other word."""
    lists = table["contexts"].combine_chunks()
    found = positions_in(pa.concat_arrays([table["center"].combine_chunks(), lists.flatten()]), words)
    centers, contexts = np.split(found, [len(table)])
    is_known = centers >= 0
    is_known[lists.value_parent_indices().to_numpy()[contexts < 0]] = False
    return centers, pa.ListArray.from_arrays(lists.offsets, contexts), is_known


def _triples(table: pa.Table, vocabulary: pa.Table, config: Config) -> Triples | None:
    """The rows whose words are all in `vocabulary`, with negatives from it. None if they are too few to judge by."""
    centers, contexts, is_known = _ids(table, vocabulary["word"])
    rows = np.flatnonzero(is_known)
    if config.training.objective == "softmax":
        rows = rows[:MOST_SOFTMAX_ROWS]
    if len(rows) < LEAST_ROWS:
        return None
    shares = noise_shares(vocabulary["count"].to_numpy(), config.sampling.exponent)
    negatives = np.random.default_rng(0).choice(len(shares), (len(rows), config.sampling.negatives), p=shares)
    lists = contexts.take(rows)
    return Triples(centers[rows], lists.offsets.to_numpy(), lists.flatten().to_numpy(), negatives)


def _losses(model: Embeddings, triples: Triples) -> np.ndarray:
    """The mean loss per pair in each fold."""
    cuts = np.linspace(0, triples.size, FOLDS + 1).astype(int)
    folds = itertools.starmap(triples.slice, itertools.pairwise(cuts))
    inputs, outputs = matrices_of(model)
    training = model.card.settings.training
    return np.array([summed_loss(inputs, outputs, fold, training)[0] / fold.pairs for fold in folds])


def compare_losses(
    old: Embeddings, new: Embeddings, shared: SharedWords, table: pa.Table
) -> tuple[float, Estimate] | None:
    """The old model's loss, and how much higher the new one's is, on the very same pairs and negatives."""
    if not (triples := _triples(table, old.vocabulary.take(shared.old), old.card.settings)):
        return None
    centers, offsets, contexts, negatives = triples
    before, after = (
        _losses(model, Triples(rows[centers], offsets, rows[contexts], rows[negatives]))
        for model, rows in zip((old, new), shared, strict=True)
    )
    return float(before.mean()), Estimate.of(after - before)


def structure(model: Embeddings, table: pa.Table) -> Estimate | None:
    """How much higher the loss is when the centers are shuffled. It is zero for words in random order."""
    if not (triples := _triples(table, model.vocabulary, model.card.settings)):
        return None
    shuffled = triples._replace(centers=np.random.default_rng(0).permutation(triples.centers))
    return Estimate.of(_losses(model, shuffled) - _losses(model, triples))


def recurrence(sample: pa.Table) -> Estimate | None:
    """The log of how much more often adjacent words recur in the sentences of `sample` than in their tokens shuffled.

    It needs no model, and does not grow with the sample. None if the sample is too small for chance to repeat a pair.
    """
    sentences = sample["ids"].combine_chunks()
    ids, sentence = sentences.flatten().to_numpy().astype(np.int64), sentences.value_parent_indices().to_numpy()
    is_pair = sentence[1:] == sentence[:-1]

    def recurring(tokens: np.ndarray) -> int:
        lower, higher = np.minimum(tokens[1:], tokens[:-1]), np.maximum(tokens[1:], tokens[:-1])
        _, times = np.unique((lower << 32 | higher)[is_pair], return_counts=True)
        return int((times * (times - 1) // 2).sum())

    random = np.random.default_rng(0)
    by_chance = np.array([recurring(random.permutation(ids)) for _ in range(FOLDS)])
    if not by_chance.all():
        return None
    logs = np.log(max(1, recurring(ids)) / by_chance)
    return Estimate(float(logs.mean()), float(logs.std(ddof=1)))  # the sample is one draw, as each shuffle is
