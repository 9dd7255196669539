"""How good a model is. Every score comes with its coverage, since a model that knows few words can score well."""

from sgspark.evaluate.graphs import held_out_edges, node_labels
from sgspark.evaluate.items import next_item_recall
from sgspark.evaluate.loss import held_out_loss
from sgspark.evaluate.scores import Score
from sgspark.evaluate.words import analogies, word_pairs

__all__ = ["Score", "analogies", "held_out_edges", "held_out_loss", "next_item_recall", "node_labels", "word_pairs"]
