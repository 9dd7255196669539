"""store.json: a store's versions, and which is current. Replacing this one file is what changes a store."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

from sgspark.errors import InputError, did_you_mean
from sgspark.folders import CATALOG, VERSIONS, is_store
from sgspark.manifest import read_manifest
from sgspark.storage import Location

Kind = Literal["first", "warm", "rebuild"]
Status = Literal["current", "accepted", "refused", "rolled back"]


@dataclass(frozen=True)
class Version:
    """A finished run. It stays listed when its files are pruned, so that its id is never counted twice."""

    id: str
    folder: str  # under versions/. It is never the id itself, which may be any text.
    parent: str | None
    kind: Kind
    created: str  # ISO 8601, in UTC
    as_of: str | None  # the date, or the time in UTC, of its data
    words: int
    tokens: int
    measures: dict[str, float] = field(default_factory=dict)  # of a warm start, for later runs' gates
    refusal: str | None = None  # what the gates said against it
    accepted: bool = False  # whether it has ever been current
    pruned: bool = False


@dataclass(frozen=True)
class Catalog:
    current: str | None = None
    versions: tuple[Version, ...] = ()  # the oldest first

    def find(self, id: str | None) -> Version | None:
        return next((version for version in self.versions if version.id == id), None)

    def line(self) -> Iterator[Version]:
        """The current version, its parent, and so on. A parent is always listed before its child."""
        wanted = self.current
        for version in reversed(self.versions):
            if version.id == wanted:
                yield version
                wanted = version.parent

    def statuses(self) -> dict[str, Status]:
        statuses: dict[str, Status] = {v.id: "rolled back" if v.accepted else "refused" for v in self.versions}
        for version in self.line():
            statuses[version.id] = "current" if version.id == self.current else "accepted"
        return statuses

    def kept(self, id: str | None, store: Location) -> Version:
        """The version `id`, or the current one, which must still have its files."""
        listing = f"`sgspark versions {store}` lists them"
        if not (version := self.find(self.current if id is None else id)):
            if id is None:
                raise InputError(f"{store} has no current version, since no run has been accepted: {listing}")
            raise InputError(f"{store} has no version {id!r}{did_you_mean(id, self.statuses())}: {listing}")
        if version.pruned:
            raise InputError(f"version {version.id!r} of {store} was pruned: choose another; {listing}")
        return version

    def with_current(self, id: str) -> "Catalog":
        return Catalog(id, tuple(replace(v, accepted=True) if v.id == id else v for v in self.versions))


def read_catalog(store: Location) -> Catalog:
    if not is_store(store):
        what = f"is not a store, since it has no {CATALOG}" if store.exists() else "does not exist"
        raise InputError(f"{store} {what}: name a folder made by `sgspark retrain`")
    catalog = read_manifest(store / CATALOG, Catalog)
    if any("/" in version.folder or not version.folder[:1].isdigit() for version in catalog.versions):
        raise InputError(f"{store / CATALOG} is damaged (it names a folder that is no version): restore it from a copy")
    return catalog


def folder_of(store: Location, version: Version) -> Location:
    return store / VERSIONS / version.folder
