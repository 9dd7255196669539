"""Checks on the executors that take seconds, so that a run does not fail after hours."""

import time
import uuid
from collections.abc import Iterable, Iterator, Sequence

from sgspark.config import RunConfig
from sgspark.errors import InputError, SgsparkError
from sgspark.spark.jobs import Jobs
from sgspark.spark.session import is_local
from sgspark.storage import Location
from sgspark.training.memory import host_bytes
from sgspark.version import VERSION

SHIP = "install the driver's version on every node, or ship it with --py-files or --archives"


def check_executors(jobs: Jobs, folders: Sequence[Location], run: RunConfig) -> int:
    """Check that executors have this sgspark and share the `folders`. Returns the least memory of their hosts."""
    if is_local(jobs.context.master):
        return host_bytes()
    tokens, expected = [folder / f".{uuid.uuid4().hex}.probe" for folder in folders], VERSION

    def probe(numbers: Iterable[int]) -> Iterator[int]:
        from sgspark.version import VERSION as installed

        if installed != expected:
            raise InputError(f"an executor has sgspark {installed}, and the driver has {expected}: {SHIP}")
        for token in tokens:
            try:
                token.read()
                (reply := token.parent / f".{uuid.uuid4().hex}.probe").write(b"")
                reply.remove()
            except OSError as error:
                raise InputError(
                    f"an executor cannot read and write {token.parent} ({error}): "
                    "put --work-dir, and a prepared folder, on storage that all nodes share"
                ) from None
        yield host_bytes()

    deadline = time.monotonic() + run.timeout

    def watch(done: float, detail: str) -> None:
        if time.monotonic() > deadline:
            raise SgsparkError(f"no executor ran a task in {run.timeout:g} s: check that the cluster has free cores")

    tasks = max(2, jobs.context.defaultParallelism)
    for token in tokens:
        token.write(b"?")
    try:
        probes = jobs.context.parallelize(range(tasks), tasks).mapPartitions(jobs.reporting(probe))
        return min(jobs.collect(probes, watch))
    except SgsparkError as error:
        if "No module named" in str(error):
            raise InputError(f"the executors lack a package ({str(error).partition(': ')[2]}): {SHIP}") from None
        raise
    finally:
        for token in tokens:
            token.remove()
