"""Spark's own file systems behind pyarrow's interface, so that a saved model is published like any other result."""

import contextlib
import io
import posixpath
import tempfile
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
from py4j.protocol import Py4JJavaError
from pyarrow import fs as arrow_fs
from pyspark.sql import SparkSession

from sgspark.engines.spark.failures import root_cause
from sgspark.io.location import Location


def spark_location(session: SparkSession, path: str) -> Location:
    """`path` as Spark reads it, on its default file system and with its credentials, like a pipeline's other stages."""
    hadoop: Any = session._jvm.org.apache.hadoop.fs  # type: ignore[union-attr]
    with _as_os_error():
        fs = hadoop.Path(path).getFileSystem(session._jsparkSession.sessionState().newHadoopConf())
        uri = fs.makeQualified(hadoop.Path(path)).toUri()
    if uri.getScheme() == "file":
        return Location.of(uri.getPath())
    prefix = f"{uri.getScheme()}://{uri.getAuthority() or ''}"
    return Location(arrow_fs.PyFileSystem(HadoopHandler(hadoop, fs)), uri.getPath(), prefix)


@contextlib.contextmanager
def _as_os_error() -> Iterator[None]:
    try:
        yield
    except Py4JJavaError as error:
        is_missing = error.java_exception.getClass().getName() == "java.io.FileNotFoundException"
        raise (FileNotFoundError if is_missing else OSError)(root_cause(error)) from None


class HadoopHandler(arrow_fs.FileSystemHandler):
    """Files pass through a local temporary one, since Py4J is slow to carry bytes."""

    def __init__(self, hadoop: Any, fs: Any) -> None:
        self._hadoop, self._fs = hadoop, fs

    def _path(self, path: str) -> Any:
        return self._fs.makeQualified(self._hadoop.Path(None, None, path))

    def _local(self, path: str) -> Any:
        return self._hadoop.Path("file", None, path)

    def get_type_name(self) -> str:
        return "spark"

    def normalize_path(self, path: str) -> str:
        return path

    def get_file_info(self, paths: list[str]) -> list[arrow_fs.FileInfo]:
        return [self._info(path) for path in paths]

    def _info(self, path: str) -> arrow_fs.FileInfo:
        try:
            with _as_os_error():
                return _file_info(path, self._fs.getFileStatus(self._path(path)))
        except FileNotFoundError:
            return arrow_fs.FileInfo(path, arrow_fs.FileType.NotFound)

    def get_file_info_selector(self, selector: arrow_fs.FileSelector) -> list[arrow_fs.FileInfo]:
        return list(self._list(selector.base_dir, selector.recursive))

    def _list(self, folder: str, recursive: bool) -> Iterator[arrow_fs.FileInfo]:
        with contextlib.suppress(FileNotFoundError), _as_os_error():
            for status in self._fs.listStatus(self._path(folder)):
                info = _file_info(posixpath.join(folder, status.getPath().getName()), status)
                yield info
                if recursive and not info.is_file:
                    yield from self._list(info.path, recursive)

    @_as_os_error()
    def create_dir(self, path: str, recursive: bool) -> None:
        self._fs.mkdirs(self._path(path))

    @_as_os_error()
    def delete_dir(self, path: str) -> None:
        self._fs.delete(self._path(path), True)

    @_as_os_error()
    def delete_file(self, path: str) -> None:
        self._fs.delete(self._path(path), False)

    @_as_os_error()
    def move(self, src: str, dest: str) -> None:
        self.delete_file(dest)  # Hadoop's rename replaces nothing
        if not self._fs.rename(self._path(src), self._path(dest)):
            raise OSError(f"cannot rename {src} to {dest}")

    @_as_os_error()
    def copy_file(self, src: str, dest: str) -> None:
        self._hadoop.FileUtil.copy(self._fs, self._path(src), self._fs, self._path(dest), False, self._fs.getConf())

    @_as_os_error()
    def open_input_file(self, path: str) -> pa.NativeFile:
        with tempfile.TemporaryDirectory(prefix="sgspark-") as scratch:
            self._fs.copyToLocalFile(False, self._path(path), self._local(f"{scratch}/file"), True)
            return pa.memory_map(f"{scratch}/file")

    def open_input_stream(self, path: str) -> pa.NativeFile:
        return self.open_input_file(path)

    def open_output_stream(self, path: str, metadata: Any) -> pa.NativeFile:
        return pa.PythonFile(_Upload(self, path), mode="w")

    @_as_os_error()
    def upload(self, local: str, path: str) -> None:
        self._fs.copyFromLocalFile(self._local(local), self._path(path))

    def _unsupported(self, *arguments: Any, **options: Any) -> None:
        raise io.UnsupportedOperation("sgspark neither appends to a file nor empties a folder")

    open_append_stream = delete_dir_contents = delete_root_dir_contents = _unsupported


def _file_info(path: str, status: Any) -> arrow_fs.FileInfo:
    if status.isDirectory():
        return arrow_fs.FileInfo(path, arrow_fs.FileType.Directory)
    return arrow_fs.FileInfo(path, arrow_fs.FileType.File, size=status.getLen())


class _Upload:
    """A local file that is uploaded when it is closed, and only then."""

    def __init__(self, handler: HadoopHandler, path: str) -> None:
        self._handler, self._path = handler, path
        self._file = tempfile.NamedTemporaryFile(prefix="sgspark-")  # noqa: SIM115
        self.write, self.tell, self.flush = self._file.write, self._file.tell, self._file.flush

    @property
    def closed(self) -> bool:
        return self._file.closed

    def close(self) -> None:
        if not self.closed:
            with self._file:
                self._file.flush()
                self._handler.upload(self._file.name, self._path)
