"""Storage that fails, or whose user is killed, at a chosen call: the local disk, and an object store in memory."""

import contextlib
import errno
import io
import os
import posixpath

import pyarrow as pa
from pyarrow.fs import FileInfo, FileType, LocalFileSystem

from sgspark.io import folders, local_disk, location

CHANGES = ("create_dir", "delete_dir", "delete_file", "move", "copy_file", "open_output_stream")


class Killed(BaseException):
    """Raised by every call from the fatal one on, so that no clean-up has any effect."""


class Faults:
    def __init__(self, monkeypatch):
        self.objects = ObjectStore(self)
        self.arm(None, None)
        disk, bucket = Watched(LocalFileSystem(), self), Watched(self.objects, self)
        monkeypatch.setattr(location.arrow_fs, "LocalFileSystem", lambda: disk)
        monkeypatch.setattr(location, "open_file_system", lambda scheme, authority: (bucket, authority))
        monkeypatch.setattr(os, "link", self.watching(os.link))
        monkeypatch.setattr(os, "fsync", lambda descriptor: None)
        monkeypatch.setattr(local_disk, "exchange", self.watching(local_disk.exchange))
        monkeypatch.setattr(folders, "locked", lambda *_: contextlib.nullcontext(lambda: None))  # tested on their own

    def arm(self, kind, step):
        """At change number `step`: "error" fails that one, "interrupt" is a signal, and "kill" ends the process."""
        self.kind, self.left, self.fired = kind, step, False

    def watching(self, function):
        def call(*arguments, **options):
            self.tick()
            return function(*arguments, **options)

        return call

    def tick(self):
        if self.fired and self.kind == "kill":
            raise Killed
        if self.kind and not self.fired:
            self.fired, self.left = self.left == 0, self.left - 1
            if self.fired:
                raise {"error": OSError(errno.EIO, "injected"), "interrupt": SystemExit(143), "kill": Killed}[self.kind]


class Watched:
    def __init__(self, fs, faults):
        self._fs, self._faults = fs, faults

    def __getattr__(self, name):
        method = getattr(self._fs, name)
        return self._faults.watching(method) if name in CHANGES else method


class ObjectStore:
    """As S3 is through pyarrow: no folders, no rename, and a stream publishes what it has when closed or freed."""

    def __init__(self, faults):
        self.files, self._faults = {}, faults

    def get_file_info(self, what):
        if isinstance(what, str):
            if what in self.files:
                return FileInfo(what, FileType.File, size=len(self.files[what]))
            return FileInfo(what, FileType.Directory if self._under(what) else FileType.NotFound)
        names = self._under(what.base_dir)
        if not what.recursive:
            names = {f"{what.base_dir}/{posixpath.relpath(name, what.base_dir).split('/')[0]}" for name in names}
        return [self.get_file_info(name) for name in names]

    def _under(self, folder):
        return [name for name in list(self.files) if name.startswith(f"{folder}/")]

    def create_dir(self, path):
        pass

    def delete_dir(self, path):
        for name in self._under(path):
            self._faults.tick()
            del self.files[name]

    def delete_file(self, path):
        del self.files[path]

    def copy_file(self, source, target):
        self.files[target] = self.files[source]

    def open_input_file(self, path):
        if path not in self.files:
            raise FileNotFoundError(path)
        return pa.BufferReader(self.files[path])

    def open_output_stream(self, path, compression):
        return pa.PythonFile(Upload(self.files, path, self._faults), mode="w")


class Upload(io.BytesIO):
    def __init__(self, files, path, faults):
        self._files, self._path, self._faults = files, path, faults

    def write(self, data):
        if not self.tell():
            self._faults.tick()
        return super().write(data)

    def close(self):
        if not self.closed and not (self._faults.fired and self._faults.kind == "kill"):
            self._files[self._path] = self.getvalue()
        super().close()
