"""A store's catalog: its versions, and which is current.

store.json holds it. On an object store each change goes to a log first (see `store.changes`), and a reader takes the
later revision of the two.
"""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

from sgspark.errors import InputError, did_you_mean
from sgspark.io.folders import CATALOG, VERSIONS, is_store
from sgspark.io.location import Location
from sgspark.io.manifest import read_manifest

Kind = Literal["first", "warm", "rebuild"]
Status = Literal["current", "accepted", "refused", "rolled back"]

LOG = "_catalog"  # holds REVISION.claim and REVISION.json
LOG_FILE = re.compile(r"\d{12}-[0-9a-f]{32}\.(claim|json)")
REREADS = 4  # a writer may replace or delete the file that is being read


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
    refusal: str | None = None  # why the gates refused it, if they did
    accepted: bool = False  # whether it has ever been current
    pruned: bool = False


@dataclass(frozen=True)
class Removed:
    """removed.json: the words that no new version may hold."""

    words: list[str]
    stamp: str | None = None  # on an object store, which write this was


@dataclass(frozen=True)
class Catalog:
    current: str | None = None
    versions: tuple[Version, ...] = ()  # the oldest first
    abandoned: int = 0  # no unlisted folder with a number up to this may become a version
    removed: Removed | None = None  # on an object store, a copy that a stalled run cannot replace
    revisions: tuple[str, ...] = field(default=(), compare=False)  # the last few that led to this one, then its own

    @property
    def revision(self) -> str:
        """A counter and a random suffix. Revisions sort as text, the latest last."""
        return self.revisions[-1] if self.revisions else ""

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
        version = self.find(self.current if id is None else id)
        if not version:
            if id is None:
                raise InputError(f"{store} has no current version, since no run has been accepted: {listing}")
            raise InputError(f"{store} has no version {id!r}{did_you_mean(id, self.statuses())}: {listing}")
        if version.pruned:
            raise InputError(f"version {version.id!r} of {store} was pruned: choose another; {listing}")
        return version

    def with_current(self, id: str) -> "Catalog":
        versions = tuple(replace(v, accepted=True) if v.id == id else v for v in self.versions)
        return replace(self, current=id, versions=versions)


def read_catalog(store: Location) -> Catalog:
    if not is_store(store):
        what = f"is not a store, since it has no {CATALOG}" if store.exists() else "does not exist"
        raise InputError(f"{store} {what}: name a folder made by `sgspark retrain`")
    return latest_catalog(store)


def latest_catalog(store: Location) -> Catalog:
    """The catalog at its latest revision, or an empty one if the folder is not a store yet."""
    for _ in range(REREADS):
        with contextlib.suppress(InputError):
            return _read_latest(store)
    return _read_latest(store)


def published_catalog(store: Location) -> Catalog:
    """What store.json says."""
    return _read(store / CATALOG) if (store / CATALOG).exists() else Catalog()


def log_files(store: Location) -> list[Location]:
    """The files of the catalog's log, in order of revision."""
    return [store.at(entry.path) for entry in (store / LOG).entries() if LOG_FILE.fullmatch(entry.base_name)]


def revision_of(log_file: Location) -> str:
    return log_file.name.partition(".")[0]


def _read_latest(store: Location) -> Catalog:
    catalog = published_catalog(store)
    later = [file for file in log_files(store) if file.name.endswith(".json") and revision_of(file) > catalog.revision]
    return _read(later[-1]) if later else catalog


def _read(file: Location) -> Catalog:
    catalog = read_manifest(file, Catalog)
    if any("/" in version.folder or not version.folder[:1].isdigit() for version in catalog.versions):
        raise InputError(f"{file} is damaged (it names a folder that is no version): restore it from a copy")
    return catalog


def folder_of(store: Location, version: Version) -> Location:
    return store / VERSIONS / version.folder
