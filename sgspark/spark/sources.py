"""A corpus, in files or in a DataFrame, as an RDD of token blocks."""

import pickle
import uuid
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, TypeAlias

import pyarrow as pa
from pyspark import RDD

from sgspark.config import Config
from sgspark.data.paths import find_files
from sgspark.data.text import BLOCK_BYTES, Split, check_files, plan_splits, read_lines
from sgspark.data.tokenizer import Tokens, ready_tokens, tokenize
from sgspark.errors import InputError
from sgspark.spark.exchange import batches
from sgspark.spark.jobs import Jobs
from sgspark.storage import Location, PathLike

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

Inputs: TypeAlias = "Sequence[PathLike] | DataFrame"
TOKEN_ARRAYS = {f"array<{item}>" for item in ("string", "tinyint", "smallint", "int", "bigint")}


class TextFiles:
    tokenized = True

    def __init__(self, names: Sequence[PathLike], config: Config, skip: Sequence[Location]) -> None:
        if config.input.column:
            raise InputError("--column picks a DataFrame's column, and text files have none: leave it out")
        self._files, self._config = find_files(names, skip), config
        check_files(self._files, config.input)
        self.files = len(self._files)
        self.size = sum(f.size for f in self._files)
        self.identity = [(str(file.location), file.size, file.modified_ns) for file in self._files]

    def blocks(self, jobs: Jobs) -> RDD[Tokens]:
        config = self._config

        def read(tasks: Iterable[list[Split]]) -> Iterator[Tokens]:
            for splits in tasks:
                yield from (tokenize(lines, config.tokenizer) for lines in read_lines(splits, config.input.encoding))

        tasks = plan_splits(self._files, config.input, jobs.context.defaultParallelism)
        return jobs.context.parallelize(tasks, len(tasks)).mapPartitions(jobs.reporting(read))


class FrameColumn:
    """A string column is tokenized, a row to a sentence. An array column is taken as ready tokens."""

    files = 0

    def __init__(self, frame: "DataFrame", config: Config) -> None:
        usable = [(name, kind) for name, kind in frame.dtypes if kind == "string" or kind in TOKEN_ARRAYS]
        if wanted := config.input.column:
            usable = [c for c in usable if c[0] == wanted] or [c for c in usable if c[0].lower() == wanted.lower()]
        if len(usable) != 1:
            columns = ", ".join(f"{name} ({kind})" for name, kind in frame.dtypes)
            raise InputError(f"set `column` to one that holds strings, or arrays of strings or integers, of: {columns}")
        ((name, kind),) = usable
        self._column, self._config = frame.select(f"`{name.replace('`', '``')}`").toDF("corpus"), config
        self.tokenized = kind == "string"
        self.identity = uuid.uuid4().hex  # nothing says that a DataFrame is unchanged, so no work is ever reused

    def blocks(self, jobs: Jobs) -> RDD[Tokens]:
        tokenizer = self._config.tokenizer if self.tokenized else None

        def read(rows: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for arrays in batches((batch.column(0) for batch in rows), BLOCK_BYTES):
                column = pa.concat_arrays(arrays)
                try:
                    column.validate(full=True)
                except pa.ArrowInvalid:
                    raise InputError(
                        "the column holds bytes that are not UTF-8: read its source with the right encoding"
                    ) from None
                block = tokenize(column, tokenizer) if tokenizer else ready_tokens(column)
                yield pa.record_batch({"block": [pickle.dumps(block)]})  # as the RDD itself would send it

        packed = self._column.mapInArrow(jobs.reporting(read), "block binary")
        return packed.rdd.map(lambda row: pickle.loads(row.block))


Source = TextFiles | FrameColumn


def open_source(inputs: Inputs, config: Config, output: Location) -> Source:
    return TextFiles(inputs, config, [output]) if isinstance(inputs, Sequence) else FrameColumn(inputs, config)
