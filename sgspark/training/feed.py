"""One replica's stream of triples, handed out a round at a time."""

from collections.abc import Iterator

from sgspark.data.triples import Triples


class Feed:
    def __init__(self, batches: Iterator[Triples]) -> None:
        self._batches = batches
        self._left: Triples | None = None

    def take(self, count: int) -> Iterator[Triples]:
        """The next `count` triples, in one batch or several."""
        while count:
            batch = self._left or next(self._batches)
            size = min(count, batch.size)
            self._left = batch.slice(size, batch.size) if size < batch.size else None
            count -= size
            yield batch.slice(0, size)
