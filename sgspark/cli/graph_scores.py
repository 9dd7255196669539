"""The options of `evaluate` and `report` that score a graph's vectors."""

import argparse
from typing import TYPE_CHECKING, Any

from sgspark.config.values import names

if TYPE_CHECKING:
    from sgspark.evaluate import Score
    from sgspark.model.embeddings import Embeddings

TEST_DATA_HELP = {
    "labels": "micro-F1 of classifying nodes, from a table with a node and one of its labels on each row",
    "edges": "AUC of telling held-out edges from random pairs of nodes",
}
READING_OPTIONS = ("format", "encoding", "skip_undecodable", "skip_malformed")  # shared with the other test data


def add_arguments(group: Any) -> None:
    for name, help in TEST_DATA_HELP.items():
        group.add_argument(f"--{name}", nargs="+", action="extend", default=[], metavar="FILE", help=help)
    group.add_argument(
        "--labelled-share",
        type=float,
        default=0.5,
        metavar="SHARE",
        help="for --labels, the share of the nodes that the classifier learns from (default: %(default)s)",
    )
    group.add_argument(
        "--label-columns", type=names, metavar="NODE,LABEL", help="the columns of --labels (default: the first two)"
    )
    group.add_argument(
        "--edge-columns",
        type=names,
        metavar="SOURCE,TARGET",
        help="the columns of --edges (default: the model's own, or else the first two)",
    )


def scores(model: "Embeddings", options: argparse.Namespace) -> list["Score"]:
    from sgspark.evaluate.graphs import held_out_edges, node_labels

    reading = {name: value for name, value in vars(options).items() if name in READING_OPTIONS and value is not None}
    return [
        *(
            node_labels(model, file, options.labelled_share, options.label_columns, **reading)
            for file in options.labels
        ),
        *(held_out_edges(model, file, options.edge_columns, **reading) for file in options.edges),
    ]
