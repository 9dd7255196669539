"""The one way from input to blocks of tokens, for training, evaluation and gates alike.

    splits of files ─ rows_of_splits ─┐          ┌─ to_tokens ──────────────────────────────► tokens
                                      ├─► rows ──┤
    a DataFrame's ─ rows_of_batches ──┘          └─ to_events ─► events ─ make_sessions ────► tokens

Whoever drives a `Reader` only decides where its steps run: on Spark, on threads or, with `read_here`, in this process.
"""

import enum
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from sgspark.config import Config
from sgspark.engines.local import LocalEngine
from sgspark.engines.protocol import Dataset, Engine
from sgspark.io.listing import InputFile, check_unchanged, errors_explained_by_changes
from sgspark.readers.columns import TEXT, ColumnRoles
from sgspark.readers.lines import Split, plan_splits
from sgspark.readers.rows import Rows, in_blocks, to_tokens
from sgspark.readers.tables import checked, choose_columns, choose_tokenizer, read_tables
from sgspark.text.ledger import Ledger
from sgspark.text.tokenizer import Tokens


class CorpusKind(enum.Enum):
    TEXT = "text"  # a row is a sentence, which a tokenizer splits
    TOKENS = "tokens"  # a row is an array of ready tokens
    EVENTS = "events"  # a row is one item of one user, and a session is a sentence


@dataclass(frozen=True)
class Reader:
    config: Config
    columns: ColumnRoles

    @classmethod
    def for_files(cls, files: Sequence[InputFile], config: Config) -> "Reader":
        with errors_explained_by_changes(files):
            wanted = choose_columns(files, config) or TEXT
            return cls(choose_tokenizer(files, config, wanted), wanted)

    @property
    def kind(self) -> CorpusKind:
        """The one place that says so. Everything after the choice of columns asks here."""
        if "corpus" not in self.columns:
            return CorpusKind.EVENTS
        return CorpusKind.TOKENS if self.columns["corpus"].kind == "tokens" else CorpusKind.TEXT

    @property
    def column_names(self) -> list[str]:
        """None for plain text."""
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
        files, ledger = {split.listed for split in splits if split.listed}, Ledger()
        with errors_explained_by_changes(files):
            yield from in_blocks(read_tables(splits, self.config.input, self.columns, ledger), ledger)
        check_unchanged(files)

    def rows_of_batches(self, batches: Iterable[pa.RecordBatch], name: str) -> Iterator[Rows]:
        """The `batches` hold the wanted columns, named by their roles."""
        ledger = Ledger()
        return in_blocks((checked(pa.table(batch), name, self.config.input, ledger) for batch in batches), ledger)

    def parse(self, blocks: Iterable[Rows]) -> Iterator[Any]:
        """All that can be made of each block alone: its tokens, or its events."""
        step: Any = to_tokens
        if self.kind is CorpusKind.EVENTS:
            from sgspark.readers.events import to_events as step  # it loads Numba, which text does not need

        for rows in blocks:
            yield from step(rows, self.config)

    def finish(self, engine: Engine, parsed: Dataset) -> tuple[Dataset, Ledger]:
        """The blocks of tokens from the whole input's `parse`, and the ledger of whatever is in none of theirs."""
        if self.kind is not CorpusKind.EVENTS:
            return parsed, Ledger()
        from sgspark.readers.sessions import make_sessions

        return make_sessions(engine, parsed, self.config)

    def read_here(self, files: Sequence[InputFile], slots: int = 1) -> tuple[Iterator[Tokens], Ledger]:
        """`finish`, in this process. Text is read a block at a time, and events all at once."""
        engine = LocalEngine(threads=1)
        blocks, ledger = self.finish(engine, engine.map(self.read_rows(engine, files, slots), self.parse))
        return engine.stream(blocks), ledger
