"""Paths on local disk or any other file system that pyarrow reaches."""

import contextlib
import errno
import functools
import os
import posixpath
import re
import shutil
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

import pyarrow as pa
from pyarrow import fs as arrow_fs

from sgspark.errors import InputError

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Location:
    """A file system and a literal path in it. As a URI, the path would lose spaces and whatever follows `#`."""

    fs: Any = field(compare=False)
    path: str
    prefix: str = ""  # what goes before `path` to name it to the user

    @classmethod
    def of(cls, name: "PathLike | Location", follow: bool = True) -> "Location":
        """Unless told to `follow` it, a link to a file keeps its own name, whose extension says how to read it."""
        if isinstance(name, Location):
            return name
        scheme, separator, rest = os.fspath(name).partition("://")
        if not separator or scheme == "file":
            text = rest or os.fspath(name)
            if not text:
                raise InputError("a path is empty: name a file or folder")
            try:
                local = Path(text).expanduser()
                local = local.parent.resolve() / local.name if not follow and local.is_file() else local.resolve()
                str(local).encode()
            except (RuntimeError, OSError, ValueError) as error:
                raise InputError(f"cannot use the path {text!r} ({error}): check it, or rename the file") from None
            return cls(arrow_fs.LocalFileSystem(), str(local))
        if re.match(r"[^/:]*:(?!\d+/)[^@]*@", rest):
            raise InputError(f"a password in a {scheme}:// path would reach the logs: give it through the environment")
        authority, _, path = rest.partition("/")
        try:
            fs, root = _file_system("s3" if scheme == "s3a" else scheme, authority)
        except (OSError, pa.ArrowException) as error:
            raise InputError(f"cannot open {scheme}://{authority} ({error}): check the path and credentials") from None
        host = "" if root.strip("/") else authority  # a bucket is part of pyarrow's path, and a host is not
        return cls(fs, posixpath.join(root, path).rstrip("/"), f"{scheme}://{host}")

    def __str__(self) -> str:
        return self.prefix + self.path

    def __truediv__(self, name: str) -> "Location":
        return self.at(posixpath.join(self.path, name))

    def at(self, path: str) -> "Location":
        return Location(self.fs, path, self.prefix)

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
    def parents(self) -> list["Location"]:
        return [self.at(str(path)) for path in PurePosixPath(self.path).parents]

    def nearest_existing(self) -> "Location":
        return next(place for place in (self, *self.parents) if place.exists())

    def same_disk(self, other: "Location") -> bool:
        if not (self.is_local and other.is_local):
            return False
        return len({Path(place.nearest_existing().path).stat().st_dev for place in (self, other)}) == 1

    def is_within(self, other: "Location") -> bool:
        return f"{self}/".startswith(f"{str(other).rstrip('/')}/")

    def info(self) -> arrow_fs.FileInfo:
        return self.fs.get_file_info(self.path)

    def exists(self) -> bool:
        return bool(self.info().type != arrow_fs.FileType.NotFound)

    def is_folder(self) -> bool:
        return bool(self.info().type == arrow_fs.FileType.Directory)

    def entries(self) -> list[arrow_fs.FileInfo]:
        """What this folder holds, in order of name."""
        found = self.fs.get_file_info(arrow_fs.FileSelector(self.path, allow_not_found=True))
        return sorted(found, key=lambda info: info.path)

    def make_folder(self) -> None:
        self.fs.create_dir(self.path)

    def remove(self) -> None:
        """Delete this file, or this folder and all that it holds, if it exists."""
        if self.exists():
            (self.fs.delete_dir if self.is_folder() else self.fs.delete_file)(self.path)

    def size(self) -> int:
        """The bytes of all the files under this folder."""
        found = self.fs.get_file_info(arrow_fs.FileSelector(self.path, allow_not_found=True, recursive=True))
        return sum(info.size or 0 for info in found)

    def bring_to(self, target: "Location") -> None:
        """Rename a file if both lie on one disk, and otherwise copy it. S3's own copy stops at 5 GB."""
        if self.same_disk(target):
            with contextlib.suppress(OSError):  # two mounts of one disk refuse a rename
                return self.fs.move(self.path, target.path)
        with self.open() as source, target.writing() as stream:
            shutil.copyfileobj(source, stream, 16 << 20)

    def replace(self, target: "Location") -> None:
        """Put this small file in the place of `target` in one step: by a rename, or by an object store's own copy."""
        self.fs.move(self.path, target.path)

    def sync(self) -> None:
        """Have this local file, or this folder's list of names, outlast a power cut."""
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
        """A stream to a file that appears whole or not at all, even if two attempts of a task write it at once."""
        # An object store has no rename, but shows an object only once it is closed.
        draft = self.parent / f".{uuid.uuid4().hex}.partial" if self.is_local else self
        try:
            with self.fs.open_output_stream(draft.path, compression=None) as stream:
                yield stream
            if self.is_local:
                self.fs.move(draft.path, self.path)
        except BaseException:
            draft.remove()
            raise

    def write(self, data: bytes) -> None:
        with self.writing() if self.is_local else self.fs.open_output_stream(self.path, compression=None) as stream:
            stream.write(data)


@functools.cache
def _file_system(scheme: str, authority: str) -> tuple[Any, str]:
    """Credentials come from the environment of each process that uses it, and never travel with it."""
    if scheme == "s3" and (endpoint := os.environ.get("AWS_ENDPOINT_URL")):
        # From a URI, pyarrow would ask Amazon for the bucket's region.
        return arrow_fs.S3FileSystem(endpoint_override=endpoint, region=os.environ.get("AWS_REGION")), authority
    return arrow_fs.FileSystem.from_uri(f"{scheme}://{authority}/")


def size_text(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB", "TB"):
        if size < 1000 or unit == "TB":
            break
        size /= 1000
    return f"{size:.0f} B" if unit == "B" else f"{size:.1f} {unit}"
