"""An object store in memory, which lets a test step in before and after each storage call."""

import io

import pyarrow as pa
from pyarrow.fs import FileInfo, FileSystemHandler, FileType, PyFileSystem

from sgspark.io.location import Location


class MemoryBucket(FileSystemHandler):
    """An object appears whole when its stream is closed. A move is a copy and a delete, and a folder is a prefix."""

    def __init__(self, objects=()):
        self.objects = dict(objects)
        self.step = lambda: None  # called before every request, and again after one that changes something

    def location(self, path):
        return Location(PyFileSystem(self), path, "s3://")

    def put(self, path, content):
        self.step()
        self.objects[path] = content
        self.step()

    def under(self, path):
        return sorted(key for key in list(self.objects) if key.startswith(f"{path}/"))

    def info(self, path):
        if path in self.objects:
            return FileInfo(path, FileType.File, size=len(self.objects[path]))
        return FileInfo(path, FileType.Directory if self.under(path) else FileType.NotFound)

    def get_file_info(self, paths):
        self.step()
        return list(map(self.info, paths))

    def get_file_info_selector(self, selector):
        self.step()
        base = selector.base_dir
        names = {key.removeprefix(f"{base}/") for key in self.under(base)}
        names = names if selector.recursive else {name.partition("/")[0] for name in names}
        return [self.info(f"{base}/{name}") for name in sorted(names) if name]

    def create_dir(self, path, recursive):
        self.put(f"{path}/", b"")

    def delete_file(self, path):
        self.step()
        if self.objects.pop(path, None) is None:
            raise FileNotFoundError(path)
        self.step()

    def delete_dir(self, path):
        self.step()
        for key in self.under(path):
            self.step()
            self.objects.pop(key, None)

    def copy_file(self, source, target):
        self.put(target, self.open_input_file(source).read())

    def move(self, source, target):
        self.copy_file(source, target)
        self.delete_file(source)

    def open_input_file(self, path):
        self.step()
        if path not in self.objects:
            raise FileNotFoundError(path)
        return pa.BufferReader(self.objects[path])

    open_input_stream = open_input_file

    def open_output_stream(self, path, metadata):
        return pa.PythonFile(Upload(self, path), mode="w")

    def get_type_name(self):
        return "memory"

    def normalize_path(self, path):
        return path

    def unsupported(self, *arguments, **options):
        raise NotImplementedError

    delete_dir_contents = delete_root_dir_contents = open_append_stream = unsupported


class Upload(io.BytesIO):
    def __init__(self, bucket, path):
        super().__init__()
        self.bucket, self.path = bucket, path

    def close(self):
        if not self.closed:
            content = self.getvalue()
            super().close()
            self.bucket.put(self.path, content)
