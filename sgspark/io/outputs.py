"""The files and folders that commands make from a model. None replaces anything unasked, or appears half-written."""

import contextlib
from collections.abc import Iterator

import pyarrow as pa

from sgspark.errors import InputError
from sgspark.io.contents import Contents
from sgspark.io.folders import check_not_reserved, work_folder, working_in
from sgspark.io.location import Location, PathLike
from sgspark.io.partial_files import remove_abandoned
from sgspark.io.publishing import Output
from sgspark.option_names import option


def free_file(path: PathLike | Location, overwrite: bool) -> Location:
    """The location of an output file, checked to be free to write. Call it before long work, to refuse early."""
    file = Location.of(path)
    check_not_reserved(file)
    if file.exists():
        if not file.info().is_file:
            raise InputError(f"{file} is a folder, a pipe or a device: name a file to write")
        if not overwrite:
            raise InputError(f"{file} already exists: choose another path, or give {option('overwrite', True)}")
    return file


@contextlib.contextmanager
def writing(file: Location) -> Iterator[pa.NativeFile]:
    """A stream to an output file, whose folder is made if need be."""
    if file.is_local:
        remove_abandoned(file.parent.path)
    try:
        file.parent.make_folder()
        with file.writing() as stream:
            yield stream
    except OSError as error:
        raise InputError(f"cannot write {file} ({error}): choose another path") from None


@contextlib.contextmanager
def staging(path: PathLike | Location, contents: Contents, overwrite: bool) -> Iterator[Location]:
    """A folder to write `contents` into. Leaving the block publishes them as the folder `path`."""
    output = Output(Location.of(path), contents, overwrite)
    output.check_free()
    work = work_folder(output.folder, work_dir=None)
    with working_in(work, output.folder), output.filling(work) as draft:
        yield draft
