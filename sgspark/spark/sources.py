"""A corpus, in files, a DataFrame or a catalog table, as an RDD of token blocks."""

import contextlib
import functools
import math
import os
import pickle
import re
import uuid
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import pyarrow as pa
from pyspark import RDD

from sgspark.config import Config
from sgspark.data.filetypes import is_divisible
from sgspark.data.formats.columns import TEXT, Column, Kind, choose, names_given
from sgspark.data.formats.sizes import unpacked_sizes
from sgspark.data.ledger import Ledger
from sgspark.data.paths import errors_explained_by_changes, find_files
from sgspark.data.reader import Reader
from sgspark.data.rows import Rows
from sgspark.data.text import BLOCK_BYTES, TASK_BYTES, Split
from sgspark.data.tokenizer import Tokens
from sgspark.errors import InputError
from sgspark.progress import Update
from sgspark.spark.events import JobsEngine
from sgspark.spark.exchange import pack, spread, unpack
from sgspark.spark.jobs import Jobs
from sgspark.storage import Location, PathLike

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

Inputs: TypeAlias = "Sequence[PathLike] | DataFrame"
FUNCTION_COST = 32  # a user's function, in Python, is about this much slower than the tokenizer
TOKEN_ARRAYS = {f"array<{item}>" for item in ("string", "tinyint", "smallint", "int", "bigint")}
_SPARK_KINDS: dict[Kind, str] = {
    "text": "string|(var)?char.*",
    "tokens": "|".join(TOKEN_ARRAYS),
    "number": "(tiny|small|big)?int|float|double|decimal.*",
    "time": "date|timestamp.*",
}


class Source:
    """What all inputs share. Each kind finds its columns, and runs the reader's first steps on its partitions."""

    files = 0

    def __init__(self, config: Config) -> None:
        if config.tokenizer.function and not callable(config.run.tokenizer):
            raise InputError(
                f"these settings were for the function {config.tokenizer.function}: give it to --tokenizer"
            )
        if config.tokenizer.function and config.tokenizer.pattern:
            raise InputError("--tokenizer and --pattern each say what a token is: give one of them")
        if config.phrases.passes and config.sampling.baskets:
            raise InputError("phrases are made of neighbouring tokens, and baskets have no order: leave out --phrases")
        self.config = config
        self.identity: Any = uuid.uuid4().hex  # work is reused only if something says that the input is unchanged
        self.listing: list[tuple[str, int | None, int | None]] = []  # each file's path, size and time
        self.reader = Reader(config, TEXT)
        self.ledger = Ledger()  # what no block's own ledger has
        self.held = contextlib.ExitStack()  # frees what the blocks are made from

    @property
    def size(self) -> float:
        """The work, in bytes of plain text. Only Spark can read a DataFrame, however small."""
        return math.inf

    @property
    def tokenized(self) -> bool:
        return self.reader.tokenized

    @property
    def columns(self) -> list[str]:
        wanted = self.reader.wanted
        return [] if wanted is TEXT else [column.name for column in wanted.values()]

    def blocks(self, jobs: Jobs, update: Update = lambda done, detail: None) -> RDD[Tokens]:
        blocks, self.ledger = self.reader.finish(JobsEngine(jobs, self.held, update), self._parsed(jobs))
        return blocks

    def _use(self, reader: Reader) -> None:
        self.reader, self.config = reader, reader.config  # files may have chosen the tokenizer
        if not self.tokenized and (self.config.tokenizer.function or self.config.tokenizer.pattern):
            raise InputError("arrays and events hold ready tokens: leave out --tokenizer and --pattern")

    def _parsed(self, jobs: Jobs) -> RDD[Any]:
        raise NotImplementedError


