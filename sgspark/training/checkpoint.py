"""Checkpoints. They are taken after a full merge, when all workers agree, so the first worker's weights are enough."""

import dataclasses
import json
import time
from typing import Any

import torch
import xxhash

from sgspark.io.checksums import FileDigest
from sgspark.io.location import Location
from sgspark.kernels.weights import Weights
from sgspark.model.weights_file import reading_weights, write_weights
from sgspark.training.group import Group

STATE = "state.json"  # written last
KEEP = 2  # so that one is left if the newest proves damaged
LEAST_SECONDS = 60  # between checkpoints inside an epoch
MOST_COST = 0.02  # and the share of the time that those may take


class Checkpoints:
    def __init__(self, folder: Location, group: Group) -> None:
        """`folder` must be this input's and these settings' alone."""
        self._folder, self._group = folder, group
        self._due = time.monotonic() + LEAST_SECONDS

    def offer(self, weights: Weights, number: int, state: Any, epoch_ended: bool) -> None:
        """Save round `number` if it ends an epoch, or if one is due. When that is changes no result."""
        started = time.monotonic()
        if self._group.rank or not (epoch_ended or started >= self._due):
            return
        folder = self._place(number)
        folder.remove()
        folder.make_folder()
        digest = write_weights(folder, weights.matrices.shape[1], weights.dim, weights.blocks())
        saved = {"weights": dataclasses.asdict(digest), "state": state}
        (folder / STATE).write(json.dumps({"xxh3": _checksum(saved), "saved": saved}).encode())
        numbers = self._newest_first()  # any that is higher than this one was passed over as damaged or unfinished
        for other in set(numbers) - set(numbers[numbers.index(number) :][:KEEP]):
            self._place(other).remove()
        self._due = time.monotonic() + max(LEAST_SECONDS, (time.monotonic() - started) / MOST_COST)

    def restore(self, weights: Weights) -> Any:
        """Load the newest checkpoint that every worker finds whole, and return its state.

        If there is none, it returns None, and `weights` may hold part of a damaged one.
        """

        def total(number: int) -> int:
            return int(self._group.sum(torch.tensor([number], device=weights.matrices.device)))

        # The first worker names them, since a shared mount may show each worker another listing.
        numbers = iter(self._newest_first() if self._group.rank == 0 else ())
        while number := total(next(numbers, 0)):
            state = _load(self._place(number), weights)
            if not total(int(state is None)):
                return state
        return None

    def _place(self, number: int) -> Location:
        return self._folder / f"round-{number:010}"

    def _newest_first(self) -> list[int]:
        names = (entry.base_name.removeprefix("round-") for entry in reversed(self._folder.entries()))
        return [int(name) for name in names if name.isdigit()]


def _checksum(saved: Any) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(saved).encode())


def _load(folder: Location, weights: Weights) -> Any:
    try:
        document = json.loads((folder / STATE).read().to_pybytes())
        if _checksum(saved := document["saved"]) != document["xxh3"]:
            return None
        with reading_weights(folder, FileDigest(**saved["weights"])) as read:
            weights.fill(read)
    except (FileNotFoundError, ValueError, KeyError):
        return None
    return saved["state"]
