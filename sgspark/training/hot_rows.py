"""Periodic parameter averaging of the hot rows, of which every worker has a copy.

Each worker receives all the changes to one share of the rows, sums and scales them, and sends the result to the others.
A worker's threads are replicas of the rows that they keep private, and act as one for the rest.
"""

import itertools
from collections.abc import Sequence

import numpy as np
import torch

from sgspark.kernels.weights import Weights
from sgspark.training.chunks import Chunker
from sgspark.training.group import WIRE_TYPE, Group
from sgspark.training.merge_rule import Effort, MergeRule

MESSAGE_FLOATS = {"cpu": 1 << 23, "cuda": 1 << 27}  # rows travel in pieces, so that buffers never grow with the model


class HotRows:
    def __init__(
        self,
        replicas: Sequence[Weights],
        classes: torch.Tensor,
        tier_ends: Sequence[int],
        group: Group,
        chunker: Chunker,
    ) -> None:
        """`replicas` are this worker's threads: the first has the shared matrices, and the rest have private rows."""
        self._weights, self._classes, self._group, self._chunker = replicas[0], classes, group, chunker
        self._copies = [r.private[:, :, : r.dim] for r in replicas if r.private is not None]
        self._private_rows = self._copies[0].shape[1] if self._copies else 0
        replicated = len(classes) if group.size > 1 else self._private_rows
        self._base = self._weights.vectors[:, :replicated].clone()  # each row as its last merge left it
        edges = sorted({0, self._private_rows, *(min(end, replicated) for end in tier_ends)})
        self._bands = list(itertools.pairwise(edges))  # the rows of a band always merge together
        self._efforts = np.zeros((len(self._bands), len(replicas)))  # of each thread, since the band's last merge
        if group.size > 1:
            dim, device = self._weights.dim, self._base.device
            share = -(-min(replicated, MESSAGE_FLOATS[device.type] // (2 * dim)) // group.size)
            self._messages = torch.zeros((2, share * group.size, 2, dim), dtype=WIRE_TYPE, device=device)

    def end_round(self, rate_pairs: Sequence[float], rows_due: int) -> list[Effort]:
        """This worker's effort on each band among the first `rows_due` rows, after its threads trained `rate_pairs`."""
        self._efforts += rate_pairs
        due = []
        for (_, stop), threads in zip(self._bands, self._efforts, strict=True):
            if stop <= rows_due:
                replicas = threads if stop <= self._private_rows else threads.sum(keepdims=True)
                due.append(Effort(replicas.sum(), float(replicas @ replicas)))
                threads[:] = 0
        return due

    def merge(self, efforts: Sequence[Effort], rule: MergeRule) -> None:
        """Merge the first bands, given all workers' `efforts` on each."""
        if self._group.size == 1:
            for (start, stop), effort in zip(self._bands, efforts, strict=False):
                self._merge_threads(start, stop, effort, rule)
            return
        rows_due, most = self._bands[len(efforts) - 1][1], self._messages.shape[1]
        for start in range(0, rows_due, most):
            self._merge_workers(start, min(rows_due, start + most), efforts, rule)

    def _merge_threads(self, start: int, stop: int, effort: Effort, rule: MergeRule) -> None:
        def merge(rows: slice) -> None:
            self._apply(rows, rule.scale(self._change(rows), self._classes[rows], effort))

        self._chunker.each(merge, start, stop)

    def _merge_workers(self, start: int, stop: int, efforts: Sequence[Effort], rule: MergeRule) -> None:
        group, each = self._group, self._chunker.each
        share = -(-(stop - start) // group.size)
        sent, received = self._messages[:, : share * group.size]  # [rows, 2, dim]
        mine = start + group.rank * share

        def place(rows: slice, first: int) -> slice:
            return slice(rows.start - first, rows.stop - first)

        each(lambda rows: sent[place(rows, start)].copy_(self._change(rows).transpose(0, 1)), start, stop)
        changes = group.exchange(sent, received).unflatten(0, (group.size, share))
        copies = sent.unflatten(0, (group.size, share))
        for (first, last), effort in zip(self._bands, efforts, strict=False):

            def combine(rows: slice, effort: Effort = effort) -> None:
                total = changes[:, place(rows, mine)].float().sum(0)
                rule.scale(total.transpose(0, 1), self._classes[rows], effort)
                copies[:, place(rows, mine)] = total.to(WIRE_TYPE)

            each(combine, max(first, mine), min(last, mine + share, stop))
        merged = group.exchange(sent, received)
        each(lambda rows: self._apply(rows, merged[place(rows, start)].float().transpose(0, 1)), start, stop)

    def _change(self, rows: slice) -> torch.Tensor:
        """The sum of this worker's threads' changes."""
        base = self._base[:, rows]
        change = self._weights.vectors[:, rows] - base
        for copy in self._copies:
            private = copy[:, rows]  # which may end before `rows` does
            change[:, : private.shape[1]] += private - base[:, : private.shape[1]]
        return change

    def _apply(self, rows: slice, change: torch.Tensor) -> None:
        merged = self._base[:, rows].add_(change)
        for vectors in (self._weights.vectors, *self._copies):
            vectors[:, rows] = merged[:, : vectors[:, rows].shape[1]]
