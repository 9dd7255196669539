"""Checks on the executors that take seconds, so that a run does not fail after hours."""

import importlib.util
import time
import uuid
from collections.abc import Iterable, Iterator, Sequence

from sgspark.config import Config
from sgspark.errors import InputError, SgsparkError
from sgspark.folders import PROBE, probe_place
from sgspark.spark.jobs import Jobs
from sgspark.spark.session import is_local
from sgspark.storage import Location
from sgspark.training.memory import host_bytes
from sgspark.version import VERSION

SHIP = "install the driver's version on every node, or ship it with --py-files or --archives"
VANISHING = (
    "in cluster deploy mode, {} is on the driver's own disk and would vanish with it: "
    "name a place on shared storage, such as s3://BUCKET/FOLDER, hdfs:///FOLDER or a mount that all nodes have"
)


def check_executors(
    jobs: Jobs,
    config: Config,
    folders: Sequence[Location],
    prepared: Location | None = None,
    gpus: bool | None = None,
    output: Location | None = None,
) -> int:
    """Check that executors have this sgspark, can write the `folders` and read `prepared`, and can train.

    `gpus` is None if they need not train. The `output` must outlast the driver.
    Returns the least memory of their hosts.
    """
    run = config.run
    # In cluster deploy mode the driver's own disks go with its container, so a local output must be a shared mount.
    mount, vanishing = None, VANISHING.format(output)
    if output and output.is_local and jobs.context.getConf().get("spark.submit.deployMode") == "cluster":
        if output.same_disk(Location.of(".")) or output.same_disk(Location.of("/")):
            raise InputError(vanishing)
        mount = probe_place(output) / f".{uuid.uuid4().hex}{PROBE}"
    needed = [] if gpus is None else ["torch", "triton"] if gpus and not config.training.torch_kernel else ["torch"]

    def check_packages() -> None:
        """Without importing them, which would leave every idle Python worker hundreds of megabytes larger."""
        if missing := [name for name in needed if not importlib.util.find_spec(name)]:
            raise InputError(f"training needs {missing[0]}, which an executor lacks: install it there")

    if is_local(jobs.context.master):
        check_packages()
        return host_bytes()
    tokens, expected = [folder / f".{uuid.uuid4().hex}{PROBE}" for folder in folders], VERSION
    written = [*tokens, mount] if mount else tokens

    def probe(numbers: Iterable[int]) -> Iterator[int]:
        from sgspark.version import VERSION as installed

        if installed != expected:
            raise InputError(f"an executor has sgspark {installed}, and the driver has {expected}: {SHIP}")
        check_packages()
        if gpus and run.device == "cuda":
            from sgspark.training.device import choose_device, local_gpus

            choose_device("cuda", local_gpus())
        if prepared and not prepared.exists():
            raise InputError(f"an executor cannot see {prepared}: put it on storage that all nodes share")
        if mount and not mount.exists():
            raise InputError(vanishing)
        for token in tokens:
            try:
                token.read()
                (reply := token.parent / f".{uuid.uuid4().hex}{PROBE}").write(b"")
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
    for token in written:
        token.write(b"?")
    try:
        probes = jobs.context.parallelize(range(tasks), tasks).mapPartitions(jobs.reporting(probe))
        return min(jobs.collect(probes, watch))
    except SgsparkError as error:
        if "No module named" in str(error):
            raise InputError(f"the executors lack a package ({str(error).partition(': ')[2]}): {SHIP}") from None
        raise
    finally:
        for token in written:
            token.remove()
