"""What a command asks for, and what its stages share while it runs."""

import contextlib
import functools
import importlib.util
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from sgspark.config import RunConfig, SamplingConfig
from sgspark.data.sampling import SamplingTables
from sgspark.engines.protocol import Engine
from sgspark.engines.selection import open_engine, trains_in_this_process
from sgspark.io.folders import working_in
from sgspark.io.location import Location
from sgspark.io.publishing import Output
from sgspark.process import collection_paused
from sgspark.progress import Progress

SHORT_RUN_BYTES = 4 << 20  # less text than this may train without PyTorch


@dataclass(frozen=True, kw_only=True)
class Request:
    inputs: Any  # a sequence of paths, or a DataFrame
    output: Location
    settings: Mapping[str, Any]  # only those that the user gave
    overwrite: bool
    progress: Progress
    attributes: Any = None  # a table in memory, in place of the setting's path


@dataclass(frozen=True)
class Run:
    engine: Engine
    work: Location  # a folder that the driver and the executors share, and that this run has locked
    progress: Progress


@contextlib.contextmanager
def start_run(
    config: RunConfig, work: Location, progress: Progress, text_bytes: float, trains: bool = False
) -> Iterator[Run]:
    """Start the engine that suits as much work as `text_bytes` of plain text."""
    with_trainer = trains and trains_in_this_process(config) and text_bytes > SHORT_RUN_BYTES
    warm_up = functools.partial(_load_libraries, with_trainer)
    with open_engine(config, work, progress, text_bytes, warm_up) as engine:
        yield Run(engine, work, progress)


def finish_publishing(output: Output, work: Location) -> None:
    """For a run that finds its result there already: the run that made it may have been killed in its last steps."""
    if output.needs_recovery:
        with working_in(work, output.folder):
            output.recover(work)


@collection_paused()
def _load_libraries(with_trainer: bool) -> None:
    """Load now, while Spark starts, what this process would otherwise wait for later."""
    if with_trainer and importlib.util.find_spec("torch"):
        importlib.import_module("sgspark.training.worker")
    # A tiny call, for its side effects: pyarrow imports pandas, and Numba loads its compiler.
    SamplingTables.of(pa.array(np.ones(2, np.int64)).to_numpy(), SamplingConfig())
