"""From the files, folders and globs that the user names to a list of files, which must then stay as they are."""

import contextlib
import fnmatch
import glob
import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pyarrow.fs import FileType

from sgspark.errors import EmptyInputError, InputError, SgsparkError
from sgspark.io.location import Location, PathLike
from sgspark.option_names import option

HIDDEN = (".", "_")
SKIPPED = "(names that start with . or _ are skipped)"
TABLE_LOGS = {"_delta_log": "Delta", ".hoodie": "Hudi"}
DESCRIPTORS = ("/dev/stdin", "/dev/fd/", "/proc/self/fd/")


class InputFile(NamedTuple):
    location: Location
    size: int
    modified_ns: int | None
    inode: tuple[int, int] | None = None  # of a local file: its inode number and its ctime

    @classmethod
    def of(cls, location: Location, info: Any) -> "InputFile":
        if not location.is_local:
            return cls(location, info.size, info.mtime_ns)
        status = Path(location.path).stat()
        return cls(location, info.size, info.mtime_ns, (status.st_ino, status.st_ctime_ns))


def find_files(names: Sequence[PathLike], skip: Sequence[Location] = ()) -> list[InputFile]:
    """Every file named, once each, in order of path. Folders in `skip`, the run's own, are not searched."""
    if not names:
        raise InputError("no input was given: name a file, a folder or a glob")
    files: dict[str, InputFile] = {}
    empty_folders = []
    for name in names:
        check_not_a_pipe(name)
        # To an executor, /dev/stdin would be its own, and not the file that the shell has put there.
        place = Location.of(name, follow=os.fspath(name).startswith(DESCRIPTORS))
        try:
            # A path that exists is never a glob, whatever brackets it has.
            is_glob = not place.exists() and glob.has_magic(place.path)
            matches = _expand_outside(place, skip) if is_glob else [place.info()]
            seen = set(map(_real_path, skip))
            under = (info for match in matches for info in _walk(place, match, seen))
            found = [info for info in under if info.type != FileType.Directory]
        except OSError as error:
            raise InputError(f"cannot read {name}: {error}") from None
        except UnicodeError:
            raise InputError(f"a file's name in {name} is not UTF-8: rename it") from None
        if not found and is_glob:
            raise InputError(f"no file matches {name} {SKIPPED}: check the path")
        if not found:
            empty_folders.append(name)
        for info in found:
            file = place.at(info.path)
            if info.type == FileType.NotFound:
                raise InputError(f"{file} does not exist: check the path")
            if info.type != FileType.File:
                check_not_a_pipe(str(file))
                raise InputError(f"{file} is not a regular file: save its content to one first")
            files.setdefault(_real_path(file), InputFile.of(file, info))
    if empty_folders:
        kind = InputError if files else EmptyInputError
        raise kind(f"the folder {empty_folders[0]} holds no files {SKIPPED}: check the path")
    return [files[path] for path in sorted(files)]


def check_not_a_pipe(name: PathLike) -> None:
    """Call it before links are followed: after that, /dev/stdin or a shell's <(...) would seem not to exist."""
    try:
        status = Path(name).stat()
        is_pipe = not stat.S_ISDIR(status.st_mode) and not stat.S_ISREG(status.st_mode)
        # A shell may keep a here-document in a file that it has deleted.
        is_pipe |= status.st_nlink == 0 and os.fspath(name).startswith(DESCRIPTORS)
    except (OSError, ValueError):
        is_pipe = os.fspath(name) == "-"
    if is_pipe:
        raise InputError(
            f"{os.fspath(name)} is a pipe, a device or standard input, and sgspark needs a regular file, which it can "
            "read more than once: save the content to a file and name that (it may be compressed)"
        )


def check_unchanged(files: Iterable[InputFile]) -> None:
    for file in files:
        if change := _describe_change(file):
            raise SgsparkError(
                f"{file.location} changed during the run ({change}): run again once nothing is writing to it"
            ) from None


@contextlib.contextmanager
def errors_explained_by_changes(files: Iterable[InputFile]) -> Iterator[None]:
    """If reading fails and a file has changed, report the change: a file being rewritten only looks damaged."""
    try:
        yield
    except (InputError, OSError):
        check_unchanged(files)
        raise


def _describe_change(listed: InputFile) -> str | None:
    if (info := listed.location.info()).type != FileType.File:
        return "it is gone"
    now = InputFile.of(listed.location, info)
    if now.size != listed.size:
        return f"it had {listed.size:,} bytes, and has {now.size:,}"
    # An object store lists times in fractions of a second, but gives whole seconds when asked about one file.
    tick = 1 if listed.location.is_local else 10**9
    if now.modified_ns and listed.modified_ns and now.modified_ns // tick != listed.modified_ns // tick:
        return "it was written again"
    # An untouched file may change in inode number or in ctime: some mounts make up the one, and chmod moves the other.
    if now.inode and listed.inode and now.inode[0] != listed.inode[0] and now.inode[1] != listed.inode[1]:
        return "another file took its place"
    return None


def _entries(folder: Location, hidden: bool = False) -> list[Any]:
    """Spark and Hadoop leave markers and checksums, such as _SUCCESS and .part-0.crc, beside their output."""
    if not folder.is_local:
        return [info for info in folder.entries() if hidden or not info.base_name.startswith(HIDDEN)]
    # pyarrow's own listing leaves out a broken link, which may be a part of the corpus that is not mounted.
    names = sorted(name for name in os.listdir(folder.path) if hidden or not name.startswith(HIDDEN))
    return [(folder / name).info() for name in names]


def _real_path(place: Location) -> str:
    """What all the links to one file or folder have in common."""
    return os.path.realpath(place.path) if place.is_local else str(place)


def _walk(root: Location, info: Any, seen: set[str]) -> Iterator[Any]:
    """`info` and all that is under it, passing over the folders in `seen`."""
    place = root.at(info.path)
    if info.type != FileType.Directory:
        yield info
    elif _real_path(place) not in seen:
        seen.add(_real_path(place))
        for log, kind in TABLE_LOGS.items():
            if (place / log).exists():
                raise InputError(
                    f"{place} is a {kind} table, whose files include deleted rows: read it with Spark and pass the "
                    f"DataFrame, or give its name with {option('format', 'table')}"
                )
        yield info
        for entry in _entries(place):
            yield from _walk(root, entry, seen)


def _expand_outside(pattern: Location, skip: Sequence[Location]) -> list[Any]:
    """What a glob matches, but for anything in a `skip` folder that it does not name."""
    unnamed = [folder for folder in skip if not pattern.is_within(folder)]
    return [info for info in _expand(pattern) if not any(map(pattern.at(info.path).is_within, unnamed))]


def _expand(pattern: Location) -> list[Any]:
    """What a glob matches. `**` stands for any depth of folders."""
    if pattern.exists() or not glob.has_magic(pattern.path):
        return [pattern.info()]
    folders = [info for info in _expand(pattern.parent) if info.type == FileType.Directory]
    if pattern.name == "**":
        return [info for top in folders for info in _walk(pattern, top, set()) if info.type == FileType.Directory]
    entries = (info for top in folders for info in _entries(pattern.at(top.path), pattern.name.startswith(HIDDEN)))
    return [info for info in entries if fnmatch.fnmatchcase(info.base_name, pattern.name)]
