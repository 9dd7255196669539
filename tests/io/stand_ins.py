"""HDFS and Azure in memory, behaving as pyarrow's file systems for them do, and GCS on a local emulator."""

import errno
import io
import posixpath
import socket
import subprocess
import sys
from pathlib import PurePosixPath

import pyarrow as pa
import pytest
from pyarrow.fs import FileInfo, FileType, PyFileSystem

from sgspark.io import file_systems
from tests.processes import free_port, wait_for
from tests.store.memory_bucket import MemoryBucket


class VisibleUpload(io.BytesIO):
    """Its file is there from the start, and is empty until it is closed."""

    def __init__(self, store, path):
        super().__init__()
        self.store, self.path, self.is_open = store, path, False
        store.put(path, b"")
        self.is_open = True

    def close(self):
        if self.is_open:
            self.is_open = False
            self.store.put(self.path, self.getvalue())
        super().close()


class Azure(MemoryBucket):
    """With no hierarchical namespace, so it cannot rename."""

    def info(self, path):
        if path.startswith("/") or "//" in path:
            raise pa.ArrowInvalid(f"not a location: {path}")
        return super().info(path)

    def open_output_stream(self, path, metadata):
        return pa.PythonFile(VisibleUpload(self, path), mode="w")

    def delete_file(self, path):
        self.create_dir(posixpath.dirname(path), recursive=False)  # so that the folder does not vanish
        super().delete_file(path)

    def move(self, source, target):
        raise pa.ArrowNotImplementedError("FileSystem::Move() is not implemented without a hierarchical namespace")


class Hdfs(MemoryBucket):
    """Folders are real, a rename deletes its target first, and a question about one path hides any error."""

    def get_file_info(self, paths):
        try:
            return super().get_file_info(paths)
        except OSError:
            return [FileInfo(path, FileType.NotFound) for path in paths]

    def info(self, path):
        assert path.startswith("/"), "HDFS would look in the user's home folder"
        return super().info(path)

    def under(self, path):
        return super().under(path.rstrip("/"))

    def get_file_info_selector(self, selector):
        found, kind = super().get_file_info_selector(selector), self.info(selector.base_dir).type
        if kind == FileType.File:
            raise OSError(f"{selector.base_dir} is a file")
        if kind == FileType.NotFound and not selector.allow_not_found:
            raise FileNotFoundError(errno.ENOENT, "HDFS list directory failed")
        return found

    def create_dir(self, path, recursive):
        self.step()
        self.objects |= {f"{folder}/": b"" for folder in PurePosixPath(path, "_").parents[:-1]}

    def delete_dir(self, path):
        self.step()
        for key in self.under(path):
            self.objects.pop(key, None)

    def open_output_stream(self, path, metadata):
        self.create_dir(posixpath.dirname(path), recursive=True)
        return pa.PythonFile(VisibleUpload(self, path), mode="w")

    def move(self, source, target):
        self.step()
        if source not in self.objects or not self.under(posixpath.dirname(target)):
            raise OSError("HDFS Rename failed")
        if target in self.objects:
            self.delete_file(target)
        self.objects[target] = self.objects.pop(source)


def stand_in(monkeypatch, handler, file_system, cached):
    """pyarrow's class gives way to the `handler`, which keeps the arguments that the class was `opened_with`."""

    def construct(*arguments, **options):
        handler.opened_with = (*arguments, *options.values())
        return PyFileSystem(handler)

    monkeypatch.setattr(file_systems.arrow_fs, file_system, construct)
    cached.cache_clear()
    yield handler
    cached.cache_clear()


@pytest.fixture
def hdfs(monkeypatch):
    yield from stand_in(monkeypatch, Hdfs(), "HadoopFileSystem", file_systems._hdfs)


@pytest.fixture
def azure(monkeypatch):
    yield from stand_in(monkeypatch, Azure(), "AzureFileSystem", file_systems._azure)


@pytest.fixture
def gcs(monkeypatch):
    """In a process of its own, since pyarrow holds the GIL during some requests to GCS."""
    host = f"127.0.0.1:{(port := free_port())}"
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", f"http://{host}")
    monkeypatch.setenv("GCE_METADATA_ROOT", host)  # so that no client can look for Google's metadata server
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    options = ["--host=127.0.0.1", f"--port={port}", "--in-memory", "--default-bucket=corpora", "--quiet"]
    with subprocess.Popen([sys.executable, "-m", "gcp_storage_emulator", "start", *options]) as server:
        try:
            wait_for(lambda: is_listening(port), 30)
            yield
        finally:
            server.kill()


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0
