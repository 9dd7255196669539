"""One run at a time in a work folder."""

import contextlib
import fcntl
import os
import threading
import time
import uuid
from collections.abc import Iterator

from sgspark.errors import InputError
from sgspark.storage import Location

LOCK = "lock"
RENEW_SECONDS = 5
SILENCE_SECONDS = 30  # a lease that nobody renews for this long belongs to a run that died


def locked(work: Location, output: Location) -> contextlib.AbstractContextManager[None]:
    busy = InputError(f"another run is writing {output}: wait for it, or choose another output")
    return (_flock if work.is_local else _lease)(work / LOCK, busy)


@contextlib.contextmanager
def _flock(file: Location, busy: InputError) -> Iterator[None]:
    """The system frees it the moment that its holder dies."""
    descriptor = os.open(file.path, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise busy from None
        yield
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def _lease(file: Location, busy: InputError) -> Iterator[None]:
    """An object store has no locks, so the holder keeps rewriting a file. No two clocks need agree."""

    def content() -> bytes:
        with contextlib.suppress(FileNotFoundError):
            return file.read().to_pybytes()
        return b""

    def renew() -> None:
        while not released.wait(RENEW_SECONDS):
            with contextlib.suppress(OSError):  # the next try may do
                file.write(uuid.uuid4().bytes)

    seen, deadline = content(), time.monotonic() + SILENCE_SECONDS
    while seen and time.monotonic() < deadline:
        time.sleep(RENEW_SECONDS / 5)
        if content() != seen:
            raise busy
    file.write(mine := uuid.uuid4().bytes)
    time.sleep(RENEW_SECONDS / 5)  # of two runs that found it free, the later writer wins
    if content() != mine:
        raise busy
    released, renewer = threading.Event(), threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        yield
    finally:
        released.set()
        renewer.join()
        file.remove()
