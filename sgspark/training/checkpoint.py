"""Checkpoints. They are taken at the end of a period, when no change is on its way.

The first worker writes the hot rows, and each owner its cold ones. Any number of workers can go on from them.
On remote storage each uploads its part in its own time, so a checkpoint is whole only if all parts fit their digests.
"""

import dataclasses
import json
import time
from typing import Any

import torch
import xxhash

from sgspark.io.checksums import FileDigest
from sgspark.io.location import Location
from sgspark.model.weights_file import reading_weights
from sgspark.training.group import Group
from sgspark.training.held_rows import HeldRows, owned_words
from sgspark.training.memory import model_bytes
from sgspark.training.spooling import Uploader

STATE = "state.json"  # the first worker writes it last
CHEAP_BYTES = 256 << 20  # of a model, for each worker: saving it after every epoch hardly shows
LEAST_SECONDS = 60  # between other checkpoints
MOST_COST = 0.02  # and the share of the time that those may take


class Checkpoints:
    def __init__(self, folder: Location, group: Group) -> None:
        """`folder` must be this input's and these settings' alone."""
        self._folder, self._group = folder, group
        self._due = time.monotonic() + LEAST_SECONDS
        self._uploader = Uploader(folder)
        self._newest = 0  # the last round that was restored or saved

    def offer(self, held: HeldRows, number: int, state: Any, epoch_ended: bool) -> None:
        """Save round `number` if it ends an epoch of a small model, or if one is due. When that is changes no result.

        While any worker is still uploading the last one, it is put off.
        """
        started, folder, rank = time.monotonic(), self._place(number), self._group.rank
        if epoch_ended and model_bytes(held.words, held.dim) <= CHEAP_BYTES * self._group.size:
            self._due = started
        if self._total(self._uploader.is_busy() or (rank == 0 and started < self._due), held):
            return
        owners = self._write_owned(folder, held) if held.hot_rows < held.words else []
        if rank:
            return
        digest = self._uploader.write_weights(folder, held.hot_rows, held.dim, held.hot_blocks)
        saved = {"weights": dataclasses.asdict(digest), "state": state}
        if owners:
            saved |= {"hot_rows": held.hot_rows, "owners": owners}
        document = json.dumps({"xxh3": _checksum(saved), "saved": saved}).encode()
        kept, self._newest = {self._newest, number}, number  # two, in case this one proves damaged or unfinished

        def finish() -> None:
            (folder / STATE).write(document)
            for other in set(self._newest_first()) - kept:
                self._place(other).remove()

        self._uploader.run(finish)
        self._due = time.monotonic() + max(LEAST_SECONDS, (time.monotonic() - started) / MOST_COST)

    def close(self) -> None:
        self._uploader.close()

    def restore(self, held: HeldRows) -> Any:
        """Load the newest checkpoint that every worker finds whole, and return its state.

        If there is none, it returns None, and `held` may hold part of a damaged one.
        """
        # The first worker names them, since a shared mount may show each worker another listing.
        numbers = iter(self._newest_first() if self._group.rank == 0 else ())
        while number := self._total(next(numbers, 0), held):
            state = _load(self._place(number), held)
            if not self._total(state is None, held):
                self._newest = number
                return state
        return None

    def _write_owned(self, folder: Location, held: HeldRows) -> list[dict[str, Any]]:
        """Returns every owner's digest, once all have written or spooled their rows."""
        part = _part(folder, self._group.rank)
        digest = self._uploader.write_weights(part, len(held.owned_words), held.dim, held.owned_blocks)
        numbers = torch.tensor([digest.bytes, *bytes.fromhex(digest.xxh3)], device=held.device)
        return [{"bytes": size, "xxh3": bytes(xxh3).hex()} for size, *xxh3 in self._group.share(numbers).tolist()]

    def _total(self, number: int, held: HeldRows) -> int:
        return int(self._group.share(torch.tensor(int(number), device=held.device)).sum())

    def _place(self, number: int) -> Location:
        return self._folder / f"round-{number:010}"

    def _newest_first(self) -> list[int]:
        names = (entry.base_name.removeprefix("round-") for entry in reversed(self._folder.entries()))
        return [int(name) for name in names if name.isdigit()]


def _checksum(saved: Any) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(saved).encode())


def _part(folder: Location, owner: int) -> Location:
    return folder / f"owner-{owner:05}"


def _load(folder: Location, held: HeldRows) -> Any:
    try:
        document = json.loads((folder / STATE).read().to_pybytes())
        if _checksum(saved := document["saved"]) != document["xxh3"]:
            return None
        hot_rows, owners = saved.get("hot_rows", held.words), saved.get("owners", [])
        parts = [
            (_part(folder, owner), digest, owned_words(held.words, hot_rows, owner, len(owners)))
            for owner, digest in enumerate(owners)
        ]
        own = [part for part in parts if part[2] == held.owned_words and hot_rows == held.hot_rows]
        for place, digest, words in [(folder, saved["weights"], range(hot_rows)), *(own or parts)]:
            with reading_weights(place, FileDigest(**digest)) as read:
                held.fill(words, read)
    except (FileNotFoundError, ValueError, KeyError):
        return None
    return saved["state"]
