"""What the reader needs of whatever runs its steps, and the simplest thing that does."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol, TypeAlias

import numpy as np
import pyarrow as pa

Dataset: TypeAlias = Any  # items in partitions, in the engine's own form
Step: TypeAlias = Callable[[Iterable[Any]], Iterable[Any]]  # from one partition's items to others
Keys: TypeAlias = Callable[[pa.Table], np.ndarray]  # a 64-bit key for each row

ROWS_PER_PARTITION = 1 << 21  # after a shuffle


class Engine(Protocol):
    def map(self, items: Dataset, step: Step) -> Dataset:
        """Runs `step` on each partition, when its results are needed."""

    def persist(self, items: Dataset) -> Dataset:
        """The same items, which can now be used several times and are computed once."""

    def shuffle(self, tables: Dataset, keys_of: Keys, rows: int) -> Dataset:
        """The same `rows`, with all those of one key in one partition."""

    def gather(self, items: Dataset) -> list[Any]: ...


class InProcess:
    """A dataset is a list of iterables, which run in turn on the caller's thread."""

    def map(self, items: Dataset, step: Step) -> Dataset:
        return [step(partition) for partition in items]

    def persist(self, items: Dataset) -> Dataset:
        return [list(partition) for partition in items]

    def shuffle(self, tables: Dataset, keys_of: Keys, rows: int) -> Dataset:
        from sgspark.data.hashing import split_by_key  # it loads Numba

        partitions: list[list[pa.Table]] = [[] for _ in range(1 + rows // ROWS_PER_PARTITION)]
        for table in filter(len, self.stream(tables)):
            for number, part in split_by_key(table, keys_of(table), len(partitions)):
                partitions[number].append(part)
        return partitions

    def gather(self, items: Dataset) -> list[Any]:
        return list(self.stream(items))

    def stream(self, items: Dataset) -> Iterator[Any]:
        return itertools.chain.from_iterable(items)
