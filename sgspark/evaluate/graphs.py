"""Scores of a graph's vectors: how well they tell the nodes' labels, and held-out edges from random pairs."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
from threadpoolctl import threadpool_limits

from sgspark.config import Config
from sgspark.errors import InputError
from sgspark.evaluate.scores import Score
from sgspark.io.listing import InputFile, find_files
from sgspark.io.location import PathLike
from sgspark.io.mapped_files import take_rows
from sgspark.model.embeddings import Embeddings
from sgspark.model.ranking import Ranker
from sgspark.option_names import option
from sgspark.readers.columns import normalized_name
from sgspark.readers.events import complete_rows, exact_ids
from sgspark.readers.filetypes import format_of
from sgspark.readers.lines import check_not_empty
from sgspark.readers.reader import Reader
from sgspark.readers.tables import FORMAT_MODULES
from sgspark.text.keys import Word, as_text

Pairs: TypeAlias = PathLike | Iterable[tuple[Word, Word]]
SPLITS = 3  # of the labelled nodes, whose scores are averaged
MOST_NODES = 100_000  # labelled ones. More are sampled, and so are edges.
MOST_EDGES = 100_000
MOST_LABELS = 1000
ENDS = ("source", "target")


class _Pairs(NamedTuple):
    name: str  # for the score
    first: pa.DictionaryArray
    second: pa.DictionaryArray


def node_labels(
    model: Embeddings, labels: Pairs, labelled_share: float = 0.5, columns: Sequence[str] | None = None, **reading: Any
) -> Score:
    """Micro-F1 by DeepWalk's method, beside that of always answering with the commonest labels.

    `labels` has a node and one of its labels on each row, in `columns` or else the first two. A logistic regression
    for each label learns from `labelled_share` of the nodes. Each other node gets as many labels as it really has.
    """
    if not 0 < labelled_share < 1:
        raise InputError(f"{option('labelled_share')} must be above 0 and below 1, not {labelled_share}")
    name, nodes, classes = _read_pairs(model, labels, columns, reading)
    if len(classes.dictionary) > MOST_LABELS:
        raise InputError(
            f"{name} has {len(classes.dictionary):,} different labels, and the limit is {MOST_LABELS:,}: "
            f"check that its columns are the node and then the label, or name them with {option('label_columns')}"
        )
    rows, random = model.rows_of(nodes.dictionary.to_pylist()), np.random.default_rng(0)
    known = np.flatnonzero(rows >= 0)
    chosen = random.permutation(known)[:MOST_NODES]
    places = np.full(len(rows), -1)
    places[chosen] = np.arange(len(chosen))
    place, label = places[nodes.indices.to_numpy()], classes.indices.to_numpy()
    truth = np.zeros((len(chosen), len(classes.dictionary)), bool)
    truth[place[place >= 0], label[place >= 0]] = True

    value, beside, labelled = None, {}, round(labelled_share * len(chosen))
    if 0 < labelled < len(chosen):
        vectors = take_rows(model.vectors, rows[chosen])
        splits = [np.split(random.permutation(len(chosen)), [labelled]) for _ in range(SPLITS)]
        value, macro, baseline = np.mean([_classify(vectors, truth, *split) for split in splits], axis=0).tolist()
        beside = {"macro-F1": macro, "commonest labels": baseline}
    return Score(name, "micro-F1", value, covered=len(known), total=len(rows), units="nodes", beside=beside)


def _classify(vectors: np.ndarray, truth: np.ndarray, train: np.ndarray, test: np.ndarray) -> tuple[float, ...]:
    """Micro-F1, macro-F1 and the baseline's micro-F1."""
    from sklearn.linear_model import LogisticRegression

    learned, asked = vectors[train], vectors[test]
    odds = np.empty((len(test), truth.shape[1]))
    with threadpool_limits(1):  # the products are small, and threads that wait for them take longer than the work
        for label, has_it in enumerate(truth[train].T):
            if has_it.all() or not has_it.any():
                odds[:, label] = np.inf if has_it.all() else -np.inf
            else:
                odds[:, label] = LogisticRegression(max_iter=1000).fit(learned, has_it).decision_function(asked)
    commonest = np.broadcast_to(truth[train].sum(axis=0), odds.shape)
    return *_f1_scores(odds, truth[test]), _f1_scores(commonest, truth[test])[0]


