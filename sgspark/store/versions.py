"""A store, and every change to it.

A version's folder is finished and on disk before the catalog names it, and is deleted only after the catalog has let it
go. The catalog is replaced whole. So a reader, or a run that follows a kill, finds the old state or the new.

There are two locks. One is held for a whole run, and by `prune`. The other is held only while the catalog changes, so a
rollback need not wait for a run: that run then finds that its parent is no longer current, and publishes nothing.
"""

import contextlib
import dataclasses
import itertools
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from sgspark.errors import BusyError, InputError
from sgspark.folders import CATALOG, REMOVED, VERSIONS, check_writable, is_store
from sgspark.locks import locked
from sgspark.manifest import as_document, read_manifest, write_manifest
from sgspark.model.catalog import Catalog, Version, folder_of, read_catalog
from sgspark.model.files import load
from sgspark.model.search import check_k
from sgspark.storage import Location, PathLike
from sgspark.store import KEEP, run_ids
from sgspark.store.difference import Difference, difference
from sgspark.store.record import RECORD, Opened, Record

PATIENCE_SECONDS = 60  # for the catalog's lock


@dataclass(frozen=True)
class Removed:
    words: list[str]


class Store:
    """The folder that `sgspark.retrain` fills. `sgspark.load` opens its current version, and `path@ID` any other."""

    def __init__(self, path: PathLike | Location) -> None:
        self.folder = Location.of(path)

    @property
    def current(self) -> str | None:
        """The current version's id."""
        return read_catalog(self.folder).current

    def versions(self) -> list[dict[str, Any]]:
        """Every finished run, the oldest first, with its `status` and, unless it is pruned, the `path` of its model."""
        catalog = read_catalog(self.folder)
        statuses = catalog.statuses()
        return [
            as_document(v) | {"status": statuses[v.id], "path": None if v.pruned else str(folder_of(self.folder, v))}
            for v in catalog.versions
        ]

    def record(self, id: str | None = None) -> Record:
        """The input files, gates and scores of a version, or of the current one."""
        return read_manifest(folder_of(self.folder, read_catalog(self.folder).kept(id, self.folder)) / RECORD, Record)

    def diff(self, old: str | None = None, new: str | None = None, k: int = 10, min_count: int = 0) -> Difference:
        """From `old` to `new`, which default to the parent of `new` and to the current version."""
        check_k(k)
        catalog = read_catalog(self.folder)
        after = catalog.kept(new, self.folder)
        if old is None and after.parent is None:
            raise InputError(f"{after.id!r} is a first version, with no parent to compare it with: name two versions")
        before = catalog.kept(after.parent if old is None else old, self.folder)
        return difference(load(folder_of(self.folder, before)), load(folder_of(self.folder, after)), k, min_count)

    def rollback(self, to: str | None = None) -> str:
        """Make the current version's parent current, or the version `to`, which was current once. Returns its id."""

        def choose(catalog: Catalog) -> Version:
            if to is None and (current := catalog.kept(None, self.folder)).parent is None:
                raise InputError(f"{current.id!r} is the first version of {self.folder}: there is none to go back to")
            if not (version := catalog.kept(current.parent if to is None else to, self.folder)).accepted:
                raise InputError(f"{version.id!r} was refused ({version.refusal}): only `sgspark promote` takes it")
            return version

        return self._point_at(choose)

    def promote(self, id: str) -> str:
        """Make the version `id` current, whatever the gates said."""
        return self._point_at(lambda catalog: catalog.kept(id, self.folder))

    def prune(self, keep: int = KEEP, dry_run: bool = False) -> list[str]:
        """Delete all versions but `keep`: the current one, then its parent, then the newest. Returns their ids."""
        if not isinstance(keep, int) or keep < 1:
            raise InputError(f"--keep must be 1 or more, since the current version always stays, not {keep!r}")
        read_catalog(self.folder)
        with self.running():
            with self._changing() as (catalog, commit):
                ranked = [*itertools.islice(catalog.line(), 2), *reversed(catalog.versions)]
                going = set(list(dict.fromkeys(version.id for version in ranked if not version.pruned))[keep:])
                if not dry_run:
                    versions = tuple(
                        dataclasses.replace(v, pruned=True) if v.id in going else v for v in catalog.versions
                    )
                    commit(Catalog(catalog.current, versions))
            if not dry_run:
                self._sweep(lambda number: True)
        return [version.id for version in catalog.versions if version.id in going]

    def removed(self) -> list[str]:
        """The words that no new version may hold. They belong to the store, so a rollback does not forget them."""
        file = self.folder / REMOVED
        return read_manifest(file, Removed).words if file.exists() else []

    # The rest is for `retrain`.

    def catalog(self) -> Catalog:
        """An empty one if the folder is free to become a store."""
        if is_store(self.folder):
            return read_catalog(self.folder)
        if self.folder.exists() and not self.folder.is_folder():
            raise InputError(f"the store {self.folder} is a file: name a store, or a new or empty folder")
        names = (entry.base_name for entry in self.folder.entries())
        if any(not name.startswith(("_", ".")) and name != "lost+found" for name in names) and not is_store(
            self.folder
        ):
            raise InputError(f"{self.folder} holds files, but no {CATALOG}: name a store, or a new or empty folder")
        return Catalog()

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        busy = BusyError(f"another run is writing {self.folder}: run again when it has ended")
        with self._lock("run", busy):
            yield

    def new_folder(self, id: str) -> Location:
        """For a candidate. What a killed run left of one goes first."""
        with self._changing() as (catalog, commit):
            if not is_store(self.folder):  # so that versions with no catalog are never taken for such leavings
                commit(catalog)
        number = 1 + max((run_ids.number_of(version.folder) or 0 for version in catalog.versions), default=0)
        self._sweep(lambda other: other == number)
        (folder := self.folder / VERSIONS / run_ids.new_folder(id, number)).make_folder()
        return folder

    def add(self, version: Version, removed: Iterable[str]) -> None:
        """List a finished candidate, in place of any refused one of its id. If it is `accepted`, it becomes current."""
        folder = folder_of(self.folder, version)
        for place in (*(folder.at(entry.path) for entry in folder.entries()), folder, folder.parent):
            place.sync()
        with self._changing() as (catalog, commit):
            earlier = catalog.find(version.id)
            if catalog.current != version.parent or (earlier and earlier.accepted) or not (folder / RECORD).exists():
                folder.remove()
                raise BusyError(
                    f"{self.folder} changed while {version.id!r} trained, and its current version is now "
                    f"{catalog.current!r}: nothing was published; run again to build on that"
                )
            if (words := sorted({*removed, *(before := self.removed())})) != before:
                self._replace(REMOVED, Removed(words))
            versions = (*(other for other in catalog.versions if other is not earlier), version)
            commit(Catalog(version.id if version.accepted else catalog.current, versions))
        if earlier:
            folder_of(self.folder, earlier).remove()

    def _point_at(self, choose: Callable[[Catalog], Version]) -> str:
        read_catalog(self.folder)
        with self._changing() as (catalog, commit):
            version = choose(catalog)
            record = Opened.at(folder_of(self.folder, version)).record  # a damaged version must not become current
            if any(check.gate == "finite" and not check.passed for check in record.checks):
                raise InputError(f"{version.id!r} has weights that are not finite, so it can never be current")
            commit(catalog.with_current(version.id))
        return version.id

    def _sweep(self, may_go: Callable[[int], bool]) -> None:
        """Delete version folders that the catalog does not keep. Only the holder of the run's lock may."""
        kept = {version.folder for version in read_catalog(self.folder).versions if not version.pruned}
        for entry in (self.folder / VERSIONS).entries():
            if (number := run_ids.number_of(entry.base_name)) and may_go(number) and entry.base_name not in kept:
                self.folder.at(entry.path).remove()

    @contextlib.contextmanager
    def _changing(self) -> Iterator[tuple[Catalog, Callable[[Catalog], None]]]:
        """The catalog, which nobody else can change meanwhile, and a function that replaces it."""
        busy = BusyError(f"another command is changing {self.folder}: run again")
        deadline = time.monotonic() + PATIENCE_SECONDS
        with contextlib.ExitStack() as stack:
            while True:
                try:
                    check_held = stack.enter_context(self._lock("catalog", busy))
                    break
                except BusyError:
                    if time.monotonic() > deadline:
                        raise
                    time.sleep(0.05)
            yield self.catalog(), lambda catalog: self._replace(CATALOG, catalog, check_held)

    def _lock(self, name: str, busy: BusyError) -> contextlib.AbstractContextManager[Callable[[], None]]:
        check_writable(
            folder := self.folder / "_locks" / name, "the store's lock", "check the path and its permissions"
        )
        folder.make_folder()
        return locked(folder, self.folder, busy)

    def _replace(self, name: str, record: Any, check_held: Callable[[], None] = lambda: None) -> None:
        """By way of a draft, since an object store would publish a stream that an interrupt had cut short."""
        write_manifest(draft := self.folder / f"_{name}.draft", record)
        draft.sync()
        check_held()
        draft.replace(self.folder / name)
        self.folder.sync()
