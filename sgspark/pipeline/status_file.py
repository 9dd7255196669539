"""The first worker writes its status to a file and the driver polls it, so progress needs no port."""

import contextlib
import threading
from collections.abc import Callable, Iterator

from sgspark.errors import SgsparkError
from sgspark.io.location import Location
from sgspark.io.manifest import write_manifest
from sgspark.model.training_summary import Status

STATUS = "status.json"
LOCAL_SECONDS, REMOTE_SECONDS = 0.5, 1  # between two writes. GCS allows one a second to a name.


@contextlib.contextmanager
def reporting_status(folder: Location) -> Iterator[Callable[[Status], None]]:
    """A function that never waits: another thread writes the latest status that it was given."""
    latest: Status | None = None
    changed, ended = threading.Event(), threading.Event()

    def report(status: Status) -> None:
        nonlocal latest
        latest = status
        changed.set()

    def keep_writing() -> None:
        while changed.wait() and not ended.is_set():
            changed.clear()
            with contextlib.suppress(OSError, SgsparkError):  # the driver stops a run that stays silent
                write_manifest(folder / STATUS, latest)
            if ended.wait(LOCAL_SECONDS if folder.is_local else REMOTE_SECONDS):
                return

    thread = threading.Thread(target=keep_writing, daemon=True)
    thread.start()
    try:
        yield report
    finally:
        ended.set()
        changed.set()
        thread.join()
