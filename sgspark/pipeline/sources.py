"""A corpus in files, a DataFrame or a catalog's table, and how an engine's tasks share the reading of it."""

import functools
import math
import os
import re
import uuid
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from sgspark.config import PREPARE_SECTIONS, Config
from sgspark.engines.protocol import Dataset, Engine
from sgspark.errors import InputError
from sgspark.io.arrow_bytes import pack, unpack
from sgspark.io.listing import InputFile, errors_explained_by_changes, find_files
from sgspark.io.location import Location
from sgspark.io.manifest import fingerprint
from sgspark.option_names import option
from sgspark.readers.columns import Column, Kind, choose, column_names_by_role
from sgspark.readers.edges import check_edge_count
from sgspark.readers.filetypes import is_divisible
from sgspark.readers.lines import BLOCK_BYTES, TASK_BYTES
from sgspark.readers.reader import CorpusKind, Reader
from sgspark.readers.rows import Rows
from sgspark.readers.sizes import estimate_rows, unpacked_sizes

FUNCTION_COST = 32  # a user's function, in Python, is about this much slower than the tokenizer
LOCKED_COST = 8  # that function or a pattern holds Python's lock, so Spark's processes pay for themselves sooner
WALK_TOKENS_PER_READ = 500  # walks of so many tokens from each node are about as much work as reading the edges
_SPARK_TYPES: dict[Kind, str] = {
    "text": "string|(var)?char.*",
    "tokens": "array<(string|(tiny|small|big)?int)>",
    "number": "(tiny|small|big)?int|float|double|decimal.*",
    "time": "date|timestamp.*",
}


@dataclass(frozen=True, kw_only=True)
class Source:
    """It has `files`, or else a `frame`."""

    config: Config  # with the tokenizer that the input chose, if the user chose none
    fingerprint: str  # of the input, and of the settings that shards depend on
    reader: Reader | None  # None for a catalog's table, whose columns are not known until Spark runs
    files: Sequence[InputFile] = ()
    frame: Any = None  # a DataFrame, or a table's name

    @property
    def frame_name(self) -> str:
        return f"the table {self.frame}" if isinstance(self.frame, str) else "the DataFrame"

    @property
    def first_file(self) -> Location | None:
        return self.files[0].location if self.files else None

    @property
    def text_bytes(self) -> float:
        """The work of reading it, in bytes of plain text. Only Spark can read a DataFrame, however small."""
        graph = self.config.graph
        cost = 1 + graph.walks * graph.walk_length / WALK_TOKENS_PER_READ if self.config.is_graph else 1
        if self.config.tokenizer.function or self.config.tokenizer.pattern:
            cost *= LOCKED_COST
        return cost * sum(self.file_sizes) if self.files else math.inf

    @functools.cached_property
    def file_sizes(self) -> list[int]:
        assert self.reader
        cost = FUNCTION_COST if self.config.tokenizer.function else 1
        with errors_explained_by_changes(self.files):
            return [size * cost for size in unpacked_sizes(self.files, self.config.input, self.reader.columns)]


def open_source(inputs: Any, config: Config, output: Location) -> Source:
    """Makes every check of the input that needs no engine. It does not look for files inside `output`."""
    _check_settings(config)
    if isinstance(inputs, Sequence) and config.input.format != "table":
        files = find_files(inputs, skip=[output])
        reader = _checked(Reader.for_files(files, config))
        if reader.kind is CorpusKind.EDGES:
            with errors_explained_by_changes(files):
                check_edge_count(estimate_rows(files, config.input))
        listing = [(str(file.location), file.size, file.modified_ns) for file in files]
        identity = None if config.tokenizer.function else listing  # nothing says that a function is unchanged
        return Source(
            config=reader.config, fingerprint=_fingerprint(identity, reader.config), reader=reader, files=files
        )
    if isinstance(inputs, Sequence) and len(inputs) != 1:
        raise InputError(f"{option('format', 'table')} reads one table: name one, or a view that joins several")
    column_names_by_role(config)  # refuses settings that do not go together
    frame = os.fspath(inputs[0]) if isinstance(inputs, Sequence) else inputs
    source = Source(config=config, fingerprint=_fingerprint(None, config), reader=None, frame=frame)
    return source if isinstance(frame, str) else replace(source, reader=_frame_reader(frame, source))


