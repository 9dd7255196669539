"""The stage of `neighbors --approximate` that builds the index, and finds how hard it must be searched."""

import importlib.util
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from sgspark.errors import InputError
from sgspark.io.location import Location
from sgspark.io.mapped_files import take_rows
from sgspark.model.embeddings import Embeddings
from sgspark.model.ranking import Ranker
from sgspark.option_names import option
from sgspark.pipeline.run import Run
from sgspark.ragged import Lists
from sgspark.search.exact import Neighbors, Search

if TYPE_CHECKING:
    from sgspark.search.approximate import Space

USUAL_RECALL, SAMPLE_QUERIES = 0.95, 2000
MARGIN_ERRORS = 2  # standard errors by which the sample's recall must pass the one asked for


@dataclass(frozen=True, kw_only=True)
class Index:
    folder: Location
    shards: int
    effort: int
    recall: float  # on the sample

    def search(self, *space: Any) -> Search:
        import faiss

        from sgspark.search.approximate import ShardedSearch, Space

        faiss.omp_set_num_threads(1)  # each core has a task
        return ShardedSearch(Space(*space), lambda n: _file(self.folder, n).read(), self.shards, self.effort)


def check_recall(recall: float) -> None:
    if not isinstance(recall, (int, float)) or not 0 < recall <= 1:
        raise InputError(f"{option('recall')} must be above 0 and at most 1, not {recall!r}")
    if not importlib.util.find_spec("faiss"):
        raise InputError(f"{option('approximate', True)} needs faiss: install sgspark's `approximate` extra")


def build_index(
    run: Run, open_model: Callable[[], Embeddings], score: str, candidates: Any, k: int, recall: float, folder: Location
) -> Index | None:
    """None if no effort reaches the `recall`, so that only an exact search will do. `candidates` is a shared value."""
    from sgspark.search import approximate

    def open_space() -> tuple[Embeddings, "Space"]:
        model: Any = open_model()
        return model, Ranker(model, score, candidates.value, approximate.Space).search  # type: ignore[arg-type, return-value]

    model, space = open_space()
    quantizer, shards = run.engine.share(approximate.train_quantizer(space)), space.shards(run.engine.slots)
    sample = np.sort(np.random.default_rng(0).choice(len(model), min(len(model), SAMPLE_QUERIES), replace=False))
    own_rows = Lists(np.arange(len(sample) + 1), sample)

    def build(numbers: Iterable[int]) -> Iterator[Neighbors]:
        """Yields the sample's exact answers in each shard."""
        model, space = open_space()
        approximate.faiss.omp_set_num_threads(1)
        for number in numbers:
            rows = space.shard_rows(number, shards)
            _file(folder, number).write(approximate.build_shard(quantizer.value, space, rows).data)
            yield space.exact(rows, take_rows(model.vectors, sample), k, own_rows)

    def try_efforts(efforts: range) -> list[Neighbors]:
        def search(numbers: Iterable[int]) -> Iterator[list[Neighbors]]:
            model, space = open_space()
            approximate.faiss.omp_set_num_threads(1)
            queries = take_rows(model.vectors, sample)
            for number in numbers:
                shard = approximate.Shard(_file(folder, number).read(), space, space.shard_rows(number, shards))
                yield [shard.nearest(queries, k, own_rows, effort) for effort in efforts]

        return [approximate.merged(parts, k) for parts in zip(*on_shards(search), strict=True)]

    def on_shards(step: Callable[[Iterable[int]], Iterator[Any]]) -> list[Any]:
        return run.engine.gather(run.engine.map(run.engine.distribute(range(shards), shards), step))

    folder.make_folder()
    exact = approximate.merged(on_shards(build), k)
    for efforts in (space.efforts[:20], space.efforts[20:28], space.efforts[28:]):  # the later ones take far longer
        for effort, found in zip(efforts, try_efforts(efforts) if efforts else (), strict=True):
            recalls = _recalls(found, exact)
            error = recalls.std() * ((1 - len(sample) / len(model)) / len(sample)) ** 0.5
            if recalls.mean() - MARGIN_ERRORS * error >= recall:
                return Index(folder=folder, shards=shards, effort=effort, recall=float(recalls.mean()))
    return None


def _recalls(found: Neighbors, exact: Neighbors) -> np.ndarray:
    """Of each query. An answer that ties with the last exact one is as good."""
    counts = (exact.rows >= 0).sum(axis=1)
    floors = exact.scores[np.arange(len(counts)), counts - 1, None]
    is_hit = (found.rows[:, :, None] == exact.rows[:, None]).any(axis=2) | (abs(found.scores - floors) < 1e-7)
    return np.where(counts, (is_hit & (found.rows >= 0)).sum(axis=1) / counts.clip(min=1), 1)


def _file(folder: Location, shard: int) -> Location:
    return folder / f"shard-{shard:05}"
