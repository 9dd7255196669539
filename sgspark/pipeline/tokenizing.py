"""The first pass over a corpus: from a source to blocks of tokens, which the engine keeps for the later passes."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sgspark.config import TokenizerConfig
from sgspark.engines.protocol import Dataset, Engine
from sgspark.errors import InputError
from sgspark.graphs.corpus import make_walks
from sgspark.option_names import option
from sgspark.pipeline.run import Run
from sgspark.pipeline.sources import Source, read
from sgspark.readers.reader import CorpusKind, Reader
from sgspark.text.accounts import Accounts
from sgspark.text.phrases import Phrases
from sgspark.text.tokenizer import Tokens


@dataclass(frozen=True, kw_only=True)
class Tokenized:
    source: Source
    reader: Reader
    blocks: Dataset  # of `Tokens`
    tokens: int
    sentences: int
    mean_length: float  # of the sentence that a token lies in
    accounts: Accounts  # later stages add what they drop
    phrases: Phrases | None = None  # those that have been joined in the blocks

    @property
    def tokenizer(self) -> TokenizerConfig | None:
        """None if the tokens came ready."""
        return self.source.config.tokenizer if self.reader.kind is CorpusKind.TEXT else None


class _BlockSize(NamedTuple):
    sentences: int
    tokens: int
    squared_lengths: float
    accounts: Accounts


def tokenize(run: Run, source: Source) -> Tokenized:
    engine = run.engine
    with run.progress.stage("Drawing walks" if source.config.is_graph else "Tokenizing"):
        reader, parsed = read(engine, source)
        if reader.kind is CorpusKind.EDGES:
            return measured(engine, source, reader, *make_walks(engine, parsed, source.config, run.work))
        return measured(engine, source, reader, *reader.finish(engine, parsed))


def measured(engine: Engine, source: Source, reader: Reader, blocks: Dataset, accounts: Accounts) -> Tokenized:
    blocks = engine.persist(blocks)
    sizes = engine.gather(engine.map(blocks, _measure))
    tokens, accounts = sum(size.tokens for size in sizes), sum((size.accounts for size in sizes), accounts)
    if source.config.sampling.direction == "forward" and accounts.unordered_events > tokens / 2:
        raise InputError(
            f"{accounts.unordered_events:,} of the {tokens:,} events are tied in time with another of their user's, so "
            f"nothing says what comes next: give {option('order_by')} a column that orders them, "
            f"or leave out {option('direction')}"
        )
    return Tokenized(
        source=source,
        reader=reader,
        blocks=blocks,
        tokens=tokens,
        sentences=sum(size.sentences for size in sizes),
        mean_length=sum(size.squared_lengths for size in sizes) / max(1, tokens),
        accounts=accounts,
    )


def _measure(blocks: Iterable[Tokens]) -> Iterator[_BlockSize]:
    for block in blocks:
        lengths = np.diff(block.offsets).astype(np.float64)
        yield _BlockSize(block.sentences, len(block.ids), float((lengths**2).sum()), block.accounts or Accounts())
