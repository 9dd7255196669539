"""From a loan's triples to the cold words that they need, and from words to rows of the worker's compact table."""

import functools
from collections.abc import Sequence

import torch

from sgspark.kernels.staging import Staged
from sgspark.training.chunks import Chunker
from sgspark.training.exposure import Exposure
from sgspark.training.group import Group
from sgspark.training.held_rows import HeldRows

# A cold negative is the center of one of so many triples, so that its row stays in the cache. They begin as many
# triples ahead, which is past the end of most sentences.
NEARBY_TRIPLES = 1 << 10
GUARDED_TRIPLES = 1 << 16  # in place of that, for a kernel with so many in flight that they would hit a row all at once
POOL_SLOTS = 2  # for each triple, in the pool that cold negatives come from
SCRAMBLER = 40503  # odd, and 2^16 over the golden ratio
NEVER = 1e-9  # the weight of a hot center in that pool, which it fills only if a batch has no cold one


class Renumberer:
    def __init__(self, held: HeldRows, exposure: Exposure, group: Group, chunker: Chunker, is_guarded: bool) -> None:
        self._hot_rows, self._first_borrowed, self._group = held.hot_rows, held.first_borrowed, group
        self._exposure, self._chunker = exposure, chunker
        self._nearby = GUARDED_TRIPLES if is_guarded else NEARBY_TRIPLES
        self._is_wanted = torch.zeros(held.hot_rows + held.places * group.size, dtype=torch.bool, device=held.device)
        self._table_row = torch.arange(len(self._is_wanted), dtype=torch.int32, device=held.device)
        self._table_row[held.owned_words.start :: group.size] = self._table_row[held.hot_rows :][: held.places].clone()

    def words_to_borrow(self, batches: Sequence[Staged]) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Among the centers and contexts, in order of owner: their places there, the words, and each owner's count."""
        is_wanted, workers = self._is_wanted.zero_(), self._group.size

        def mark(batch: Staged) -> None:
            for ids in (batch.centers, batch.contexts):
                is_wanted.scatter_(0, ids.long(), True)

        self._chunker.map(mark, batches)
        by_owner = is_wanted[self._hot_rows :].view(-1, workers).T.contiguous()
        by_owner[self._group.rank] = False
        owners, places = by_owner.nonzero().T
        return places.int(), self._hot_rows + places * workers + owners, by_owner.sum(1)

    def renumber(self, batches: Sequence[Staged], words: torch.Tensor, classes: torch.Tensor) -> None:
        """In place, for a table that borrows these `words`, of these `classes`."""
        first, exposure = self._first_borrowed, self._exposure
        self._table_row[words] = torch.arange(first, first + len(words), dtype=torch.int32, device=words.device)
        weights = exposure.negatives_per_center.index_select(0, torch.cat([exposure.row_classes, classes]))
        weights[: self._hot_rows] = NEVER

        def renumber(batch: Staged) -> None:
            for ids in (batch.centers, batch.contexts):
                ids.copy_(self._table_row.index_select(0, ids))
            redraw_cold_negatives(batch, weights, self._hot_rows, self._nearby)

        self._chunker.map(renumber, batches)


def redraw_cold_negatives(batch: Staged, negatives_per_center: torch.Tensor, hot_rows: int, nearby: int) -> None:
    """Replace each cold negative of `batch` by a cold center among `nearby` triples, whose row is at hand anyway.

    A center fills slots of a pool in proportion to its word's `negatives_per_center`. Over the run, a word is then
    drawn as often as it would have been.
    """
    centers, negatives = batch.centers, batch.negatives.view(-1)
    slots, reach = POOL_SLOTS * len(centers), POOL_SLOTS * nearby
    ends = negatives_per_center.index_select(0, centers).cumsum(0, dtype=torch.float64)
    ends = ends.mul_(slots / ends[-1]).add_(0.5).int()
    ended_here = centers.new_zeros(slots + 1).index_add_(0, ends, torch.ones_like(ends))
    pool = centers.index_select(0, ended_here[:slots].cumsum(0, dtype=torch.int32))
    pool = pool.repeat(2 + 2 * reach // slots)[reach:]  # so that the last triples reach round to the first
    # The negative that was drawn is random enough to choose its replacement.
    slot = (negatives * SCRAMBLER).bitwise_and_(reach - 1)
    slot += _own_slots(batch.negatives.shape[1], len(centers).bit_length(), centers.device)[: len(slot)]
    replacements = pool.index_select(0, slot)
    # Where a hot id less `hot_rows` is negative, its sign fills the mask. `torch.where` is several times slower.
    is_hot = torch.sub(negatives, hot_rows, out=slot).bitwise_right_shift_(31)
    negatives.bitwise_xor_(replacements).bitwise_and_(is_hot).bitwise_xor_(replacements)


@functools.lru_cache(4)
def _own_slots(k: int, size_bits: int, device: torch.device) -> torch.Tensor:
    """For each negative of a batch, the slot of the pool that lies beside its triple."""
    return torch.arange(0, POOL_SLOTS << size_bits, POOL_SLOTS, dtype=torch.int32, device=device).repeat_interleave(k)
