"""What a run reports of its training, as it goes and in its model's card."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Setup:
    device: str
    kernel: str
    workers: int
    threads: int  # of each worker

    def describe(self) -> str:
        threads = f" of {self.threads} threads" if self.threads > 1 else ""
        workers = "workers" if self.workers > 1 else "worker"
        return f"{self.workers} {workers}{threads}, device {self.device}, kernel {self.kernel}"


@dataclass(frozen=True)
class Status(Setup):
    """A run in progress."""

    done: float  # from 0 to 1
    seconds: float
    loss: float  # mean per pair, in the latest round


@dataclass(frozen=True)
class Training(Setup):
    """A finished run."""

    triples: int
    pairs: int
    rounds: int
    traffic: float  # what the first worker sent to the others, in model sizes
    seconds: float
    kernel_seconds: float  # the first worker's, in its busiest thread of each round
    merge_seconds: float  # the first worker's, waiting included
    checkpoint_seconds: float
    peak_memory: int  # the first worker's resident bytes
    epoch_loss: list[float | None]  # mean loss per pair, if the epoch had any
    loss_curve: list[tuple[float, float]]  # (epochs done, mean loss per pair since the last point)
    hot_rows: int | None = None  # that every worker had a copy of; the others had one owner each
