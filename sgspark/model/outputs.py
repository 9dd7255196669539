"""The files and folders that commands make from a model. None replaces anything unasked, or appears half-written."""

import contextlib
from collections.abc import Iterator, Sequence

import pyarrow as pa

from sgspark.errors import InputError
from sgspark.folders import CATALOG, REMOVED, Output, is_store, is_version, work_folder, working_in
from sgspark.model.card import CARD, CONTENTS
from sgspark.storage import Location, PathLike


def free_file(path: PathLike, overwrite: bool) -> Location:
    """Call this before any long work, so that a refusal is quick."""
    file = Location.of(path)
    if file.exists():
        if not file.info().is_file:
            raise InputError(f"{file} is a folder, a pipe or a device: name a file to write")
        if file.name in CONTENTS and (file.parent / CARD).exists():
            raise InputError(f"{file} is part of a model: choose another path")
        if (file.name in (CATALOG, REMOVED) and is_store(file.parent)) or is_version(file.parent):
            raise InputError(f"{file} is part of a store: choose another path")
        if not overwrite:
            raise InputError(f"{file} already exists: choose another path, or give --overwrite")
    return file


@contextlib.contextmanager
def writing(file: Location) -> Iterator[pa.NativeFile]:
    try:
        file.parent.make_folder()
        with file.writing() as stream:
            yield stream
    except OSError as error:
        raise InputError(f"cannot write {file} ({error}): choose another path") from None


@contextlib.contextmanager
def staging(path: PathLike, contents: Sequence[str], overwrite: bool) -> Iterator[Location]:
    """A scratch folder whose `contents` then go into the folder `path`. The first must hold "sgspark_version"."""
    output = Output(Location.of(path), contents, overwrite)
    output.check_free()
    with working_in(work := work_folder(output.folder, None), output.folder):
        (staged := work / "staged").make_folder()
        try:
            yield staged
            with output.filling():
                for name in output.present_in(staged):
                    (output.folder / name).parent.make_folder()
                    (staged / name).bring_to(output.folder / name)
        finally:
            staged.remove()
