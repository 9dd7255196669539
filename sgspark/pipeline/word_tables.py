"""Moving tables that have a `word` column: between tasks, and to the driver."""

from collections.abc import Iterable, Iterator

import pyarrow as pa

from sgspark.engines.protocol import Dataset, Engine, Task
from sgspark.hashing import hash_words
from sgspark.io.arrow_bytes import pack, unpack
from sgspark.pipeline.run import Run

FEWEST_TOKENS_PER_TASK = 1 << 20  # fewer are not worth a slot


def shuffle_by_word(engine: Engine, tables: Dataset, tokens: int, most_tokens_per_task: int) -> Dataset:
    """The same rows, with all those of one word in one partition. `tokens` is the size of their corpus."""
    parts = max(min(engine.slots, tokens // FEWEST_TOKENS_PER_TASK), 1 + tokens // most_tokens_per_task)
    return engine.shuffle(tables, lambda table: hash_words(table["word"].combine_chunks()), parts)


def gather_tables(run: Run, tables: Dataset) -> list[pa.Table]:
    """`gather` by way of the work folder, so that spark.driver.maxResultSize is no limit."""
    folder = run.work / "tables"

    def save(task: Task, tables: Iterable[pa.Table]) -> Iterator[str]:
        for number, table in enumerate(tables):
            name = f"{task.number}-{number}"
            (folder / name).write(pack(table))
            yield name

    folder.make_folder()
    try:
        return [unpack((folder / name).read()) for name in run.engine.gather(run.engine.map_tasks(tables, save))]
    finally:
        folder.remove()
