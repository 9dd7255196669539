"""The hidden name that a file has while it is being written, and removing such files once their writers are dead.

The name holds the writer's process id, and a hash of the scope in which that id has meaning: the host, its boot and
the PID namespace. Only a process in the same scope can prove the writer dead, so a file from any other scope stays.
Neither age nor locks would be proof: a writer can stall for hours, and many shared mounts keep locks to one machine.
"""

import contextlib
import os
import re
import uuid
from pathlib import Path

import xxhash

PARTIAL = ".sgspark-partial"  # the end of every such name
_NAME = re.compile(rf"\.(?P<scope>[0-9a-f]{{16}})-(?P<pid>[1-9][0-9]{{0,8}})-[0-9a-f]{{32}}{re.escape(PARTIAL)}")


def partial_name() -> str:
    return f".{_process_scope() or 'unknown'}-{os.getpid()}-{uuid.uuid4().hex}{PARTIAL}"


def remove_abandoned(folder: str) -> None:
    """Delete the partial files in the local `folder` whose writers are certainly dead. It never fails."""
    scope = _process_scope()
    try:
        names = os.listdir(folder)
    except OSError:
        return
    for name in names:
        writer = _NAME.fullmatch(name)
        if writer and writer["scope"] == scope and _is_dead(int(writer["pid"])):
            with contextlib.suppress(OSError):
                Path(folder, name).unlink()


def _process_scope() -> str | None:
    """None where the system does not say, as on macOS."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text()
        namespace = Path("/proc/self/ns/pid").readlink()
    except OSError:
        return None
    return xxhash.xxh3_64_hexdigest(os.fsencode(f"{os.uname().nodename} {boot} {namespace}"))


def _is_dead(pid: int) -> bool:
    try:
        os.kill(pid, 0)  # signal 0 only asks whether the process exists
    except OSError as error:
        return isinstance(error, ProcessLookupError)  # a PermissionError is from another user's live process
    return False
