"""One run at a time in an output, a work folder or a store."""

import contextlib
import fcntl
import os
import random
import threading
import time
import uuid
from collections.abc import Callable, Iterator

from sgspark.errors import InputError, SgsparkError
from sgspark.io.location import Location

LOCK = "lock"
RENEW_SECONDS = 5
SILENCE_SECONDS = 30  # a lease that nobody renews for this long belongs to a run that died

CheckHeld = Callable[[], None]  # raises if the lock has been lost
Lock = contextlib.AbstractContextManager[CheckHeld]


def locked(work: Location, output: Location, busy: SgsparkError | None = None) -> Lock:
    """Raises `busy` if another holds the lock. It gives a function that raises the same if the lock has been lost."""
    busy = busy or _busy(output)
    if work.is_local:
        return _flock(work / LOCK, os.O_RDWR | os.O_CREAT, busy)
    return _lease(work / LOCK, busy)


@contextlib.contextmanager
def locked_in_place(output: Location) -> Iterator[None]:
    """Lock the local folder `output` itself, for when nothing can be made beside it."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):  # NFS cannot lock a folder
            stack.enter_context(_flock(output, os.O_RDONLY, _busy(output)))
        yield


def _busy(output: Location) -> InputError:
    return InputError(f"another run is writing {output}: wait for it, or choose another output")


@contextlib.contextmanager
def _flock(file: Location, flags: int, busy: SgsparkError) -> Iterator[CheckHeld]:
    """A lock on local disk, which the system frees as soon as its holder dies."""
    descriptor = os.open(file.path, flags, 0o666)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise busy from None
        yield lambda: None
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def _lease(file: Location, busy: SgsparkError) -> Iterator[CheckHeld]:
    """An object store has no locks. Each contender writes a claim of its own, and wins only if it then lists no other.

    Where a listing shows every finished write, two cannot both win, however slow either is. The holder keeps rewriting
    its claim, so that a dead one can be told from a live one with no two clocks agreeing. A holder that stalls looks
    dead too, so a lease only saves wasted work: what must never be undone needs more, as in `store.changes`.
    """
    mine = file.parent / f"{file.name}-{uuid.uuid4().hex}"

    def claims() -> list[Location]:
        return [file.at(entry.path) for entry in file.parent.entries() if entry.base_name.startswith(file.name)]

    def check_held() -> None:
        if claims() != [mine]:
            raise busy

    def renew() -> None:
        while not released.wait(RENEW_SECONDS):
            with contextlib.suppress(OSError):  # the next renewal may succeed
                if mine.exists():  # or else this process stalled, and was taken for dead
                    mine.write_in_place(uuid.uuid4().bytes)  # a rename on HDFS would hide the claim for a moment

    seen: dict[Location, tuple[bytes, float]] = {}  # each other claim's content when first read, and the time then
    released = threading.Event()
    renewer = threading.Thread(target=renew, daemon=True)
    try:
        while True:
            if not (others := claims()):
                mine.write(uuid.uuid4().bytes)
                if claims() == [mine]:
                    break
                mine.remove()
            for other in others:
                with contextlib.suppress(FileNotFoundError):
                    content = other.read().to_pybytes()
                    first, since = seen.setdefault(other, (content, time.monotonic()))
                    if content != first:
                        raise busy
                    if time.monotonic() - since > SILENCE_SECONDS:
                        other.remove()
            time.sleep(random.SystemRandom().uniform(0, RENEW_SECONDS / 5))  # jitter, so that contenders do not collide
        renewer.start()
        yield check_held
    finally:
        released.set()
        if renewer.ident:
            renewer.join()
        with contextlib.suppress(OSError):  # a claim that is left expires, and must not fail a finished run
            mine.remove()
