"""Time a command as a whole process, and watch the memory of every process that it starts."""

import contextlib
import os
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import NamedTuple

import psutil

SAMPLE_SECONDS = 0.25


class Measured(NamedTuple):
    seconds: float
    # Peak resident bytes of "all" processes together, of the command's "own", and of the largest of each other name.
    memory: dict[str, int]
    lines: list[tuple[float, str]]  # all that it printed, and when


def measure(command: Sequence[object], **environment: str) -> Measured:
    peaks: Counter[str] = Counter()
    started = time.perf_counter()
    process = subprocess.Popen(
        list(map(str, command)),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        env=os.environ | environment,
    )

    def follow() -> Measured:
        lines = [(time.perf_counter() - started, line) for line in process.stdout or ()]
        process.wait()
        return Measured(time.perf_counter() - started, peaks, lines)

    with ThreadPoolExecutor(1) as pool:
        ended = pool.submit(follow)
        while wait([ended], SAMPLE_SECONDS).not_done:
            with contextlib.suppress(psutil.Error):  # one of them has just ended
                root = psutil.Process(process.pid)
                sizes = [(child.name(), child.memory_info().rss) for child in root.children(recursive=True)]
                sizes.append(("own", root.memory_info().rss))
                peaks |= dict(sorted(sizes, key=lambda item: item[1])) | {"all": sum(size for _, size in sizes)}
    if process.returncode:
        sys.exit(f"{command} failed:\n{''.join(line for _, line in ended.result().lines[-40:])}")
    return ended.result()
