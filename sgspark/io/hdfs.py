"""pyarrow's HDFS, mended in two ways that could lose data.

- It answers "not found" after any error, so a name node that is down would make a model or a store look absent.
- It replaces a file by deleting it and then renaming, so a kill in between would leave none. Here the old file is set
  aside under a hidden name, and is read from there for as long as the plain name is missing.
"""

import contextlib
import posixpath
from typing import Any

import pyarrow as pa
from pyarrow.fs import FileInfo, FileSelector, FileType

from sgspark.io.partial_files import PARTIAL


class Hdfs:
    """It has those methods of a pyarrow file system that `Location` calls."""

    def __init__(self, fs: Any) -> None:
        self._fs = fs

    def get_file_info(self, what: str | FileSelector) -> Any:
        if isinstance(what, FileSelector):
            return self._list(what.base_dir, what.recursive)
        if (info := self._fs.get_file_info(what)).type != FileType.NotFound:
            return info
        if (old := self._fs.get_file_info(_set_aside(what))).is_file:
            return FileInfo(what, FileType.File, size=old.size, mtime_ns=old.mtime_ns)
        return self._checked_info(what)

    def _checked_info(self, path: str) -> FileInfo:
        """Unlike a question about one path, a listing says why it failed."""
        try:
            self._fs.get_file_info(FileSelector(path))
        except (FileNotFoundError, NotADirectoryError):
            return FileInfo(path, FileType.NotFound)
        except OSError:
            if (info := self._fs.get_file_info(path)).is_file:  # a file cannot be listed
                return info
            raise
        return FileInfo(path, FileType.Directory)

    def _list(self, folder: str, recursive: bool) -> list[FileInfo]:
        try:
            return self._fs.get_file_info(FileSelector(folder, recursive=recursive))
        except FileNotFoundError:
            if self._checked_info(folder).type == FileType.NotFound:
                return []
            return self._list(folder, recursive)  # a folder inside it was deleted meanwhile

    def open_input_file(self, path: str) -> pa.NativeFile:
        for name in (path, _set_aside(path)):
            if self._fs.get_file_info(name).is_file:  # libhdfs prints a stack trace if it cannot open a file
                with contextlib.suppress(FileNotFoundError):
                    return self._fs.open_input_file(name)
        if self._checked_info(path).type == FileType.NotFound:
            raise FileNotFoundError(f"{path} does not exist")
        return self._fs.open_input_file(path)

    def move(self, source: str, target: str) -> None:
        if self._fs.get_file_info(target).is_file:
            try:
                self._fs.move(target, _set_aside(target))
            except OSError:
                if self._fs.get_file_info(target).is_file:  # or else another writer has just set it aside
                    raise
        self._fs.move(source, target)
        with contextlib.suppress(OSError):  # the file is in place, and its next writer tries again
            self._delete_set_aside(target)

    def delete_file(self, path: str) -> None:
        if not self._delete_set_aside(path) or self._fs.get_file_info(path).is_file:
            self._fs.delete_file(path)

    def _delete_set_aside(self, path: str) -> bool:
        if found := self._fs.get_file_info(_set_aside(path)).is_file:
            self._fs.delete_file(_set_aside(path))
        return found

    def open_output_stream(self, path: str, compression: None) -> pa.NativeFile:
        return self._fs.open_output_stream(path, compression=compression)

    def create_dir(self, path: str) -> None:
        self._fs.create_dir(path)

    def delete_dir(self, path: str) -> None:
        self._fs.delete_dir(path)


def _set_aside(path: str) -> str:
    folder, name = posixpath.split(path)
    return posixpath.join(folder, f".{name}.old{PARTIAL}")
