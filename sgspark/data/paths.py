"""From the files, folders and globs that the user names to a list of files."""

import fnmatch
import glob
import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from pyarrow.fs import FileType

from sgspark.errors import InputError
from sgspark.storage import Location, PathLike

HIDDEN = (".", "_")
TABLE_LOGS = {"_delta_log": "Delta", ".hoodie": "Hudi"}


class InputFile(NamedTuple):
    location: Location
    size: int
    modified_ns: int | None


def find_files(names: Sequence[PathLike], skip: Sequence[Location] = ()) -> list[InputFile]:
    """Every file named, once each, in order of path. Folders in `skip`, the run's own, are not searched."""
    if not names:
        raise InputError("no input was given: name a file, a folder or a glob")
    files: dict[str, InputFile] = {}
    for name in names:
        place = Location.of(name, follow=False)
        try:
            # A path that exists is never a glob, whatever brackets it has.
            is_glob = not place.exists() and glob.has_magic(place.path)
            matches, seen = _expand(place) if is_glob else [place.info()], set(map(_real, skip))
            found = [i for match in matches for i in _walk(place, match, seen) if i.type != FileType.Directory]
        except OSError as error:
            raise InputError(f"cannot read {name}: {error}") from None
        except UnicodeError:
            raise InputError(f"a file's name in {name} is not UTF-8: rename it") from None
        if not found:
            what = f"no file matches {name}" if is_glob else f"the folder {name} holds no files"
            raise InputError(f"{what} (names that start with . or _ are skipped): check the path")
        for info in found:
            file = place.at(info.path)
            if info.type == FileType.NotFound:
                raise InputError(f"{file} does not exist: check the path")
            if info.type != FileType.File:
                raise InputError(f"{file} is not a regular file: save its content to one first")
            files.setdefault(_real(file), InputFile(file, info.size, info.mtime_ns))
    return [files[path] for path in sorted(files)]


def _entries(folder: Location, hidden: bool = False) -> list[Any]:
    """Spark and Hadoop leave markers and checksums, such as _SUCCESS and .part-0.crc, beside their output."""
    if not folder.is_local:
        return [info for info in folder.entries() if hidden or not info.base_name.startswith(HIDDEN)]
    # pyarrow's own listing leaves out a broken link, which may be a part of the corpus that is not mounted.
    names = sorted(name for name in os.listdir(folder.path) if hidden or not name.startswith(HIDDEN))
    return [(folder / name).info() for name in names]


def _real(place: Location) -> str:
    """What all the links to one file or folder have in common."""
    return os.path.realpath(place.path) if place.is_local else str(place)


def _walk(root: Location, info: Any, seen: set[str]) -> Iterator[Any]:
    """`info` and all that is under it, passing over the folders in `seen`."""
    place = root.at(info.path)
    if info.type != FileType.Directory:
        yield info
    elif _real(place) not in seen:
        seen.add(_real(place))
        for log, kind in TABLE_LOGS.items():
            if (place / log).exists():
                raise InputError(
                    f"{place} is a {kind} table, whose files include deleted rows: read it with Spark and pass the "
                    "DataFrame, or give its name with --format table"
                )
        yield info
        for entry in _entries(place):
            yield from _walk(root, entry, seen)


def _expand(pattern: Location) -> list[Any]:
    """What a glob matches. `**` stands for any depth of folders."""
    if pattern.exists() or not glob.has_magic(pattern.path):
        return [pattern.info()]
    folders = [info for info in _expand(pattern.parent) if info.type == FileType.Directory]
    if pattern.name == "**":
        return [info for top in folders for info in _walk(pattern, top, set()) if info.type == FileType.Directory]
    entries = (info for top in folders for info in _entries(pattern.at(top.path), pattern.name.startswith(HIDDEN)))
    return [info for info in entries if fnmatch.fnmatchcase(info.base_name, pattern.name)]
