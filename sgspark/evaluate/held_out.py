"""Held-out sentences, sessions or baskets, from files or from Python, read as the model's own input was."""

import contextlib
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import pyarrow as pa

from sgspark.config import Config, EventsConfig, InputConfig, SamplingConfig, TokenizerConfig
from sgspark.config.settings import gather_settings
from sgspark.errors import InputError
from sgspark.io.listing import InputFile, find_files
from sgspark.io.location import PathLike
from sgspark.model.embeddings import Embeddings, Word
from sgspark.readers.reader import CorpusKind, Reader
from sgspark.readers.rows import exact_tokens
from sgspark.text.ledger import Ledger
from sgspark.text.tokenizer import Tokens

HeldOut: TypeAlias = PathLike | Iterable[PathLike] | Iterable[Iterable[Word]]
BLOCK_SENTENCES = 20_000
AS_THEY_ARE = TokenizerConfig(split="whitespace", lowercase=False)


class Blocks(NamedTuple):
    name: str
    tokens: Iterator[Tokens]
    are_baskets: bool


def read_held_out(model: Embeddings, corpus: HeldOut, reading: Mapping[str, Any]) -> Blocks:
    """`corpus` is files, folders and globs, or else lists of ready tokens. `reading` wins over the model's settings."""
    if hasattr(corpus, "toLocalIterator"):
        raise InputError("held-out data is paths or lists of tokens: pass (row[0] for row in frame.toLocalIterator())")
    items: Iterator[Any] = iter([corpus] if isinstance(corpus, (str, os.PathLike)) else corpus)
    first, trained = list(itertools.islice(items, 1)), _settings_of(model)
    if first and isinstance(first[0], (str, os.PathLike)):
        files = find_files([*first, *items])
        reader = held_out_reader(files, trained, reading)
        name = files[0].location.name if len(files) == 1 else f"{len(files):,} files"
        config, (tokens, _) = reader.config, reader.read_here(files)
    else:
        name, config = "held-out data", trained.updated(reading)
        tokens = _from_lists(itertools.chain(first, items), config)
    return Blocks(name, map(model.with_phrases, tokens), config.sampling.baskets)


def _settings_of(model: Embeddings) -> Config:
    """Those that say what a token and a session are. A format or an encoding is each file's own."""
    trained = model.card.settings or Config()
    return Config(
        input=InputConfig(column=trained.input.column, header=trained.input.header),
        events=trained.events,
        tokenizer=model.card.tokenizer or replace(AS_THEY_ARE, stop_words=trained.tokenizer.stop_words),
        sampling=SamplingConfig(baskets=trained.sampling.baskets),
    )


def held_out_reader(files: Sequence[InputFile], trained: Config, reading: Mapping[str, Any]) -> Reader:
    """A reader with the settings in `reading`, and those of `trained` for the rest, as far as they fit the `files`."""
    given = gather_settings(reading)
    reader = _with_columns_that_fit(files, trained, given)
    config = reader.config
    if reader.kind is CorpusKind.TEXT and config.tokenizer.function and not config.run.tokenizer:
        raise InputError(f"this model's tokens came from the function {config.tokenizer.function}: give --tokenizer")
    if config.events.time and config.events.time_format and "events.time_format" not in given:
        guessing = replace(reader, config=config.updated({"time_format": None}))
        if not _reads_first_times(reader, files) and _reads_first_times(guessing, files):
            return guessing
    return reader


def _with_columns_that_fit(files: Sequence[InputFile], trained: Config, given: Mapping[str, Any]) -> Reader:
    """Tries the trained columns, then those without the time, and last only the `given` ones."""
    config = trained.updated(given)
    names_events = bool(given.get("events.user") and given.get("events.item"))
    if not given.get("input.column"):
        if reader := _fitted(files, config):
            return reader
        orders = config.updated({"time": None, "baskets": True})
        if config.events.user and not given.get("events.time") and (reader := _fitted(files, orders)):
            if config.sampling.baskets or (names_events and "sampling.baskets" not in given):
                return reader
            return Reader.for_files(files, config)  # a refusal: the time may only have another name
        if not names_events and any(given.get(f"events.{role}") for role in ("user", "time", "item")):
            return Reader.for_files(files, config)  # a refusal, of the name that was given

    unnamed = replace(trained.events, user=None, time=None, item=None) if names_events else EventsConfig()
    config = replace(trained, input=replace(trained.input, column=None, header=True), events=unnamed).updated(given)
    if names_events and not config.events.time and "sampling.baskets" not in given:
        config = config.updated({"baskets": True})
    return Reader.for_files(files, config)


def _fitted(files: Sequence[InputFile], config: Config) -> Reader | None:
    with contextlib.suppress(InputError):
        return Reader.for_files(files, config)
    return None


def _reads_first_times(reader: Reader, files: Sequence[InputFile]) -> bool:
    """Whether most of the times in the first block can be read."""
    lenient = replace(reader, config=reader.config.updated({"skip_malformed": True}))
    first = next(lenient.parse(lenient.rows_of_splits(lenient.plan(files, slots=1)[0])), None)
    return not first or first.summary.events >= first.summary.ledger.dropped_rows["malformed"]


def _from_lists(sentences: Iterator[Iterable[Word] | None], config: Config) -> Iterator[Tokens]:
    while block := list(itertools.islice(sentences, BLOCK_SENTENCES)):
        texts = [[str(token) for token in tokens if token is not None] for tokens in block if tokens is not None]
        yield exact_tokens(pa.array(texts, pa.list_(pa.string())), config, Ledger())
