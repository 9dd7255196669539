"""Paths on local disk, S3, GCS, Azure or HDFS."""

import contextlib
import ctypes
import errno
import os
import posixpath
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

import pyarrow as pa
from pyarrow import fs as arrow_fs

from sgspark.errors import InputError
from sgspark.io import local_disk, uris
from sgspark.io.file_systems import open_file_system
from sgspark.io.partial_files import partial_name
from sgspark.io.uploads import paced

PathLike = str | os.PathLike[str]
SERVER_COPY_BYTES = 5 * 10**9  # S3's own copy takes no larger object
COPY_BLOCK_BYTES = 16 << 20


@dataclass(frozen=True)
class Location:
    """A file system and a literal path in it. As a URI, the path would lose spaces and whatever follows `#`."""

    fs: Any = field(compare=False)
    path: str
    prefix: str = ""  # what goes before `path` to name it to the user
    bucket: str = ""  # the start of `path` that `prefix` names already

    @classmethod
    def of(cls, name: "PathLike | Location", follow: bool = True) -> "Location":
        """Unless told to `follow` it, a link to a file keeps its own name, whose extension says how to read it."""
        if isinstance(name, Location):
            return name
        scheme, authority, text = uris.parse(os.fspath(name))
        if not scheme:
            if not text:
                raise InputError("a path is empty: name a file or folder")
            try:
                local = Path(text).expanduser()
                keeps_name = not follow and local.is_file()
                local = local.parent.resolve() / local.name if keeps_name else local.resolve()
                str(local).encode()  # Arrow takes only UTF-8
            except (RuntimeError, OSError, ValueError) as error:
                raise InputError(f"cannot use the path {text!r} ({error}): check it, or rename the file") from None
            return cls(arrow_fs.LocalFileSystem(), str(local))
        fs, bucket = open_file_system(scheme, authority)
        return cls(fs, (bucket + text).rstrip("/") or "/", f"{scheme}://{authority}", bucket)

    def __str__(self) -> str:
        return self.prefix + self.path.removeprefix(self.bucket)

    def __truediv__(self, name: str) -> "Location":
        return self.at(posixpath.join(self.path, name))

    def at(self, path: str) -> "Location":
        return Location(self.fs, path, self.prefix, self.bucket)

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def parent(self) -> "Location":
        return self.at(posixpath.dirname(self.path))

    @property
    def is_local(self) -> bool:
        return not self.prefix

    @property
    def scheme(self) -> str:
        return self.prefix.partition(":")[0]

    @property
    def is_object_store(self) -> bool:
        """Whether a folder is only the start of its files' names, and the server can copy a file."""
        return self.scheme in (*uris.S3, *uris.GCS, *uris.AZURE)

    @property
    def parents(self) -> list["Location"]:
        return [self.at(str(path)) for path in PurePosixPath(self.path).parents]

    def nearest_existing(self) -> "Location":
        return next(place for place in (self, *self.parents) if place.exists())

    def same_disk(self, other: "Location") -> bool:
        if not (self.is_local and other.is_local):
            return False
        return len({Path(place.nearest_existing().path).stat().st_dev for place in (self, other)}) == 1

    def is_within(self, other: "Location") -> bool:
        """The scheme's spelling does not matter: s3:// and s3a:// name the same files."""
        mine, theirs = (str(place).removeprefix(place.scheme).rstrip("/") + "/" for place in (self, other))
        return uris.same_storage(self.scheme, other.scheme) and mine.startswith(theirs)

    def info(self) -> arrow_fs.FileInfo:
        return self.fs.get_file_info(self.path)

    def exists(self) -> bool:
        return bool(self.info().type != arrow_fs.FileType.NotFound)

    def is_folder(self) -> bool:
        return bool(self.info().type == arrow_fs.FileType.Directory)

    def entries(self) -> list[arrow_fs.FileInfo]:
        """What this folder holds, in order of name."""
        # On GCS, pyarrow leaves out a subfolder that has no marker object, and most programs write none.
        found = self._children(self._list(recursive=True)) if self.scheme in uris.GCS else self._list(recursive=False)
        return sorted(found, key=lambda info: info.path)

    def _list(self, recursive: bool) -> list[arrow_fs.FileInfo]:
        return self.fs.get_file_info(arrow_fs.FileSelector(self.path, allow_not_found=True, recursive=recursive))

    def _children(self, descendants: list[arrow_fs.FileInfo]) -> list[arrow_fs.FileInfo]:
        children = {}
        for info in descendants:
            name, slash, _ = info.path.removeprefix(f"{self.path}/").partition("/")
            children[name] = arrow_fs.FileInfo((self / name).path, arrow_fs.FileType.Directory) if slash else info
        return list(children.values())

    def file_names(self) -> list[str]:
        """The paths of all the files under this folder, relative to it and in order."""
        files = (info for info in self._list(recursive=True) if info.is_file)
        return sorted(posixpath.relpath(f"/{info.path}", f"/{self.path}") for info in files)

    def make_folder(self) -> None:
        """An object store needs none. pyarrow would mark every parent, which a role may forbid, or make a bucket."""
        if not self.is_object_store:
            self.fs.create_dir(self.path)

    def remove(self) -> None:
        """Delete this file, or this folder and all that it holds, if it exists."""
        if (kind := self.info().type) == arrow_fs.FileType.NotFound:
            return
        try:
            (self.fs.delete_dir if kind == arrow_fs.FileType.Directory else self.fs.delete_file)(self.path)
        except FileNotFoundError:  # on GCS, pyarrow empties a folder and then fails if it has no marker to delete
            if self.exists():
                raise

    def size(self) -> int:
        """The bytes of all the files under this folder."""
        return sum(info.size or 0 for info in self._list(recursive=True))

    def bring_to(self, target: "Location") -> None:
        """Make `target` a copy of this file in one step, by a hard link or a store's own copy where there is one."""
        if self.is_local and target.is_local:
            link = target._partial()
            try:
                with contextlib.suppress(OSError):  # two disks, or a mount that has no links
                    os.link(self.path, link.path)
                if link.exists():
                    return link.replace(target)
            finally:
                link.remove()  # a rename onto a link to the same file leaves both
        if self.is_object_store and self.fs is target.fs and (self.info().size or 0) <= SERVER_COPY_BYTES:
            return self.fs.copy_file(self.path, target.path)
        with self.open() as source, target.writing() as stream:
            shutil.copyfileobj(source, stream, COPY_BLOCK_BYTES)

    def replace(self, target: "Location") -> None:
        """Put this file in the place of `target` in one step: by a rename, or by an object store's own copy."""
        if self.scheme in uris.AZURE:  # which can rename only with a hierarchical namespace
            self.fs.copy_file(self.path, target.path)
            self.fs.delete_file(self.path)
        else:
            self.fs.move(self.path, target.path)

    def sync(self) -> None:
        """Flush this local file, or this folder's list of names, to disk, so that it survives a power cut."""
        if self.is_local:
            descriptor = os.open(self.path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            except OSError as error:
                if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS):  # some mounts cannot
                    raise
            finally:
                os.close(descriptor)

    def open(self) -> pa.NativeFile:
        return self.fs.open_input_file(self.path)

    def read(self, mapped: bool = False) -> pa.Buffer:
        """The whole file. A local one can be `mapped` into memory instead of copied."""
        with pa.memory_map(self.path) if mapped and self.is_local else self.open() as file:
            return file.read_buffer()

    @contextlib.contextmanager
    def writing(self) -> Iterator[pa.NativeFile]:
        """A stream to a file that appears whole or not at all, even if two attempts of a task write it at once.

        A file that is there already stays until then, and passes on its permissions.
        """
        if self.scheme in (*uris.S3, *uris.GCS):  # they show a file only once it is closed, unlike HDFS and Azure
            stream = self.fs.open_output_stream(self.path, compression=None)
            # Closing publishes whatever was written, Arrow closes a stream that is freed, and pyarrow has no abort.
            # So this reference is given up only on success. A failure leaves an unfinished upload, as a kill does.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(stream))
            yield paced(stream)
            stream.close()
            ctypes.pythonapi.Py_DecRef(ctypes.py_object(stream))
            return
        draft = self._partial()
        replaces_local = self.is_local and self.exists()
        try:
            if replaces_local:
                Path(draft.path).touch(mode=0o600)
            with self.fs.open_output_stream(draft.path, compression=None) as stream:
                yield stream if self.is_local else paced(stream)
            if replaces_local:
                local_disk.copy_permissions(self.path, draft.path)
            draft.replace(self)
        except BaseException:
            with contextlib.suppress(OSError):  # the first error is the one to report
                draft.remove()
            raise

    def write(self, data: bytes | memoryview) -> None:
        with self.writing() as stream:
            stream.write(data)

    def write_in_place(self, data: bytes) -> None:
        """The file's name is listed throughout, but a reader may find it empty."""
        with self.fs.open_output_stream(self.path, compression=None) as stream:
            stream.write(data)

    def _partial(self) -> "Location":
        return self.parent / partial_name()


def size_text(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB", "TB"):
        if size < 1000 or unit == "TB":
            break
        size /= 1000
    return f"{size:.0f} B" if unit == "B" else f"{size:.1f} {unit}"
