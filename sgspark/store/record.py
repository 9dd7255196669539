"""version.json: what a version was made from and how it scored. With its files, it is all that the next run needs."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa

from sgspark.config.retraining import Policy
from sgspark.io.checksums import FileDigest, read_table
from sgspark.io.location import Location
from sgspark.io.manifest import read_manifest
from sgspark.model.embeddings import Embeddings
from sgspark.model.files import load

RECORD = "version.json"
RUNNING_COUNTS = "counts.parquet"
HELD_OUT = "held-out.parquet"


@dataclass(frozen=True)
class Input:
    path: str  # or a table's name
    bytes: int | None = None
    modified_ns: int | None = None


@dataclass(frozen=True)
class Check:
    """What one gate found."""

    gate: str
    passed: bool
    value: float | None  # None if the gate had nothing to go by
    finding: str


@dataclass(frozen=True)
class Record:
    """The settings of training itself are in model.json."""

    id: str
    parent: str | None
    inputs: list[Input]
    policy: Policy
    aligned: bool  # whether it is in its parent's space
    checks: list[Check]
    scores: list[dict[str, Any]]  # the user's own
    counts: FileDigest
    held_out: FileDigest


class StoredVersion(NamedTuple):
    """A version, with all its files read."""

    model: Embeddings  # as trained: warm starts and most gates know nothing of any fit to parts
    served: Embeddings
    record: Record
    counts: pa.Table
    held_out: pa.Table

    @classmethod
    def at(cls, folder: Location) -> "StoredVersion":
        """Every file is checked against its checksum."""
        model, record = load(folder), read_manifest(folder / RECORD, Record)
        return cls(
            model=model.as_trained,
            served=model,
            record=record,
            counts=read_table(folder / RUNNING_COUNTS, record.counts),
            held_out=read_table(folder / HELD_OUT, record.held_out),
        )
