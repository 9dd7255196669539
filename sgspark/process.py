"""The caller's process: how it was started, and leaving it as it was found."""

import contextlib
import csv
import gc
import os
import threading
from collections.abc import Iterator

# What PySpark, threadpoolctl, scikit-learn and PyTorch set. Others are not restored: another thread may have set them.
LIBRARY_VARIABLES = (
    "SPARK_AUTH_SOCKET_TIMEOUT",
    "SPARK_BUFFER_SIZE",
    "KMP_DUPLICATE_LIB_OK",
    "KMP_INIT_AT_FORK",
    "TORCHINDUCTOR_CACHE_DIR",
)
_lock = threading.Lock()
_restore = contextlib.ExitStack()
_active_calls = 0  # Calls may overlap, so the first one saves the settings and the last one restores them.


@contextlib.contextmanager
def settings_restored() -> Iterator[None]:
    """Undo what a run sets for the whole process: its libraries' environment variables, and the csv module's limit."""
    global _active_calls
    with _lock:
        if not _active_calls:
            _restore.callback(csv.field_size_limit, csv.field_size_limit())
            for name in LIBRARY_VARIABLES:
                _restore.callback(_set_variable, name, os.environ.get(name))
        _active_calls += 1
    try:
        yield
    finally:
        with _lock:
            _active_calls -= 1
            if not _active_calls:
                _restore.close()


@contextlib.contextmanager
def collection_paused() -> Iterator[None]:
    """For imports. They make many objects and no garbage, and looking for some takes a quarter of their time."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():  # put them straight into the oldest generation, which spares two passes
            gc.freeze()
            gc.unfreeze()
        if was_collecting:
            gc.enable()


def is_submitted() -> bool:
    """Whether spark-submit started this process."""
    return "PYSPARK_GATEWAY_PORT" in os.environ


def _set_variable(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value
