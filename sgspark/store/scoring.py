"""The scores that the user has asked the gates to watch."""

import collections
from dataclasses import replace
from typing import Any

from sgspark import evaluate
from sgspark.config import Config
from sgspark.config.retraining import GatesConfig
from sgspark.config.settings import SETTINGS
from sgspark.errors import EmptyInputError, InputError
from sgspark.evaluate.held_out import held_out_reader
from sgspark.evaluate.questions import read_analogies, read_pairs
from sgspark.io.listing import find_files
from sgspark.model.embeddings import Embeddings
from sgspark.readers.columns import TEXT
from sgspark.readers.reader import CorpusKind, Reader


def check_files(gates: GatesConfig, config: Config | None = None) -> None:
    """Reads each file as `scores` will under the run's `config`, so that any refusal comes before training.

    With no `config`, held-out text and sessions are only looked for.
    """
    for read, files in ((read_pairs, gates.pairs), (read_analogies, gates.analogies)):
        for file in files or ():
            read(file)
    for file in (*(gates.text or ()), *(gates.sessions or ())):
        try:
            found = find_files([file])
            if config:
                blocks, _ = _reader(file, config).read_here(found)
                collections.deque(blocks, maxlen=0)
        except EmptyInputError as error:  # which would pass for a night with no input
            raise InputError(f"a gate has nothing to score on: {error}") from None


def scores(model: Embeddings, gates: GatesConfig, config: Config) -> list[evaluate.Score]:
    """Held-out text and sessions are read as the run's input is, so a parent and a candidate get the same sessions."""
    return [
        *(evaluate.word_pairs(model, file) for file in gates.pairs or ()),
        *(evaluate.analogies(model, file) for file in gates.analogies or ()),
        *(evaluate.held_out_loss(model, file, **_reading(file, config)) for file in gates.text or ()),
        *(evaluate.next_item_recall(model, file, **_reading(file, config)) for file in gates.sessions or ()),
    ]


def _reader(file: str, config: Config) -> Reader:
    if config.input.format == "table":  # a gate's data is always files
        config = replace(config, input=replace(config.input, format="auto"))
    config, files = config.with_tokenizer({}), find_files([file])  # only the run's input may choose a tokenizer
    reader = held_out_reader(files, config, {})
    if config.events.user and reader.kind is CorpusKind.TEXT and reader.columns is not TEXT:
        return Reader.for_files(files, config)  # a refusal: events under other names would pass for one-word texts
    return reader


def _reading(file: str, config: Config) -> dict[str, Any]:
    """All the settings for reading `file`, so that none is left to the model that is scored."""
    fitted = _reader(file, config).config
    reading = {setting.name: setting.of(fitted) for setting in SETTINGS if setting.section in ("input", "events")}
    return reading | {"baskets": fitted.sampling.baskets, "tokenizer": config.run.tokenizer}
