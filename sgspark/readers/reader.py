"""The one way from input to blocks of tokens, for training, evaluation and gates alike.

    splits of files ─ rows_of_splits ─┐          ┌─ to_tokens ──────────────────────────────► tokens
                                      ├─► rows ──┼─ to_events ─► events ─ make_sessions ────► tokens
    a DataFrame's ─ rows_of_batches ──┘          └─ to_edges ──► edges, on which the package `graphs` draws walks

A `Reader` defines the steps, and an engine runs them. `read_on_this_thread` runs them all on the calling thread.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from sgspark.config import ITEM_TOKENIZER, Config
from sgspark.engines.local import LocalEngine
from sgspark.engines.protocol import Dataset, Engine
from sgspark.io.listing import InputFile, check_unchanged, errors_explained_by_changes
from sgspark.readers.columns import TEXT, ColumnRoles, CorpusKind, corpus_kind
from sgspark.readers.edges import check_has_no_header, has_numbered_columns, to_edges
from sgspark.readers.events import to_events
from sgspark.readers.lines import Split, plan_splits
from sgspark.readers.rows import Rows, in_blocks, to_tokens
from sgspark.readers.tables import choose_columns, read_tables, validated
from sgspark.text.accounts import Accounts
from sgspark.text.item_lines import holds_ids
from sgspark.text.list_text import holds_lists
from sgspark.text.tokenizer import Tokens, sample_of

__all__ = ["CorpusKind", "Reader"]


@dataclass(frozen=True)
class Reader:
    config: Config
    columns: ColumnRoles

    @classmethod
    def for_files(cls, files: Sequence[InputFile], config: Config) -> "Reader":
        """Choose the columns and, unless the user has, the tokenizer."""
        if is_numbered := has_numbered_columns(config):
            config = replace(config, input=replace(config.input, header=False))
        with errors_explained_by_changes(files):
            columns = choose_columns(files, config) or TEXT
            if is_numbered and (first := _first_table(files, config, columns)):
                check_has_no_header(first)
            may_choose_tokenizer = config.run.tokenizer_unset and corpus_kind(columns) is CorpusKind.TEXT
            if may_choose_tokenizer and _looks_like_items(files, config, columns):
                return cls(config.with_tokenizer(ITEM_TOKENIZER), columns)
        return cls(config.with_tokenizer({}), columns)

    @property
    def kind(self) -> CorpusKind:
        return corpus_kind(self.columns)

    @property
    def column_names(self) -> list[str]:
        """Empty for plain text."""
        return [] if self.columns is TEXT else [column.name for column in self.columns.values()]

    def plan(self, files: Sequence[InputFile], slots: int) -> list[list[Split]]:
        """The splits of each task."""
        check_unchanged(file for file in files if not file.size)  # no task opens these
        return plan_splits(files, self.config.input, slots)

    def read_rows(self, engine: Engine, files: Sequence[InputFile], slots: int) -> Dataset:
        """Blocks of `Rows`, in about as many tasks as there are `slots`."""
        tasks = self.plan(files, slots)
        splits = engine.distribute(tasks, len(tasks))
        return engine.map(splits, lambda tasks: self.rows_of_splits(itertools.chain.from_iterable(tasks)))

    def rows_of_splits(self, splits: Iterable[Split]) -> Iterator[Rows]:
        """Stops the run if a file, once it has been read, is not the one that was listed."""
        splits = list(splits)
        files = {split.listed for split in splits if split.listed}
        accounts = Accounts()
        with errors_explained_by_changes(files):
            yield from in_blocks(read_tables(splits, self.config.input, self.columns, accounts), accounts)
        check_unchanged(files)

    def rows_of_batches(self, batches: Iterable[pa.RecordBatch], name: str) -> Iterator[Rows]:
        """The `batches` hold the chosen columns, named by their roles. Errors call their source `name`."""
        accounts = Accounts()
        return in_blocks((validated(pa.table(batch), name, self.config.input, accounts) for batch in batches), accounts)

    def parse(self, blocks: Iterable[Rows]) -> Iterator[Any]:
        """The step that needs only one block at a time: rows become `Tokens`, `Events` or `Edges`."""
        if self.kind is CorpusKind.EVENTS:
            for rows in blocks:
                yield to_events(rows, self.config)
        elif self.kind is CorpusKind.EDGES:
            for rows in blocks:
                yield to_edges(rows, self.config)
        else:
            for rows in blocks:
                yield from to_tokens(rows, self.config)

    def finish(self, engine: Engine, parsed: Dataset) -> tuple[Dataset, Accounts]:
        """The step that needs the whole input: events are grouped into sessions, and tokens pass through.

        Returns blocks of `Tokens`, and accounts to add to those that the blocks carry. An edge becomes a sentence of
        two nodes, which suits held-out data. Training draws walks instead.
        """
        if self.kind is CorpusKind.EDGES:
            return engine.map(parsed, lambda blocks: (block.ends for block in blocks)), Accounts()
        if self.kind is not CorpusKind.EVENTS:
            return parsed, Accounts()
        from sgspark.readers.sessions import make_sessions  # it loads Numba, which text does not need

        return make_sessions(engine, parsed, self.config)

    def read_on_this_thread(self, files: Sequence[InputFile], slots: int = 1) -> tuple[Iterator[Tokens], Accounts]:
        """Every step, on this thread. Text is read a block at a time, and events all at once."""
        engine = LocalEngine(threads=1)
        rows = self.read_rows(engine, files, slots)
        blocks, accounts = self.finish(engine, engine.map(rows, self.parse))
        return engine.stream(blocks), accounts


def _first_table(files: Sequence[InputFile], config: Config, columns: ColumnRoles) -> pa.Table | None:
    """The first block of the largest file."""
    largest = max(files, key=lambda file: file.size)
    return next(filter(len, read_tables([Split(largest.location)], config.input, columns, Accounts())), None)


def _looks_like_items(files: Sequence[InputFile], config: Config, columns: ColumnRoles) -> bool:
    """Whether the first block of the largest file holds ids or lists, and not prose."""
    first = _first_table(files, config, columns)
    if first is None:
        return False
    sample = sample_of(first["corpus"].combine_chunks())
    return holds_lists(sample) or holds_ids(sample)
