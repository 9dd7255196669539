"""The scores that the user has asked the gates to watch."""

from collections.abc import Sequence
from dataclasses import replace

from sgspark import evaluate
from sgspark.config import Config
from sgspark.config.retraining import GatesConfig
from sgspark.config.settings import SETTINGS
from sgspark.errors import EmptyInputError, InputError
from sgspark.evaluate.held_out import HeldOutTokens, held_out_reader, read_blocks, read_files
from sgspark.evaluate.items import recall_on
from sgspark.evaluate.loss import loss_on
from sgspark.evaluate.questions import read_analogies, read_pairs
from sgspark.io.listing import InputFile, find_files
from sgspark.model.embeddings import Embeddings
from sgspark.process import settings_restored
from sgspark.readers.columns import TEXT
from sgspark.readers.reader import CorpusKind, Reader


def check_files(gates: GatesConfig, config: Config) -> None:
    """Read each file as `scores` will under the run's `config`, so that any refusal comes before training."""
    for file in gates.pairs or ():
        read_pairs(file)
    for file in gates.analogies or ():
        read_analogies(file)
    for file in (*(gates.text or ()), *(gates.sessions or ())):
        try:
            files = find_files([file])
            for _ in read_blocks(_reader(files, config), files):
                pass
        except EmptyInputError as error:  # which would be mistaken for a night with no input
            raise InputError(f"a gate has nothing to score on: {error}") from None


@settings_restored()
def scores(model: Embeddings, gates: GatesConfig, config: Config) -> list[evaluate.Score]:
    """Held-out text and sessions are read as the run's input is, so a parent and a candidate get the same sessions."""
    return [
        *(evaluate.word_pairs(model, file) for file in gates.pairs or ()),
        *(evaluate.analogies(model, file) for file in gates.analogies or ()),
        *(loss_on(model, _read(model, file, config)) for file in gates.text or ()),
        *(recall_on(model, _read(model, file, config), score=gates.score) for file in gates.sessions or ()),
    ]


def _reader(files: Sequence[InputFile], config: Config) -> Reader:
    if config.input.format == "table":  # a gate's data is always files
        config = replace(config, input=replace(config.input, format="auto"))
    config = config.with_tokenizer({})  # only the run's input may choose a tokenizer
    reader = held_out_reader(files, config, {})
    if config.events.user and reader.kind is CorpusKind.TEXT and reader.columns is not TEXT:
        return Reader.for_files(files, config)  # raises: events under other column names must not be read as text
    return reader


def _read(model: Embeddings, file: str, config: Config) -> HeldOutTokens:
    """Every setting for reading `file` is given, so that none is left to the model that is scored."""
    files = find_files([file])
    settled = _reader(files, config).config
    sections = ("input", "events", "graph")
    reading = {setting.name: setting.of(settled) for setting in SETTINGS if setting.section in sections}
    return read_files(model, files, reading | {"baskets": settled.sampling.baskets, "tokenizer": config.run.tokenizer})
