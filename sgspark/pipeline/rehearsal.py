"""Training in miniature: the real workers start, each trains one triple on its device, and they trade a tensor.

The driver imports this module too, so PyTorch is imported only inside a function.
"""

import functools
import time
from dataclasses import replace
from typing import NamedTuple

from sgspark.config import Config
from sgspark.engines.local import LocalEngine
from sgspark.engines.local_workers import run_in_child
from sgspark.engines.protocol import Placement, WorkerTask
from sgspark.errors import PeerLostError, SgsparkError
from sgspark.option_names import option
from sgspark.pipeline.fitting import PATIENCE
from sgspark.pipeline.run import Run

MEETING_SECONDS = 120  # for workers that have all started to connect, where a firewall would keep them waiting


class Outcome(NamedTuple):
    has_gpus: bool
    why_not: str  # if there are GPUs that go unused


def rehearse(run: Run, config: Config, placement: Placement) -> Placement:
    """`placement`, with `has_gpus` as the workers found it."""
    config = replace(config, run=replace(config.run, tokenizer=None))  # workers have no use for the user's code
    deadline = time.monotonic() + (limit := PATIENCE * config.run.timeout)

    def watch() -> None:
        if time.monotonic() > deadline:
            raise SgsparkError(
                f"the workers did not all start in {limit:g} s: check that the cluster has free cores "
                f"and GPUs for them, or lower {option('workers')}"
            )

    with run.progress.stage("Trying the workers"):
        if placement.is_in_driver:  # what it loads and compiles, training reuses
            outcome, *_ = LocalEngine().run_workers(placement, functools.partial(_on_worker, config), watch)
        else:
            outcome, *_ = run.engine.run_workers(placement, functools.partial(_in_child, config), watch)
    if outcome.why_not:
        run.progress.say(f"Training on CPUs, since the GPUs cannot be used: {outcome.why_not}")
    return replace(placement, has_gpus=outcome.has_gpus)


def _in_child(config: Config, task: WorkerTask) -> Outcome:
    """Spark keeps its Python processes, and may train in others. These would hold on to PyTorch and to the GPU."""
    return run_in_child(functools.partial(_on_worker, config), task)


def _on_worker(config: Config, task: WorkerTask) -> Outcome:
    import torch

    from sgspark.training.group import join
    from sgspark.training.trial import agree_on_device, train_one_triple

    rank, workers = task.number, task.workers
    device, why_not = agree_on_device(config, task.gpus, rank, workers, task.all_gather)
    if device.type == "cpu" and task.gpus is not None:  # a GPU has had its trial, and one machine's CPU needs none
        train_one_triple(config, device)
    try:
        timeout = min(config.run.timeout, MEETING_SECONDS)
        with join(rank, workers, task.address, task.all_gather, device, timeout) as group:
            group.share(torch.tensor(rank, device=device)).tolist()
    except (OSError, RuntimeError, PeerLostError) as error:
        cause = str(error).partition("\n")[0].removesuffix(": run again")
        raise PeerLostError(
            f"worker {rank}, at {task.address}, cannot reach the others ({cause:.300}): "
            f"let executors connect to one another on any port, or give {option('workers', 1)}"
        ) from None
    return Outcome(device.type == "cuda", why_not)
