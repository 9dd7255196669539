"""A store, and what can be done to it. `store.changes` makes each change to the catalog atomic and serial.

A version's folder is finished and on disk before the catalog names it, and is deleted only after the catalog has let it
go. So a reader, or a run that follows a kill, finds the old state or the new.

Folders are numbered. A new version's number must be above all that the catalog has listed or abandoned, and a sweep
deletes only folders that are not above them. So no later catalog keeps what a sweep deletes, however late it does so.

A run or `prune` holds a lock throughout, which saves wasted work but is not needed for safety. A rollback does not wait
for it: the run then finds that its parent is no longer current, and publishes nothing.
"""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from sgspark.errors import BusyError, InputError
from sgspark.io.folders import CATALOG, VERSIONS, is_store
from sgspark.io.location import Location, PathLike
from sgspark.io.manifest import as_document, read_manifest
from sgspark.io.partial_files import remove_abandoned
from sgspark.model.catalog import Catalog, Version, folder_of, latest_catalog, read_catalog
from sgspark.model.files import load
from sgspark.option_names import option
from sgspark.search.exact import check_k
from sgspark.store import KEEP, changes, removals, run_ids
from sgspark.store.record import RECORD, Record, StoredVersion

if TYPE_CHECKING:
    from sgspark.store.difference import Difference


