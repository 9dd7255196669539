"""The folders that a run writes: it takes nothing that the user owns, and shows no half-made result."""

import contextlib
import itertools
import os
import shutil
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import xxhash

from sgspark.errors import InputError
from sgspark.locks import LOCK, locked
from sgspark.storage import Location, size_text

UNFINISHED = "_sgspark-unfinished"  # marks a folder that sgspark has begun to fill, and may fill again
CATALOG, REMOVED, VERSIONS = "store.json", "removed.json", "versions"  # in a store


@dataclass(frozen=True)
class Output:
    """A model's folder or a prepared one. `contents` are the names that sgspark writes there, the manifest first."""

    folder: Location
    contents: Sequence[str]
    overwrite: bool

    @property
    def manifest(self) -> Location:
        return self.folder / self.contents[0]

    @property
    def is_finished(self) -> bool:
        return self.manifest.exists() and b'"sgspark_version"' in self.manifest.read().to_pybytes()

    def check_free(self) -> None:
        if self.folder.exists() and not self.folder.is_folder():
            raise InputError(f"the output {self.folder} is a file: name a new or empty folder")
        if self.is_finished:
            if not self.overwrite:
                raise InputError(f"{self.folder} already exists: choose another output, or give --overwrite")
        elif self.folder.is_folder() and self.folder.entries() and not (self.folder / UNFINISHED).exists():
            raise InputError(f"the output {self.folder} holds files that are not sgspark's: name a new or empty folder")

    @contextlib.contextmanager
    def filling(self) -> Iterator[None]:
        """Clear the way for new contents. Files of other names stay."""
        self.check_free()
        existed = self.folder.exists()
        self.folder.make_folder()
        (self.folder / UNFINISHED).write(b"")
        try:
            self._clear()
            yield
        except BaseException:
            self._clear()
            (self.folder / UNFINISHED if existed else self.folder).remove()
            raise
        (self.folder / UNFINISHED).remove()

    def _clear(self) -> None:
        for name in self.contents:
            (self.folder / name).remove()

    def present_in(self, staged: Location) -> list[str]:
        """Those of the contents that were made, the manifest last. Only some models have phrases."""
        return [*(name for name in self.contents[1:] if (staged / name).exists()), self.contents[0]]

    def publish(self, staged: Location) -> None:
        """Bring finished contents in, the manifest last. On disk, an old model stays until only renames are left."""
        names = self.present_in(staged)
        with contextlib.ExitStack() as stack:
            if self.folder.is_local and not staged.same_disk(self.folder):
                nearby = self.folder.nearest_existing() / f".{uuid.uuid4().hex}.partial"
                stack.callback(nearby.remove)
                nearby.make_folder()
                for name in names:
                    (staged / name).bring_to(nearby / name)
                staged = nearby
            with self.filling():
                for name in names:
                    (staged / name).bring_to(self.folder / name)


def is_store(folder: Location) -> bool:
    return folder.is_folder() and (folder / CATALOG).exists()


def is_version(folder: Location) -> bool:
    return folder.parent.name == VERSIONS and is_store(folder.parent.parent)


def work_folder(output: Location, work_dir: str | None) -> Location:
    """The same output gives the same folder, so that the same command finds what an interrupted run left."""
    if work_dir is None:
        return output.parent / f"_{output.name}.sgspark-work"  # with the _, no run reads it as input
    parent = Location.of(work_dir)
    if parent.is_within(output):
        raise InputError(f"--work-dir {parent} is inside the output: choose a folder outside it")
    return parent / f"_{output.name}-{xxhash.xxh32_hexdigest(str(output).encode())}.sgspark-work"


@contextlib.contextmanager
def working_in(work: Location, output: Location, finishes: bool = True) -> Iterator[None]:
    """Hold the work folder for a run. It stays while it holds anything that running again might use."""
    check_writable(output, "the output", "choose another with -o")
    check_writable(work, "the work folder", "choose another with --work-dir")
    new_parents = list(itertools.takewhile(lambda folder: not folder.exists(), work.parents if work.is_local else ()))
    spent = False
    work.make_folder()
    with locked(work, output):
        try:
            yield
            spent = finishes
        finally:
            if spent or all(entry.base_name.startswith(LOCK) for entry in work.entries()):
                work.remove()
                for folder in itertools.takewhile(lambda folder: not folder.entries(), new_parents):
                    folder.remove()


def probe_place(folder: Location) -> Location:
    """Where to try a write, to learn whether `folder` could be made, without making it."""
    return folder.nearest_existing() if folder.is_local else folder.parent


def check_writable(folder: Location, what: str, remedy: str) -> None:
    try:
        probe = probe_place(folder) / f".{uuid.uuid4().hex}.probe"
        probe.write(b"")
        probe.remove()
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise InputError(f"cannot write {what} {folder} ({reason}): {remedy}") from None


def check_room(folder: Location, size: int, remedy: str, reclaimable: int = 0) -> None:
    if folder.is_local and size > (free := reclaimable + shutil.disk_usage(folder.nearest_existing().path).free):
        raise InputError(f"{folder} needs about {size_text(size)}, but its disk has {size_text(free)} free: {remedy}")