def _f1_scores(odds: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    """Micro and macro, when each node gets its likeliest labels."""
    answers = np.argsort(np.argsort(-odds, axis=1), axis=1) < truth.sum(axis=1, keepdims=True)
    hits, sizes = 2 * (answers & truth).sum(axis=0), answers.sum(axis=0) + truth.sum(axis=0)
    return hits.sum() / sizes.sum(), np.mean(hits[sizes > 0] / sizes[sizes > 0])


def held_out_edges(model: Embeddings, edges: Pairs, columns: Sequence[str] | None = None, **reading: Any) -> Score:
    """The chance (AUC) that an edge's target outscores a random node, as the model predicts them from its source.

    Beside it stand the same by cosine, and by popularity, which is how often the walks visited a node. An imported
    model has only the cosine. The edges are in `columns`, or else the model's own, or else the first two.
    """
    name, *ends = _read_pairs(model, edges, columns, reading)
    sources, targets = (model.rows_of(end.dictionary.to_pylist()).astype(int)[end.indices.to_numpy()] for end in ends)
    is_known, random = (sources >= 0) & (targets >= 0), np.random.default_rng(0)
    chosen = random.permutation(np.flatnonzero(is_known & (sources != targets)))[:MOST_EDGES]
    source, target, other = sources[chosen], targets[chosen], random.integers(len(model), size=len(chosen))
    held_out = sources[is_known] * len(model) + targets[is_known]
    is_fair = (other != source) & ~np.isin(source * len(model) + other, held_out)
    source, target, other = source[is_fair], target[is_fair], other[is_fair]

    aucs = {}
    if len(source):
        real, false = _pair_scores(model, source, target), _pair_scores(model, source, other)
        aucs = {way: float(np.mean(np.sign(real[way] - false[way]) + 1) / 2) for way in real}
    value = aucs.pop("predicted", aucs.get("cosine"))
    return Score(name, "edge AUC", value, covered=int(is_known.sum()), total=len(sources), units="edges", beside=aucs)


def _pair_scores(model: Embeddings, sources: np.ndarray, targets: np.ndarray) -> dict[str, np.ndarray]:
    first, second = take_rows(model.vectors, sources), take_rows(model.vectors, targets)
    lengths = np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1)
    scores = {"cosine": (first * second).sum(axis=1) / lengths.clip(min=1e-30)}
    if model.output_vectors is not None:
        predicted = Ranker(model, "predict").scores(first, np.arange(len(first)), targets)
        scores |= {"predicted": predicted, "popularity": model.counts[targets]}
    return scores


def _read_pairs(model: Embeddings, pairs: Pairs, columns: Sequence[str] | None, reading: Mapping[str, Any]) -> _Pairs:
    """Two columns of ids, from files or from Python. Rows that lack either are left out."""
    if not isinstance(pairs, (str, os.PathLike)):
        rows = [(as_text(first), as_text(second)) for first, second in pairs]
        ends = (pa.array([row[place] for row in rows if None not in row], pa.string()) for place in range(2))
        return _Pairs("held-out data", *(end.dictionary_encode() for end in ends))

    files, config = find_files([pairs]), Config().updated(reading)
    check_not_empty(files)
    columns = columns or _likely_columns(model, files, config)
    if len(columns) != 2:
        raise InputError(f"two columns of {pairs} are needed, not {list(columns)}: name two, with a comma between")
    reader = Reader.for_files(files, config.updated(dict(zip(ENDS, columns, strict=True))))
    blocks = reader.rows_of_splits(split for task in reader.plan(files, slots=1) for split in task)
    tables = [complete_rows(block.table, block.accounts) for block in blocks if block.table]
    chunks = ([chunk for table in tables for chunk in exact_ids(table[end], end).chunks] for end in ENDS)
    ids = (pa.chunked_array(column, pa.large_string()).combine_chunks().dictionary_encode() for column in chunks)
    return _Pairs(files[0].location.name if len(files) == 1 else f"{len(files):,} files", *ids)


def _likely_columns(model: Embeddings, files: Sequence[InputFile], config: Config) -> Sequence[str]:
    """Those that the model was trained on, or else the first two."""
    file = max(files, key=lambda file: file.size).location
    format, numbered = format_of(file, config.input), ("1", "2")
    if format == "text":
        return numbered
    names = [column.name for column in FORMAT_MODULES[format].columns(file, config.input, [""]) if column.name]
    if format in ("csv", "tsv") and names and names[0] in model:  # a node, so there is no header
        return numbered
    graph = (model.card.settings or config).graph
    own = [graph.source or "", graph.target or ""]
    return own if set(map(normalized_name, own)) <= set(map(normalized_name, names)) else names[:2]
