"""What only a local disk has: permissions, and an atomic exchange of two folders."""

import contextlib
import ctypes
import errno
import os
import shutil
import stat
import sys
from collections.abc import Iterable
from pathlib import Path

AT_FDCWD = -100
EXCHANGE = 2  # Linux's RENAME_EXCHANGE, and macOS's RENAME_SWAP


def copy_permissions(old: str, new: str) -> None:
    """Give `new` the group, owner, mode and access list of `old`, as far as this user and this mount allow."""
    before = Path(old).stat()
    with contextlib.suppress(OSError):
        os.chown(new, -1, before.st_gid)
        os.chown(new, before.st_uid, -1)
    with contextlib.suppress(OSError):
        shutil.copystat(old, new)
        os.utime(new)


def keep_private(folder: str, like: Iterable[str]) -> None:
    """Shut the group, or everyone else, out of `folder` if they may not read one of the paths in `like`."""
    before = mode = stat.S_IMODE(Path(folder).stat().st_mode)
    for path in like:
        other = Path(path).stat().st_mode
        if not other & stat.S_IRGRP:
            mode &= ~stat.S_IRWXG
        if not other & stat.S_IROTH:
            mode &= ~stat.S_IRWXO
    if mode != before:
        Path(folder).chmod(mode)


def exchange(first: str, second: str) -> None:
    """Swap two folders in one step. Raises OSError where the file system cannot, as NFS cannot."""
    libc = ctypes.CDLL(None, use_errno=True)
    one, other = os.fsencode(first), os.fsencode(second)
    if sys.platform == "darwin":
        failed = libc.renamex_np(one, other, EXCHANGE)
    elif hasattr(libc, "renameat2"):
        failed = libc.renameat2(AT_FDCWD, one, AT_FDCWD, other, EXCHANGE)
    else:
        raise OSError(errno.ENOSYS, "this C library cannot exchange two folders")
    if failed:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), first)
