"""Loans of cold rows. An owner lends a row to any worker whose next rounds will touch it.

A worker trains the rows that it owns in place. When a loan ends, it sends each other owner its changes, scaled by the
merge rule, and the owner adds them up.

Rows travel while the workers train. In the first half of a loan the last one's changes go home, and in the second half
the next one's rows come. So a change lands one loan late.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch

from sgspark.kernels.guard import Guard
from sgspark.kernels.staging import Staged
from sgspark.kernels.weights import aligned_zeros
from sgspark.training.chunks import Chunker
from sgspark.training.exposure import Exposure
from sgspark.training.group import WIRE_TYPE, Group
from sgspark.training.held_rows import HeldRows
from sgspark.training.merge_rule import Effort, MergeRule
from sgspark.training.renumbering import Renumberer


class Loan(NamedTuple):
    classes: torch.Tensor  # of the borrowed words, which are in order of owner
    borrowed: list[int]  # how many from each owner
    rows: torch.Tensor  # [borrowed, 2, dim]: as they were lent, and in the end their changes
    lent_places: torch.Tensor  # of the rows that this worker lent, among its own, in order of borrower
    lent: list[int]  # how many to each borrower
    wait: Callable[[], object]  # for the rows to arrive


class ColdRows:
    """Each loan takes `borrow`, `begin_loan` and `end_loan`. The next one's `borrow` may come before this one's end."""

    def __init__(self, held: HeldRows, exposure: Exposure, guard: Guard | None, group: Group, chunker: Chunker) -> None:
        self._held, self._exposure, self._guard, self._group, self._chunker = held, exposure, guard, group, chunker
        self._renumberer = Renumberer(held, exposure, group, chunker, is_guarded=bool(guard))
        self._for_lending, *self._for_borrowing = (_Buffer(held) for _ in range(3))
        self._land: Callable[[], None] = lambda: None
        self._next: Loan
        self._current: Loan

    def borrow(self, batches: Sequence[Staged]) -> None:
        """Send for the cold rows of `batches`, and change their ids, in place, to rows of the table."""
        self.land()
        group, (places, words, borrowed_counts) = self._group, self._renumberer.words_to_borrow(batches)
        lent_counts = group.exchange(borrowed_counts, torch.empty_like(borrowed_counts))
        borrowed, lent = torch.stack([borrowed_counts, lent_counts]).tolist()
        lent_places = group.exchange(places, places.new_empty(sum(lent)), borrowed, lent)

        self._for_borrowing.reverse()
        sent, rows = self._for_lending.rows(len(lent_places)), self._for_borrowing[0].rows(len(words))

        def lend(part: slice) -> None:
            vectors, at = self._owned_vectors(lent_places[part])
            sent[part].flatten(0, 1).copy_(vectors.index_select(0, at)[:, : self._held.dim])

        self._chunker.each(lend, 0, len(sent))
        wait, classes = group.start_exchange(sent, rows, lent, borrowed), self._exposure.classes_of(words)
        self._next = Loan(classes, borrowed, rows, lent_places, lent, wait)
        self._renumberer.renumber(batches, words, classes)

    def begin_loan(self) -> None:
        """Put the rows that were sent for into the table."""
        loan = self._current = self._next
        loan.wait()
        self._held.make_room(len(loan.rows))
        table = self._held.table.vectors[:, self._held.first_borrowed :]
        self._chunker.each(lambda part: table[:, part].copy_(loan.rows[part].transpose(0, 1)), 0, len(loan.rows))
        if self._guard:
            self._guard.shares = self._exposure.updates[:, torch.cat([self._exposure.row_classes, loan.classes])]

    def end_loan(self, effort: Effort, rule: MergeRule) -> None:
        """Start sending the changes home."""
        self.land()
        loan, table = self._current, self._held.table.vectors[:, self._held.first_borrowed :]

        def to_change(part: slice) -> None:
            change = loan.rows[part].float().transpose(0, 1)
            torch.sub(table[:, part], change, out=change)
            loan.rows[part] = rule.scale(change, loan.classes[part], effort).transpose(0, 1)

        self._chunker.each(to_change, 0, len(loan.rows))
        if self._next is not loan:
            self._next.wait()  # its rows were sent from the buffer that the changes will arrive in
        changes = self._for_lending.rows(len(loan.lent_places))
        wait = self._group.start_exchange(loan.rows, changes, loan.borrowed, loan.lent)

        def add(part: slice) -> None:
            vectors, at = self._owned_vectors(loan.lent_places[part])
            padded = vectors.new_zeros((len(at), vectors.shape[1]))  # whole rows are added twice as fast
            padded[:, : self._held.dim] = changes[part].flatten(0, 1)
            vectors.index_add_(0, at, padded)

        def land() -> None:
            wait()
            # One borrower at a time, since threads must not add to the same row
            for start, stop in itertools.pairwise([0, *itertools.accumulate(loan.lent)]):
                self._chunker.each(add, start, stop)

        self._land = land

    def land(self) -> None:
        """Add any changes that are on their way to the rows that this worker owns."""
        land, self._land = self._land, lambda: None
        land()

    def _owned_vectors(self, places: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Both matrices as one, and where in it each of `places` has its input and its output vector."""
        matrices, rows = self._held.table.matrices, places.long() + self._held.hot_rows
        return matrices.flatten(0, 1), torch.stack([rows, rows + matrices.shape[1]], dim=1).flatten()


class _Buffer:
    """Room for rows that travel. It is kept, since the system takes longer to clear new memory than we to fill it."""

    def __init__(self, held: HeldRows) -> None:
        usual_rows = held.table.matrices.shape[1] - held.first_borrowed
        self._room = aligned_zeros((usual_rows, 2, held.dim), WIRE_TYPE, held.device)

    def rows(self, count: int) -> torch.Tensor:
        if len(self._room) < count:
            self._room = aligned_zeros((count + count // 8, *self._room.shape[1:]), WIRE_TYPE, self._room.device)
        return self._room[:count]
