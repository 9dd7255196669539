"""Held-out sentences or sessions, from files or from Python, in the model's own tokens."""

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import pyarrow as pa

from sgspark.config import Config, TokenizerConfig
from sgspark.data.paths import find_files
from sgspark.data.text import Split, check_files, read_lines
from sgspark.data.tokenizer import Tokens, ready_tokens, tokenize
from sgspark.errors import InputError
from sgspark.model.embeddings import Embeddings, Word
from sgspark.storage import PathLike

HeldOut: TypeAlias = PathLike | Iterable[PathLike] | Iterable[Iterable[Word]]
BLOCK_SENTENCES = 20_000
AS_THEY_ARE = TokenizerConfig(split="whitespace", lowercase=False)


def read_held_out(model: Embeddings, corpus: HeldOut, reading: Mapping[str, Any]) -> tuple[str, Iterator[Tokens]]:
    """A name for `corpus`, and its blocks. It is text files, folders and globs, or else lists of ready tokens."""
    if hasattr(corpus, "toLocalIterator"):
        raise InputError("held-out data is paths or lists of tokens: pass (row[0] for row in frame.toLocalIterator())")
    items: Iterator[Any] = iter([corpus] if isinstance(corpus, (str, os.PathLike)) else corpus)
    first = list(itertools.islice(items, 1))
    if not (first and isinstance(first[0], (str, os.PathLike))):
        return "held-out data", _from_lists(itertools.chain(first, items))
    config = Config().updated(reading).input
    check_files(files := find_files([*first, *items]), config)
    name = files[0].location.name if len(files) == 1 else f"{len(files):,} files"
    lines = read_lines([Split(file.location) for file in files], config.encoding)
    return name, (tokenize(block, model.card.tokenizer or AS_THEY_ARE) for block in lines)


def _from_lists(sentences: Iterator[Iterable[Word] | None]) -> Iterator[Tokens]:
    while block := list(itertools.islice(sentences, BLOCK_SENTENCES)):
        texts = [[str(token) for token in tokens if token is not None] for tokens in block if tokens is not None]
        yield ready_tokens(pa.array(texts, pa.list_(pa.string())))
