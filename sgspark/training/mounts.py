"""What a worker's folders are on: a disk of this machine, its memory, or storage across a network."""

import os
import tempfile
from pathlib import Path

import psutil

from sgspark.io.location import Location

NETWORK_TYPES = ("nfs", "fuse", "cifs", "smb", "lustre", "ceph", "gpfs", "beegfs", "9p")  # how their names begin
MEMORY_TYPES = ("tmpfs", "ramfs")


def is_remote(folder: Location) -> bool:
    """Whether each call may take a trip over a network."""
    return not folder.is_local or mount_type(folder.path).startswith(NETWORK_TYPES)


def mount_type(path: str) -> str:
    place, types = Path(path).resolve(), {mount.mountpoint: mount.fstype for mount in psutil.disk_partitions(all=True)}
    return next((types[str(folder)] for folder in (place, *place.parents) if str(folder) in types), "")


def scratch_disk() -> str | None:
    """A temporary folder on a local disk, if there is one. Spark's own come first, since it empties them."""
    sparks = (os.environ.get(name, "").split(",")[0] for name in ("SPARK_LOCAL_DIRS", "LOCAL_DIRS"))
    for folder in (*sparks, tempfile.gettempdir(), "/var/tmp"):
        if os.access(folder, os.W_OK) and not mount_type(folder).startswith(NETWORK_TYPES + MEMORY_TYPES):
            return folder
    return None
