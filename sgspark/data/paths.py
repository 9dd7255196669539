"""From the files, folders and globs that the user names to a list of files."""

import fnmatch
import glob
import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from pyarrow.fs import FileType

from sgspark.errors import InputError
from sgspark.storage import Location, PathLike


class InputFile(NamedTuple):
    location: Location
    size: int
    modified_ns: int | None


def find_files(names: Sequence[PathLike], skip: Sequence[Location] = ()) -> list[InputFile]:
    """Every file named, once each, in order of path. Folders in `skip`, the run's own, are not searched."""
    if not names:
        raise InputError("no input was given: name a text file, a folder or a glob")
    files: dict[str, InputFile] = {}
    for name in names:
        place = Location.of(name, follow=False)
        try:
            # A path that exists is never a glob, whatever brackets it has.
            is_glob = not place.exists() and glob.has_magic(place.path)
            matches = _expand(place) if is_glob else [place.info()]
            found = [file for match in matches for file in _walk(place, match, skip)]
        except OSError as error:
            raise InputError(f"cannot read {name}: {error}") from None
        if not found:
            raise InputError(_why_nothing(name, place, is_glob))
        for file in found:  # a file counts once, however many links lead to it
            files.setdefault(os.path.realpath(file.location.path) if place.is_local else str(file.location), file)
    return [files[path] for path in sorted(files)]


def _why_nothing(name: PathLike, place: Location, is_glob: bool) -> str:
    if is_glob:
        return f"no file matches {name}: check the pattern"
    if place.is_folder():
        return f"the folder {name} holds no files (names that start with . or _ are skipped): check the path"
    if place.exists():
        return f"{name} is not a regular file: save its content to one first"
    return f"{name} does not exist: check the path"


def _visible(folder: Location) -> list[Any]:
    """Spark and Hadoop leave markers and checksums, such as _SUCCESS and .part-0.crc, beside their output."""
    return [info for info in folder.entries() if not info.base_name.startswith((".", "_"))]


def _walk(root: Location, info: Any, skip: Sequence[Location]) -> Iterator[InputFile]:
    place = root.at(info.path)
    if info.type == FileType.File:
        yield InputFile(place, info.size, info.mtime_ns)
    elif info.type == FileType.Directory and place not in skip:
        for entry in _visible(place):
            yield from _walk(root, entry, skip)


def _expand(pattern: Location) -> list[Any]:
    """What a glob matches. `**` stands for any depth of folders."""
    if pattern.exists() or not glob.has_magic(pattern.path):
        return [pattern.info()]
    folders = [pattern.at(info.path) for info in _expand(pattern.parent) if info.type == FileType.Directory]
    if pattern.name == "**":
        for folder in folders:  # the list grows as it goes
            folders += [pattern.at(info.path) for info in _visible(folder) if info.type == FileType.Directory]
        return [folder.info() for folder in folders]
    listing = Location.entries if pattern.name.startswith((".", "_")) else _visible
    return [info for folder in folders for info in listing(folder) if fnmatch.fnmatchcase(info.base_name, pattern.name)]
