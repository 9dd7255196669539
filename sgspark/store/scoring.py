"""The scores that the user has asked the gates to watch."""

from sgspark import evaluate
from sgspark.config import SETTINGS, Config
from sgspark.data.paths import find_files
from sgspark.evaluate.questions import read_analogies, read_pairs
from sgspark.model.embeddings import Embeddings
from sgspark.policy import GatesConfig


def check_files(gates: GatesConfig, config: Config | None = None) -> None:
    """So that a mistyped path is found before training."""
    for read, files in ((read_pairs, gates.pairs), (read_analogies, gates.analogies)):
        for file in files or ():
            read(file)
    for file in (*(gates.text or ()), *(gates.sessions or ())):
        find_files([file])


def scores(model: Embeddings, gates: GatesConfig, config: Config) -> list[evaluate.Score]:
    """Held-out text and sessions are read as the run's input is."""
    reading = {s.name: s.of(config) for s in SETTINGS if s.section in ("input", "events") and s.of(config) != "table"}
    reading["tokenizer"] = config.run.tokenizer
    return [
        *(evaluate.word_pairs(model, file) for file in gates.pairs or ()),
        *(evaluate.analogies(model, file) for file in gates.analogies or ()),
        *(evaluate.held_out_loss(model, file, **reading) for file in gates.text or ()),
        *(evaluate.next_item_recall(model, file, **reading) for file in gates.sessions or ()),
    ]
