"""Grouping a stream by bytes, so that nothing holds an input of unknown size."""

import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

BATCH_BYTES = 32 << 20
T = TypeVar("T")


def batches(
    items: Iterable[T], limit: int = BATCH_BYTES, size_of: Callable[[Any], int] = operator.attrgetter("nbytes")
) -> Iterator[list[T]]:
    """Consecutive `items`, in lists that end once their sizes add up to `limit`."""
    batch: list[T] = []
    size = 0
    for item in items:
        batch.append(item)
        size += size_of(item)
        if size >= limit:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
