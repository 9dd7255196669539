"""Training, scoring and retraining on a graph of planted groups."""

import json
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import f1_score

import sgspark
from sgspark.cli.main import main
from sgspark.evaluate.graphs import _f1_scores, held_out_edges, node_labels
from tests.graphs.edge_lists import GROUP_SIZE, NUMBERED, communities, write_edges
from tests.pipeline.toys import LOCAL, write

NODES = 8 * GROUP_SIZE
SMALL = {"dim": 16, "config": LOCAL, "quiet": True}
LABELS = [(node, node // GROUP_SIZE) for node in range(NODES)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("graph")
    sgspark.train(write_edges(communities(0), str(folder / "edges.txt")), folder / "model", **NUMBERED, **SMALL)
    return folder / "model"


@pytest.fixture
def model(folder):
    return sgspark.load(folder)


def test_the_defaults_suit_a_graph_and_neighbours_share_a_group(model, folder, monkeypatch):
    settings = model.card.settings
    assert (settings.vocabulary.min_count, settings.sampling.sample, settings.sampling.epochs) == (1, 0, 1)
    monkeypatch.setattr("sgspark.engines.selection._runs_without_spark", lambda *_: True)
    sgspark.neighbors(folder, "near", k=5, quiet=True)
    table = pq.read_table("near").to_pydict()
    assert len(table["word"]) == 5 * NODES
    assert all(
        int(a) // GROUP_SIZE == int(b) // GROUP_SIZE for a, b in zip(table["word"], table["neighbor"], strict=True)
    )


def test_every_leaf_of_a_directed_star_gets_a_vector_and_the_accounts_are_shown(capsys):
    write_edges([*(("hub", leaf) for leaf in range(300)), ("hub", 0), ("self", "self")])
    main(["train", "edges.txt", "-o", "m", "--source=1", "--target=2", "--directed", "--set", "run.engine=local"])
    assert set(sgspark.load("m").words) == {"hub", *map(str, range(300))}
    assert (
        "Read 300 edges between 301 nodes from 302 rows of 1 file (columns 1, 2)\n"
        "Rows that repeat an edge, and were merged into it: 1\n"
        "Dead ends, where walks stop: 300\n"
        "Nodes that get no vector, having only self-loops or edges of weight zero: 1\n"
        "Dropped 1 row: self loop 1\n"
        "Drew 3,010 walks, with 6,020 tokens\n"
    ) in capsys.readouterr().err


def test_attributes_place_a_node_that_has_no_edge():
    rows = "".join(f"{node},club {group}\n" for node, group in [*LABELS, ("new", 0)])
    table = write(f"id,club\n{rows}", "nodes.csv")
    model = sgspark.train(write_edges(communities(0)), "m", attributes=table, **NUMBERED, **SMALL)
    assert all(int(node) < GROUP_SIZE for node, _ in model.most_similar("new"))
    assert model.card.settings.sampling.epochs == 1


def test_tuning_is_refused():
    with pytest.raises(sgspark.InputError, match="not a graph's edges"):
        sgspark.tune(write_edges(communities(0)), "best.toml", **NUMBERED)


def test_labels_are_scored_beside_the_commonest(model):
    score = node_labels(model, [*LABELS, ("unknown", 0), (None, 0)])
    assert (score.value, score.beside["macro-F1"], score.covered, score.total) == (1, 1, NODES, NODES + 1)
    assert score.beside["commonest labels"] < 0.15
    assert node_labels(model, [(node, node % 8) for node in range(NODES)]).value < 0.2
    assert node_labels(model, [("unknown", 0)]).value is None


def test_f1_scores_agree_with_scikit_learn():
    random = np.random.default_rng(0)
    odds, truth = random.random((50, 6)), random.random((50, 6)) < 0.4
    answers = [row > np.sort([*row, -1])[::-1][labels.sum()] for row, labels in zip(odds, truth, strict=True)]
    assert _f1_scores(odds, truth) == pytest.approx(
        [f1_score(truth, answers, average=way) for way in ("micro", "macro")]
    )


def test_labels_are_read_with_or_without_a_header(model):
    rows = "".join(f"{node},{label}\n" for node, label in LABELS)
    for file in (write(rows, "a.csv"), write(f"id,group\n{rows}", "b.csv"), write_edges(LABELS)):
        score = node_labels(model, file)
        assert (score.value, score.covered, score.total) == (1, NODES, NODES)
    swapped = write("group,id\n" + "".join(f"{label},{node}\n" for node, label in LABELS), "c.csv")
    assert node_labels(model, swapped, columns=["id", "group"]).value == 1


def test_held_out_edges_are_scored_beside_popularity(model):
    score = held_out_edges(model, [*communities(1), (0, "unknown")])
    assert min(score.value, score.beside["cosine"]) > 0.93  # one random node in eight is in the source's group
    assert score.beside["popularity"] == pytest.approx(0.5, abs=0.05)
    assert (score.covered, score.total) == (2400, 2401)
    noise = np.random.default_rng(0).integers(NODES, size=(2000, 2))
    assert held_out_edges(model, noise).value == pytest.approx(0.5, abs=0.05)
    assert held_out_edges(model, [("no", "such")]).value is None


def test_the_commands_score_and_report(folder, capsys):
    data = ["--labels", write_edges(LABELS, "labels.txt"), "--edges", write_edges(communities(1))]
    main(["evaluate", str(folder), "--json", *data])
    scores = json.loads(capsys.readouterr().out)
    assert {score["measure"]: score["value"] > 0.9 for score in scores} == {"micro-F1": True, "edge AUC": True}
    main(["report", str(folder), "-o", "report.html", *data])
    page = Path("report.html").read_text()
    assert "edge AUC" in page
    assert "repeated edges" in page
    assert "96,000 visits in 2,400 walks" in page


def test_a_store_takes_a_grown_graph_and_refuses_a_random_one():
    held_out = write_edges(communities(9, edges=300), "held-out.txt")
    first = sgspark.retrain(write_edges(communities(0)), "store", "1", **NUMBERED, **SMALL)
    assert first.card.settings.vocabulary.min_count == 1
    grown = write_edges([*communities(0), *communities(1, edges=200), ("new", 0), ("new", 1)])
    second = sgspark.retrain(grown, "store", "2", sessions=held_out, config=LOCAL, quiet=True)
    assert int(second.most_similar("new")[0][0]) < GROUP_SIZE
    (record,) = Path("store/versions").glob("000002*/version.json")
    assert "score held-out.txt" in record.read_text()

    noise = np.random.default_rng(0).integers(NODES, size=(2400, 2))
    with pytest.raises(sgspark.GateError, match="structure"):
        sgspark.retrain(write_edges(noise), "store", "3", config=LOCAL, quiet=True)