def read(engine: Engine, source: Source) -> tuple[Reader, Dataset]:
    """The reader, and what its `parse` makes of the input."""
    if source.files:
        assert source.reader
        return source.reader, _read_files(engine, source, source.reader)
    frame = engine.open_table(source.frame) if isinstance(source.frame, str) else source.frame
    reader, name = _frame_reader(frame, source), source.frame_name
    quoted = [f"`{column.name.replace('`', '``')}`" for column in reader.columns.values()]

    def parse(batches: Iterable[pa.RecordBatch]) -> Iterator[Any]:
        return reader.parse(reader.rows_of_batches(batches, name))

    return reader, engine.read_frame(frame.select(*quoted).toDF(*reader.columns), parse)


def _read_files(engine: Engine, source: Source, reader: Reader) -> Dataset:
    rows = reader.read_rows(engine, source.files, engine.slots)
    if _has_one_large_file(source, engine.slots):  # the task that reads it deals its rows out, so that all tokenize
        parts = max(engine.slots, sum(source.file_sizes) // TASK_BYTES)
        rows = engine.map(engine.spread(engine.map(rows, _pack_rows), parts), _unpack_rows)
    return engine.map(rows, reader.parse)


def _pack_rows(blocks: Iterable[Rows]) -> Iterator[tuple[Any, Any]]:
    """Each block's table as bytes, and its accounts. A missing or empty table is passed on as it is."""
    for block in blocks:
        yield (pack(block.table) if block.table else block.table), block.accounts


def _unpack_rows(blocks: Iterable[tuple[Any, Any]]) -> Iterator[Rows]:
    for packed, accounts in blocks:
        yield Rows(unpack(packed) if packed else packed, accounts)


def _has_one_large_file(source: Source, slots: int) -> bool:
    """Whether the largest file is far more than a task's share, and one task must read it."""
    size, file = max(zip(source.file_sizes, source.files, strict=True), key=lambda item: item[0])
    is_divided = is_divisible(file.location, source.config.input) and file.size > BLOCK_BYTES // 4
    return not is_divided and size > max(1.5 * sum(source.file_sizes) / slots, 2 * BLOCK_BYTES)


def _frame_reader(frame: Any, source: Source) -> Reader:
    def kind_of(spark_type: str) -> Kind:
        return next((kind for kind, pattern in _SPARK_TYPES.items() if re.fullmatch(pattern, spark_type)), "other")

    columns = [Column(name, spark_type, kind_of(spark_type)) for name, spark_type in frame.dtypes]
    return _checked(Reader(source.config, choose(columns, column_names_by_role(source.config), source.frame_name)))


def _fingerprint(identity: Any, config: Config) -> str:
    """With no `identity`, nothing says that the input is unchanged, so no earlier work can match."""
    return fingerprint(identity or uuid.uuid4().hex, [getattr(config, section) for section in PREPARE_SECTIONS])


def _check_settings(config: Config) -> None:
    function = config.tokenizer.function
    if function and not callable(config.run.tokenizer):
        raise InputError(f"these settings were for the function {function}: give it to {option('tokenizer')}")
    if function and config.tokenizer.pattern:
        raise InputError(f"{option('tokenizer')} and {option('pattern')} each say what a token is: give one of them")
    if config.sampling.baskets and config.sampling.direction == "forward":
        raise InputError(f"baskets have no order, so nothing comes next in them: leave out {option('direction')}")
    if config.is_graph and (config.sampling.baskets or config.phrases.passes):
        raise InputError(f"a graph's sentences are walks: leave out {option('baskets')} and {option('phrases')}")
    if config.phrases.passes and config.sampling.baskets:
        raise InputError(
            f"phrases are made of neighbouring tokens, and baskets have no order: leave out {option('phrases')}"
        )


def _checked(reader: Reader) -> Reader:
    tokenizer = reader.config.tokenizer
    if reader.kind is not CorpusKind.TEXT and (tokenizer.function or tokenizer.pattern):
        raise InputError(
            f"arrays, events and edges hold ready tokens: leave out {option('tokenizer')} and {option('pattern')}"
        )
    return reader
