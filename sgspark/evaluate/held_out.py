"""Held-out sentences, sessions or baskets, from files or from Python, read as the model's own input was."""

import contextlib
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from sgspark.config import Config, EventsConfig, InputConfig, SamplingConfig, TokenizerConfig
from sgspark.config.settings import gather_settings
from sgspark.errors import InputError, printable
from sgspark.io.listing import InputFile, find_files
from sgspark.io.location import PathLike
from sgspark.model.embeddings import Embeddings
from sgspark.option_names import option
from sgspark.ragged import list_numbers
from sgspark.readers.reader import CorpusKind, Reader
from sgspark.readers.rows import exact_tokens
from sgspark.text.accounts import Accounts
from sgspark.text.keys import Word
from sgspark.text.tokenizer import Tokens

HeldOut: TypeAlias = PathLike | Iterable[PathLike] | Iterable[Iterable[Word]]
BLOCK_SENTENCES = 20_000
WHITESPACE_TOKENIZER = TokenizerConfig(split="whitespace", lowercase=False)


class HeldOutTokens(NamedTuple):
    name: str  # for the score
    blocks: Iterator[Tokens]
    are_baskets: bool


def read_held_out(model: Embeddings, corpus: HeldOut, reading: Mapping[str, Any]) -> HeldOutTokens:
    """`corpus` is files, folders and globs, or else lists of ready tokens. `reading` wins over the model's settings."""
    if hasattr(corpus, "toLocalIterator"):
        raise InputError("held-out data is paths or lists of tokens: pass (row[0] for row in frame.toLocalIterator())")
    given = gather_settings(reading)
    _check_tokenizer_function(model, given)
    items: Iterator[Any] = iter([corpus] if isinstance(corpus, (str, os.PathLike)) else corpus)
    first = list(itertools.islice(items, 1))
    if first and isinstance(first[0], (str, os.PathLike)):
        return read_files(model, find_files([*first, *items]), given)
    config = _settings_of(model).updated(given)
    blocks = _from_lists(itertools.chain(first, items), config)
    return HeldOutTokens("held-out data", map(model.with_phrases, blocks), config.sampling.baskets)


def read_files(model: Embeddings, files: Sequence[InputFile], reading: Mapping[str, Any]) -> HeldOutTokens:
    """Takes any tokenizer function, since a store's gates score a parent with the function of its rebuild."""
    reader = held_out_reader(files, _settings_of(model), reading)
    blocks = map(model.with_phrases, read_blocks(reader, files))
    return HeldOutTokens(_name_of(files), blocks, reader.config.sampling.baskets)


def read_blocks(reader: Reader, files: Sequence[InputFile]) -> Iterator[Tokens]:
    """Refuses, after the last block, text that has one word a row: that is how a table of events reads as text."""
    blocks, _ = reader.read_on_this_thread(files)
    has_pairs = False
    for block in blocks:
        has_pairs = has_pairs or len(step_positions(block)) > 0
        yield block
    if reader.kind is CorpusKind.TEXT and not has_pairs:
        raise _nothing_to_score(reader, files)


def step_positions(block: Tokens) -> np.ndarray:
    """The position of each token that a different one follows in the same sentence."""
    sentence = list_numbers(block.offsets)
    return np.flatnonzero((sentence[:-1] == sentence[1:]) & (block.ids[:-1] != block.ids[1:]))


def _name_of(files: Sequence[InputFile]) -> str:
    return files[0].location.name if len(files) == 1 else f"{len(files):,} files"


def _nothing_to_score(reader: Reader, files: Sequence[InputFile]) -> InputError:
    columns = f"{option('user')}, {option('item')} and (unless it holds baskets) {option('time')}"
    if reader.column_names:
        cause = f"no row of the column {printable(reader.column_names[0])} in {_name_of(files)}"
        remedy = f"name its columns with {columns}"
    else:
        cause = f"no line of {_name_of(files)}"
        remedy = f"give its {option('format')}, and name its columns with {columns}"
    return InputError(
        f"{cause} has two different words or items, so there is nothing to score: if it is a table of events, {remedy}"
    )