class Store:
    """The folder that `sgspark.retrain` fills. `sgspark.load` opens its current version, and `path@ID` any other."""

    def __init__(self, path: PathLike | Location) -> None:
        self.folder = Location.of(path)
        self._check_held: Callable[[], None] = lambda: None  # raises if another has taken the run's lock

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

    def diff(self, old: str | None = None, new: str | None = None, k: int = 10, min_count: int = 0) -> "Difference":
        """From `old` to `new`, which default to the parent of `new` and to the current version."""
        check_k(k)
        catalog = read_catalog(self.folder)
        after = catalog.kept(new, self.folder)
        if old is None and after.parent is None:
            raise InputError(f"{after.id!r} is a first version, with no parent to compare it with: name two versions")
        before = catalog.kept(after.parent if old is None else old, self.folder)
        from sgspark.store.difference import difference  # which loads Numba

        return difference(load(folder_of(self.folder, before)), load(folder_of(self.folder, after)), k, min_count)

    def rollback(self, to: str | None = None) -> str:
        """Make the current version's parent current, or the version `to`, which was current once. Returns its id."""

        def choose(catalog: Catalog) -> Version:
            target = to
            if target is None:
                current = catalog.kept(None, self.folder)
                target = current.parent
                if target is None:
                    raise InputError(
                        f"{current.id!r} is the first version of {self.folder}: there is none to go back to"
                    )
            version = catalog.kept(target, self.folder)
            if not version.accepted:
                raise InputError(f"{version.id!r} was refused ({version.refusal}): only `sgspark promote` takes it")
            return version

        return self._make_current(choose)

    def promote(self, id: str) -> str:
        """Make the version `id` current, whatever the gates said."""
        return self._make_current(lambda catalog: catalog.kept(id, self.folder))

    def prune(self, keep: int = KEEP, dry_run: bool = False) -> list[str]:
        """Delete all versions but `keep`, and return their ids.

        The current one stays, then its parent, then the newest that have been current, and last the newest refused.
        """
        if not isinstance(keep, int) or keep < 1:
            raise InputError(
                f"{option('keep')} must be 1 or more, since the current version always stays, not {keep!r}"
            )
        before = read_catalog(self.folder)
        if dry_run:
            after = _pruned(before, keep)
        else:
            with self.running():
                highest = max(self._folders().values(), default=0)
                self._check_held()  # or else an unlisted folder may be a live run's
                after = changes.commit(
                    self.folder, lambda catalog: _abandoned(_pruned(catalog, keep), highest), make_room=self._sweep
                )
                self._sweep(after)
        gone_already = {version.id for version in before.versions if version.pruned}
        return [version.id for version in after.versions if version.pruned and version.id not in gone_already]

    def removed(self) -> list[str]:
        """The words that no new version may hold. They belong to the store, so a rollback does not forget them."""
        return removals.read(self.folder, latest_catalog(self.folder))

    # The rest is for `retrain`.

    def catalog(self) -> Catalog:
        """The store's catalog, or an empty one if the folder is free to become a store."""
        if is_store(self.folder):
            changes.finish_interrupted(self.folder)
            return read_catalog(self.folder)
        if self.folder.exists() and not self.folder.is_folder():
            raise InputError(f"the store {self.folder} is a file: name a store, or a new or empty folder")
        names = (entry.base_name for entry in self.folder.entries())
        holds_files = any(not name.startswith(("_", ".")) and name != "lost+found" for name in names)
        if holds_files and not is_store(self.folder):  # another first run may just have made it a store
            raise InputError(f"{self.folder} holds files, but no {CATALOG}: name a store, or a new or empty folder")
        return Catalog()

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        busy = BusyError(f"another run is writing {self.folder}: run again when it has ended")
        with changes.lock(self.folder, "run", busy) as check_held:
            self._check_held = check_held
            if self.folder.is_local:
                remove_abandoned(self.folder.path)
            try:
                yield
            finally:
                self._check_held = lambda: None

    def new_folder(self, id: str) -> Location:
        """Make the folder for a candidate, after deleting any that a killed run left."""
        last = _last_number(self.catalog())
        if last + 1 in self._folders().values():
            last += 1
            self._check_held()  # or else that folder may be a live run's
            self._sweep(changes.commit(self.folder, lambda catalog: _abandoned(catalog, last)))
        elif not is_store(self.folder):  # the catalog comes first, so a store without one is known to be damaged
            changes.commit(self.folder, lambda catalog: catalog)
        self._check_held()
        folder = self.folder / VERSIONS / run_ids.new_folder(id, last + 1)
        folder.make_folder()
        return folder

    def add(self, version: Version, removed: Iterable[str]) -> None:
        """List a finished candidate, in place of any refused one of its id. If it is `accepted`, it becomes current."""
        folder, words = folder_of(self.folder, version), list(removed)
        for place in (*(folder.at(entry.path) for entry in folder.entries()), folder, folder.parent):
            place.sync()

        def with_version(catalog: Catalog) -> Catalog:
            earlier = catalog.find(version.id)
            is_overtaken = catalog.current != version.parent or _number(version) <= _last_number(catalog)
            if is_overtaken or (earlier and earlier.accepted) or not (folder / RECORD).exists():
                return catalog
            return replace(
                catalog,
                current=version.id if version.accepted else catalog.current,
                versions=(*(other for other in catalog.versions if other is not earlier), version),
                removed=removals.add(self.folder, catalog, words),
            )

        catalog = changes.commit(self.folder, with_version)
        removals.repair(self.folder)
        if all(listed.folder != version.folder for listed in catalog.versions):
            _delete(folder)
            raise BusyError(
                f"{self.folder} changed while {version.id!r} trained, and its current version is now "
                f"{catalog.current!r}: nothing was published; run again to build on that"
            )
        self._sweep(catalog)

    def _make_current(self, choose: Callable[[Catalog], Version]) -> str:
        seen = read_catalog(self.folder)
        version = choose(seen)

        def with_current(catalog: Catalog) -> Catalog:
            if catalog.current != seen.current or catalog.find(version.id) != version:
                raise BusyError(
                    f"another command changed {self.folder} meanwhile, and its current version is now "
                    f"{catalog.current!r}: see `sgspark versions {self.folder}` before running again"
                )
            # This checks every file, so that a damaged version cannot become current.
            record = StoredVersion.at(folder_of(self.folder, version)).record
            if any(check.gate == "finite" and not check.passed for check in record.checks):
                raise InputError(f"{version.id!r} has weights that are not finite, so it can never be current")
            return catalog.with_current(version.id)

        changes.commit(self.folder, with_current)
        return version.id

    def _folders(self) -> dict[str, int]:
        """The name and number of each version's folder that exists, listed or not."""
        names = (entry.base_name for entry in (self.folder / VERSIONS).entries())
        return {name: number for name in names if (number := run_ids.number_of(name))}

    def _sweep(self, catalog: Catalog) -> None:
        """Delete the folders that neither `catalog` nor any later one keeps. It must come from `changes.commit`."""
        kept, last = {version.folder for version in catalog.versions if not version.pruned}, _last_number(catalog)
        for name, number in self._folders().items():
            if number <= last and name not in kept:
                _delete(self.folder / VERSIONS / name)


def _pruned(catalog: Catalog, keep: int) -> Catalog:
    newest = catalog.versions[::-1]
    ranked = [*itertools.islice(catalog.line(), 2), *(version for version in newest if version.accepted), *newest]
    ranked_ids = list(dict.fromkeys(version.id for version in ranked if not version.pruned))
    going = set(ranked_ids[keep:])
    return replace(catalog, versions=tuple(replace(v, pruned=True) if v.id in going else v for v in catalog.versions))


def _abandoned(catalog: Catalog, number: int) -> Catalog:
    """A catalog that no folder up to `number` can join."""
    return replace(catalog, abandoned=number) if number > _last_number(catalog) else catalog


def _last_number(catalog: Catalog) -> int:
    """The highest folder number that is used up. It never falls."""
    return max([catalog.abandoned, *map(_number, catalog.versions)])


def _number(version: Version) -> int:
    return run_ids.number_of(version.folder) or 0


def _delete(folder: Location) -> None:
    with contextlib.suppress(FileNotFoundError):  # another sweep came first
        folder.remove()
