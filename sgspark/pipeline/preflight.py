"""Checks on the executors that take seconds, so that a run does not fail after hours."""

import importlib.util
import sys
import time
import uuid
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from sgspark.config import Config, RunConfig
from sgspark.engines.protocol import Placement
from sgspark.errors import InputError, SgsparkError
from sgspark.io.folders import PROBE, probe_place
from sgspark.io.location import Location
from sgspark.machine import host_bytes
from sgspark.option_names import option
from sgspark.padding import MOST_GPU_CONTEXTS
from sgspark.pipeline.rehearsal import rehearse
from sgspark.pipeline.run import Run
from sgspark.pipeline.sharding import Shards
from sgspark.pipeline.sources import Source
from sgspark.training.gpu_driver import has_gpu_driver
from sgspark.version import VERSION

HOW_TO_SHIP = "install the driver's version on every node, or ship it with --py-files or --archives"
WOULD_VANISH = (
    "in cluster deploy mode, {} is on the driver's own disk and would vanish with it: "
    "name a place on shared storage, such as s3://BUCKET/FOLDER, hdfs:///FOLDER or a mount that all nodes have"
)


class Machines(NamedTuple):
    placement: Placement
    host_bytes: int  # the least memory of an executor's machine


def check_can_train(run: Run, source: Source | Shards, output: Location) -> Machines:
    config = source.config
    placement = run.engine.place_workers(config.run)
    if config.run.device == "cuda":
        _check_gpu_contexts(config)
    reads = source.folder if isinstance(source, Shards) else source.first_file
    memory = check_executors(run, config.run, output, reads=reads, packages=["torch"])
    if not run.engine.is_local or may_use_local_gpu(config.run):  # on one machine's CPUs it would prove nothing
        placement = rehearse(run, config, placement)
    if placement.has_gpus:
        _check_gpu_contexts(config)
    return Machines(placement, memory)


def check_executors(
    run: Run,
    config: RunConfig,
    output: Location,
    *,
    reads: Location | None = None,
    writes: Sequence[Location] = (),
    packages: Sequence[str] = (),
) -> int:
    """Check that `output` outlasts the driver, and that executors have all that is named, the work folder included.

    Returns the least memory of their machines.
    """
    engine = run.engine
    output_probe = _probe_of_output(output) if engine.driver_is_temporary and output.is_local else None
    if engine.is_local:
        _check_software(packages)
        return host_bytes()
    probes, driver_version = [_new_probe(folder) for folder in (run.work, *writes)], VERSION

    def check(tasks: Iterable[int]) -> Iterator[int]:
        from sgspark.version import VERSION as installed

        if installed != driver_version:
            raise InputError(f"an executor has sgspark {installed}, and the driver has {driver_version}: {HOW_TO_SHIP}")
        _check_software(packages)
        if reads and not reads.exists():
            raise InputError(f"an executor cannot see {reads}: put it on storage that all nodes share")
        if output_probe and not output_probe.exists():
            raise InputError(WOULD_VANISH.format(output))
        for probe in probes:
            _check_shared(probe)
        yield host_bytes()

    def watch() -> None:
        if time.monotonic() > deadline:
            raise SgsparkError(f"no executor ran a task in {config.timeout:g} s: check that the cluster has free cores")

    deadline, tasks = time.monotonic() + config.timeout, max(2, engine.slots)
    written = [*probes, output_probe] if output_probe else probes
    for probe in written:
        probe.write(b"?")
    try:
        return min(engine.gather(engine.map(engine.distribute(range(tasks), tasks), check), watch))
    except SgsparkError as error:
        if "No module named" in str(error):
            cause = str(error).partition(": ")[2]
            raise InputError(f"the executors lack a package ({cause}): {HOW_TO_SHIP}") from None
        raise
    finally:
        for probe in written:
            probe.remove()


def may_use_local_gpu(config: RunConfig) -> bool:
    if config.device != "auto":
        return config.device == "cuda"
    torch = sys.modules.get("torch")  # loading it only to ask would take seconds
    return has_gpu_driver() or bool(torch and torch.cuda.device_count())


def _check_gpu_contexts(config: Config) -> None:
    if config.training.torch_kernel or config.training.architecture != "cbow":
        return
    sampling = config.sampling
    contexts, setting = 2 * sampling.window, "window"
    if sampling.baskets:
        contexts, setting = sampling.basket_contexts or 0, "basket_contexts"
    if contexts > MOST_GPU_CONTEXTS:
        raise InputError(
            f"CBOW on a GPU averages at most {MOST_GPU_CONTEXTS} contexts, and a triple could have {contexts}: "
            f"lower {option(setting)}, or give {option('device', 'cpu')}"
        )


def _check_software(packages: Sequence[str]) -> None:
    """It imports nothing that it need not, since every idle Python worker would stay hundreds of megabytes larger."""
    if missing := [name for name in packages if not importlib.util.find_spec(name)]:
        raise InputError(f"this run needs {missing[0]}, which an executor lacks: install it there")


def _probe_of_output(output: Location) -> Location:
    """The driver's own disks go with its container, so a local output must be a mount that executors see too."""
    if output.same_disk(Location.of(".")) or output.same_disk(Location.of("/")):
        raise InputError(WOULD_VANISH.format(output))
    return _new_probe(probe_place(output))


def _new_probe(folder: Location) -> Location:
    return folder / f".{uuid.uuid4().hex}{PROBE}"


def _check_shared(probe: Location) -> None:
    """On an executor: read what the driver wrote, and write beside it."""
    try:
        probe.read()
        (reply := _new_probe(probe.parent)).write(b"")
        reply.remove()
    except OSError as error:
        raise InputError(
            f"an executor cannot read and write {probe.parent} ({error}): "
            f"put {option('work_dir')}, and a prepared folder, on storage that all nodes, and any Connect client, share"
        ) from None