class Files(Source):
    def __init__(self, names: Sequence[PathLike], config: Config, skip: Sequence[Location]) -> None:
        super().__init__(config)
        self._files = find_files(names, skip)
        self._use(Reader.for_files(self._files, config))
        self.files = len(self._files)
        self.listing = [(str(file.location), file.size, file.modified_ns) for file in self._files]
        if not config.tokenizer.function:  # nothing says that a function is unchanged
            self.identity = self.listing

    @functools.cached_property
    def _sizes(self) -> list[int]:
        cost = FUNCTION_COST if self.config.tokenizer.function else 1
        with errors_explained_by_changes(self._files):
            return [size * cost for size in unpacked_sizes(self._files, self.config.input, self.reader.wanted)]

    @property
    def size(self) -> float:
        return sum(self._sizes)

    def _parsed(self, jobs: Jobs) -> RDD[Any]:
        reader, slots = self.reader, jobs.context.defaultParallelism

        def read(tasks: Iterable[list[Split]]) -> Iterator[Rows]:
            return reader.rows_of_splits(split for task in tasks for split in task)

        tasks = reader.plan(self._files, slots)
        rows = jobs.context.parallelize(tasks, len(tasks)).mapPartitions(jobs.reporting(read))
        if parts := self._parts_to_spread_over(slots):
            packed = rows.map(lambda rows: (rows.table and pack(rows.table), rows.ledger))
            rows = spread(packed, parts).map(lambda item: Rows(item[0] and unpack(item[0]), item[1]))
        return rows.mapPartitions(jobs.reporting(reader.parse))

    def _parts_to_spread_over(self, slots: int) -> int:
        """0, unless the largest file is far more than a task's share, and one task must read it."""
        size, file = max(zip(self._sizes, self._files, strict=True), key=lambda item: item[0])
        is_divided = is_divisible(file.location, self.config.input) and file.size > BLOCK_BYTES // 4
        if is_divided or size <= max(1.5 * self.size / slots, 2 * BLOCK_BYTES):
            return 0
        return max(slots, int(self.size // TASK_BYTES))


class Frame(Source):
    """A DataFrame, or the name of a table, which is looked up once Spark runs."""

    def __init__(self, frame: "DataFrame | str", config: Config) -> None:
        super().__init__(config)
        self._names, self._frame = names_given(config), frame
        self.listing = [(f"the table {frame}" if isinstance(frame, str) else "the DataFrame", None, None)]
        if not isinstance(frame, str):
            self._select(frame, "the DataFrame")

    def _select(self, frame: "DataFrame", name: str) -> "DataFrame":
        columns = [
            Column(column, type, next((k for k, types in _SPARK_KINDS.items() if re.fullmatch(types, type)), "other"))
            for column, type in frame.dtypes
        ]
        self._use(Reader(self.config, choose(columns, self._names, name)))
        return frame.select(*(f"`{column.replace('`', '``')}`" for column in self.columns)).toDF(*self.reader.wanted)

    def _parsed(self, jobs: Jobs) -> RDD[Any]:
        slots, frame, name = jobs.context.defaultParallelism, self._frame, self.listing[0][0]
        selected = self._select(_catalog_table(frame) if isinstance(frame, str) else frame, name)
        reader = self.reader

        def read(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for block in reader.parse(reader.rows_of_batches(batches, name)):
                yield pa.record_batch({"block": [pickle.dumps(block)]})  # as the RDD itself would send it

        results = selected.mapInArrow(jobs.reporting(read), "block binary").rdd.map(lambda row: pickle.loads(row.block))
        return spread(results, slots) if 2 * results.getNumPartitions() <= slots else results


def _catalog_table(name: str) -> "DataFrame":
    from pyspark.errors import AnalysisException, ParseException
    from pyspark.sql import SparkSession

    try:
        return SparkSession.builder.getOrCreate().table(name)  # Spark parses it as a name, and never as a query
    except (AnalysisException, ParseException) as error:
        said = str(error).strip().partition("\n")[0].partition(". ")[0]
        raise InputError(
            f"cannot open the table {name} ({said}): check its name, and Spark's catalog settings"
        ) from None


def open_source(inputs: Inputs, config: Config, output: Location) -> Source:
    if not isinstance(inputs, Sequence):
        return Frame(inputs, config)
    if config.input.format != "table":
        return Files(inputs, config, [output])
    if len(inputs) != 1:
        raise InputError("--format table reads one table: name one, or a view that joins several")
    return Frame(os.fspath(inputs[0]), config)