def _check_tokenizer_function(model: Embeddings, given: Mapping[str, Any]) -> None:
    """A model that was imported, or trained on ready tokens, has no tokenizer to compare, and takes any function."""
    function, own = given.get("run.tokenizer"), model.card.tokenizer
    if not function or not own:
        return
    name = Config().updated({"run.tokenizer": function}).tokenizer.function
    if not own.function:
        raise InputError(
            f"this model's tokens came from the built-in tokenizer, not the function {name}: "
            f"leave out {option('tokenizer')}"
        )
    if name != own.function:
        raise InputError(
            f"this model's tokens came from the function {own.function}, not {name}: "
            f"give that function to {option('tokenizer')}"
        )


def _settings_of(model: Embeddings) -> Config:
    """The model's settings that define a token and a session. The format and the encoding are left to each file."""
    trained = model.card.settings or Config()
    return Config(
        input=InputConfig(column=trained.input.column, header=trained.input.header),
        events=trained.events,
        tokenizer=model.card.tokenizer or replace(WHITESPACE_TOKENIZER, stop_words=trained.tokenizer.stop_words),
        sampling=SamplingConfig(baskets=trained.sampling.baskets),
    )


def held_out_reader(files: Sequence[InputFile], trained: Config, reading: Mapping[str, Any]) -> Reader:
    """A reader with the settings in `reading`, and those of `trained` for the rest, as far as they fit the `files`."""
    given = gather_settings(reading)
    reader = _with_columns_that_fit(files, trained, given)
    config = reader.config
    if reader.kind is CorpusKind.TEXT and config.tokenizer.function and not config.run.tokenizer:
        raise InputError(
            f"this model's tokens came from the function {config.tokenizer.function}: give {option('tokenizer')}"
        )
    if config.events.time and config.events.time_format and "events.time_format" not in given:
        guessing = replace(reader, config=config.updated({"time_format": None}))
        if not _reads_first_times(reader, files) and _reads_first_times(guessing, files):
            return guessing
    return reader


def _with_columns_that_fit(files: Sequence[InputFile], trained: Config, given: Mapping[str, Any]) -> Reader:
    """Tries the trained columns, then those without the time, and last only the `given` ones."""
    config = trained.updated(given)
    gives_user_and_item = bool(given.get("events.user") and given.get("events.item"))
    may_assume_baskets = gives_user_and_item and "sampling.baskets" not in given
    if not given.get("input.column"):
        if reader := _reader_if_columns_fit(files, config):
            return reader
        without_time = config.updated({"time": None, "order_by": None, "baskets": True})
        may_drop_time = config.events.user and not given.get("events.time")
        if may_drop_time and (reader := _reader_if_columns_fit(files, without_time)):
            if config.sampling.baskets or may_assume_baskets:
                return reader
            return Reader.for_files(files, config)  # raises: the time column may only have another name
        if not gives_user_and_item and any(given.get(f"events.{role}") for role in ("user", "time", "item")):
            return Reader.for_files(files, config)  # raises, naming the column that is missing

    events = (
        replace(trained.events, user=None, time=None, item=None, order_by=None)
        if gives_user_and_item
        else EventsConfig()
    )
    config = replace(trained, input=replace(trained.input, column=None, header=True), events=events).updated(given)
    if may_assume_baskets and not config.events.time and not config.events.order_by:
        config = config.updated({"baskets": True})
    return Reader.for_files(files, config)


def _reader_if_columns_fit(files: Sequence[InputFile], config: Config) -> Reader | None:
    with contextlib.suppress(InputError):
        return Reader.for_files(files, config)
    return None


def _reads_first_times(reader: Reader, files: Sequence[InputFile]) -> bool:
    """Whether most of the times in the first block can be read."""
    lenient = replace(reader, config=reader.config.updated({"skip_malformed": True}))
    first = next(lenient.parse(lenient.rows_of_splits(lenient.plan(files, slots=1)[0])), None)
    return not first or first.summary.events >= first.summary.accounts.dropped_rows["malformed"]


def _from_lists(sentences: Iterator[Iterable[Word] | None], config: Config) -> Iterator[Tokens]:
    while block := list(itertools.islice(sentences, BLOCK_SENTENCES)):
        texts = [[str(token) for token in tokens if token is not None] for tokens in block if tokens is not None]
        yield exact_tokens(pa.array(texts, pa.list_(pa.string())), config, Accounts())
