"""The folders that a run works in, and the places where it may not write."""

import contextlib
import itertools
import os
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator

import xxhash

from sgspark.errors import InputError
from sgspark.io import contents, local_disk, s3, uris
from sgspark.io.location import Location, PathLike, size_text
from sgspark.io.locks import LOCK, CheckHeld, Lock, locked, locked_in_place
from sgspark.option_names import option

UNFINISHED = "_sgspark-unfinished"  # marks a folder that sgspark has begun to fill, and may fill again
POINTER = "_sgspark-current"  # names the draft that holds a folder's result, while its files get their plain names
PROBE = ".probe"  # ends the name of a file that tests whether a folder can be written
CATALOG, REMOVED, VERSIONS = "store.json", "removed.json", "versions"  # in a store
STORE_NAMES = (CATALOG, REMOVED, VERSIONS, "_catalog", "_locks")


def is_manifest(file: Location) -> bool:
    """Whether sgspark wrote this file. Other tools use names such as model.json too."""
    return bool(file.info().is_file) and b'"sgspark_version"' in file.read().to_pybytes()


def is_store(folder: Location) -> bool:
    return folder.is_folder() and (folder / CATALOG).exists()


def check_not_reserved(output: Location) -> None:
    """Refuse an output among a store's own files, or with a name that belongs to a model, prepared folder or table."""
    for folder in output.parents:
        if not output.is_local and folder.path == ".":  # above the bucket
            break
        name = output.path.removeprefix(folder.path).lstrip("/")
        if name.partition("/")[0] in STORE_NAMES and is_manifest(folder / CATALOG):
            raise InputError(f"{output} is part of a store, whose versions never change: choose another path")
        for kind in (contents.MODEL, contents.PREPARED, contents.TABLE):
            is_own = kind.has_file(name) or kind.has_folder(name)
            if is_own and (is_manifest(folder / kind.manifest) or (folder / POINTER).exists()):
                raise InputError(f"{output} is part of {kind.description}: choose another path")


def work_folder(output: Location, work_dir: str | None) -> Location:
    """The same output gives the same folder, so that the same command finds what an interrupted run left."""
    if work_dir is None:
        return output.parent / f"_{output.name}.sgspark-work"  # with the _, no run reads it as input
    parent = Location.of(work_dir)
    if parent.is_within(output):
        raise InputError(f"{option('work_dir')} {parent} is inside the output: choose a folder outside it")
    return parent / f"_{output.name}-{xxhash.xxh32_hexdigest(str(output).encode())}.sgspark-work"


@contextlib.contextmanager
def working_in(work: Location, output: Location, finishes: bool = True) -> Iterator[None]:
    """Lock the output and the work folder for a run, and remove the latter if the block succeeds and `finishes`.

    Otherwise the folder stays while it holds anything that running again might use.
    """
    if not output.parent.path:
        raise InputError(f"the output {output} is a whole bucket: name a folder in it, such as {output / 'NAME'}")
    for place in (output, work):
        check_not_reserved(place)
    check_writable(output, "the output", f"choose another with {option('output')}")
    check_writable(work, "the work folder", f"choose another with {option('work_dir')}")
    finished = False
    try:
        with contextlib.ExitStack() as stack:
            lock = locked(work, output)
            # The lock of the default work folder stands for the output, whichever work folder a run has.
            if work != (beside := work_folder(output, None)):
                if beside.is_local and not os.access(beside.parent.nearest_existing().path, os.W_OK):
                    stack.enter_context(locked_in_place(output))
                else:
                    check_held = stack.enter_context(_holding(beside, output, locked(beside, output), lambda: False))
                    if not work.is_local and not output.is_local:  # after a kill, each lease takes its time to expire
                        lock = contextlib.nullcontext(check_held)
            stack.enter_context(_holding(work, output, lock, lambda: finished))
            yield
            finished = finishes
    except OSError:
        if not finished:  # once the result is published, a failure to clean up is no failure of the run
            raise


@contextlib.contextmanager
def _holding(work: Location, output: Location, lock: Lock, is_finished: Callable[[], bool]) -> Iterator[CheckHeld]:
    """Make the folder and take its lock. Afterwards remove it, if its work is finished or it holds none."""
    new_parents = _make_work_folder(work, output)
    with lock as check_held:
        try:
            yield check_held
        finally:
            if is_finished() or all(entry.base_name.startswith(LOCK) for entry in work.entries()):
                with contextlib.suppress(InputError):  # this run stalled, and the folder is now another's
                    check_held()
                    _remove_work_folder(work, new_parents)


@contextlib.contextmanager
def scratch_folder(inside: PathLike | Location | None) -> Iterator[Location]:
    """A new folder that goes with the block: `inside` a place that executors share, or else on this machine."""
    with tempfile.TemporaryDirectory(prefix="sgspark-") as private:
        folder = Location.of(private)
        folder = Location.of(inside) / f"_{folder.name}" if inside else folder
        folder.make_folder()
        try:
            yield folder
        finally:
            folder.remove()


def _make_work_folder(work: Location, output: Location) -> list[Location]:
    """Returns the local parent folders that had to be made too, the innermost first."""
    parents = work.parents if work.is_local else []
    new_parents = list(itertools.takewhile(lambda folder: not folder.exists(), parents))
    if not work.exists():
        work.make_folder()
        # Beside a private output, the work is private too. A folder that the user chose keeps its own permissions.
        if work.is_local and work.parent == output.parent and output.is_folder():
            files = [info.path for info in output.entries() if info.is_file]
            local_disk.keep_private(work.path, like=[output.path, *files])
    return new_parents


def _remove_work_folder(work: Location, new_parents: list[Location]) -> None:
    work.remove()
    for folder in new_parents:
        if folder.entries():
            break
        folder.remove()


def probe_place(folder: Location) -> Location:
    """Where to try a write, to learn whether `folder` could be made, without making it."""
    return folder.nearest_existing() if folder.is_local else folder.parent


def check_writable(folder: Location, what: str, remedy: str) -> None:
    try:
        probe = probe_place(folder) / f".{uuid.uuid4().hex}{PROBE}"
        probe.write(b"")
        probe.remove()
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise InputError(f"cannot write {what} {folder} ({reason}): {remedy}") from None


def check_room(folder: Location, size: int, remedy: str, reclaimable: int = 0) -> None:
    if not folder.is_local:
        return
    free = reclaimable + shutil.disk_usage(folder.nearest_existing().path).free
    if size > free:
        raise InputError(f"{folder} needs about {size_text(size)}, but its disk has {size_text(free)} free: {remedy}")


def check_file_size(folder: Location, size: int, remedy: str) -> None:
    if folder.scheme in uris.S3 and size > s3.MOST_FILE_BYTES:
        raise InputError(
            f"{folder} needs a file of {size_text(size)}, and pyarrow writes at most "
            f"{size_text(s3.MOST_FILE_BYTES)} to one file on S3: {remedy}"
        )
