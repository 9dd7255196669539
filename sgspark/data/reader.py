"""The one way from input to blocks of tokens, for training, evaluation and gates alike.

    splits of files ─ rows_of_splits ─┐          ┌─ to_tokens ──────────────────────────────► tokens
                                      ├─► rows ──┤
    a DataFrame's ─ rows_of_batches ──┘          └─ to_events ─► events ─ make_sessions ────► tokens

Whoever drives a `Reader` only decides where its steps run: on Spark, on threads or, with `read_here`, in this process.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from sgspark.config import Config
from sgspark.data.engine import Dataset, Engine, InProcess
from sgspark.data.formats import checked, choose_columns, choose_tokenizer, read_tables
from sgspark.data.formats.columns import TEXT, Wanted
from sgspark.data.ledger import Ledger
from sgspark.data.paths import InputFile, check_unchanged, errors_explained_by_changes
from sgspark.data.rows import Rows, in_blocks, to_tokens
from sgspark.data.text import Split, plan_splits
from sgspark.data.tokenizer import Tokens


@dataclass(frozen=True)
class Reader:
    config: Config
    wanted: Wanted

    @classmethod
    def for_files(cls, files: Sequence[InputFile], config: Config) -> "Reader":
        with errors_explained_by_changes(files):
            wanted = choose_columns(files, config) or TEXT
            return cls(choose_tokenizer(files, config, wanted), wanted)

    @property
    def tokenized(self) -> bool:
        """Whether the input is text, and not ready tokens."""
        return "corpus" in self.wanted and self.wanted["corpus"].kind != "tokens"

    def plan(self, files: Sequence[InputFile], slots: int) -> list[list[Split]]:
        """The splits of each task."""
        check_unchanged(file for file in files if not file.size)  # no task opens these
        return plan_splits(files, self.config.input, slots)

    def rows_of_splits(self, splits: Iterable[Split]) -> Iterator[Rows]:
        """Stops the run if a file, once it has been read, is not the one that was listed."""
        splits = list(splits)
        files, ledger = {split.listed for split in splits if split.listed}, Ledger()
        with errors_explained_by_changes(files):
            yield from in_blocks(read_tables(splits, self.config.input, self.wanted, ledger), ledger)
        check_unchanged(files)

    def rows_of_batches(self, batches: Iterable[pa.RecordBatch], name: str) -> Iterator[Rows]:
        """The `batches` hold the wanted columns, named by their roles."""
        ledger = Ledger()
        return in_blocks((checked(pa.table(batch), name, self.config.input, ledger) for batch in batches), ledger)

    def parse(self, blocks: Iterable[Rows]) -> Iterator[Any]:
        """All that can be made of each block alone: its tokens, or its events."""
        step: Any = to_tokens
        if self.config.events.user:
            from sgspark.data.events import to_events as step  # it loads Numba, which text does not need

        for rows in blocks:
            yield from step(rows, self.config)

    def finish(self, engine: Engine, parsed: Dataset) -> tuple[Dataset, Ledger]:
        """The blocks of tokens from the whole input's `parse`, and the ledger of whatever is in none of theirs."""
        if not self.config.events.user:
            return parsed, Ledger()
        from sgspark.data.sessions import make_sessions

        return make_sessions(engine, parsed, self.config)

    def read_here(self, files: Sequence[InputFile], slots: int = 1) -> tuple[Iterator[Tokens], Ledger]:
        """`finish`, in this process. Text is read a block at a time, and events all at once."""
        engine = InProcess()
        rows = engine.map(self.plan(files, slots), self.rows_of_splits)
        blocks, ledger = self.finish(engine, engine.map(rows, self.parse))
        return engine.stream(blocks), ledger
