"""Held-out sentences or sessions, from files or from Python, in the model's own tokens."""

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import pyarrow as pa

from sgspark.config import Config, TokenizerConfig
from sgspark.data.formats import choose_columns, read_tables
from sgspark.data.formats.columns import TEXT
from sgspark.data.ledger import Ledger
from sgspark.data.paths import InputFile, find_files
from sgspark.data.rows import in_blocks, to_tokens
from sgspark.data.text import Split, check_not_empty
from sgspark.data.tokenizer import Tokens, ready_tokens
from sgspark.errors import InputError
from sgspark.model.embeddings import Embeddings, Word
from sgspark.storage import PathLike

HeldOut: TypeAlias = PathLike | Iterable[PathLike] | Iterable[Iterable[Word]]
BLOCK_SENTENCES = 20_000
AS_THEY_ARE = TokenizerConfig(split="whitespace", lowercase=False)


def read_held_out(model: Embeddings, corpus: HeldOut, reading: Mapping[str, Any]) -> tuple[str, Iterator[Tokens]]:
    """A name for `corpus`, and its blocks. It is files, folders and globs, or else lists of ready tokens."""
    if hasattr(corpus, "toLocalIterator"):
        raise InputError("held-out data is paths or lists of tokens: pass (row[0] for row in frame.toLocalIterator())")
    items: Iterator[Any] = iter([corpus] if isinstance(corpus, (str, os.PathLike)) else corpus)
    first = list(itertools.islice(items, 1))
    if not (first and isinstance(first[0], (str, os.PathLike))):
        return "held-out data", map(model.with_phrases, _from_lists(itertools.chain(first, items)))
    config = Config(tokenizer=model.card.tokenizer or AS_THEY_ARE).updated(reading)
    check_not_empty(files := find_files([*first, *items]))
    name = files[0].location.name if len(files) == 1 else f"{len(files):,} files"
    return name, map(model.with_phrases, _from_files(files, config))


def _from_files(files: Sequence[InputFile], config: Config) -> Iterator[Tokens]:
    """As training would read them, but in this process."""
    from sgspark.data.events import to_events, to_sessions  # it loads Numba, which pairs and analogies do not need

    wanted, ledger = choose_columns(files, config) or TEXT, Ledger()
    splits = [Split(file.location) for file in files if file.size]
    blocks = in_blocks(read_tables(splits, config.input, wanted, ledger), ledger)
    if config.events.user:
        yield to_sessions((events.table for rows in blocks for events in to_events(rows, config)), config)
        return
    if config.tokenizer.function and not config.run.tokenizer and wanted["corpus"].kind != "tokens":
        raise InputError(f"this model's tokens came from the function {config.tokenizer.function}: give --tokenizer")
    for rows in blocks:
        yield from to_tokens(rows, config)


def _from_lists(sentences: Iterator[Iterable[Word] | None]) -> Iterator[Tokens]:
    while block := list(itertools.islice(sentences, BLOCK_SENTENCES)):
        texts = [[str(token) for token in tokens if token is not None] for tokens in block if tokens is not None]
        yield ready_tokens(pa.array(texts, pa.list_(pa.string())))
