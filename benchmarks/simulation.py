"""Many workers as threads of one process. They run the product's code, and only their messages stay in memory."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch

from sgspark.errors import PeerLostError
from sgspark.model.training_summary import Training
from sgspark.training.group import Group
from sgspark.training.job import Job
from sgspark.training.worker import Worker


class ThreadGroup(Group):
    def __init__(self, rank: int, barrier: threading.Barrier, outboxes: list[Sequence[torch.Tensor]]) -> None:
        super().__init__(rank, barrier.parties)
        self._barrier, self._outboxes = barrier, outboxes

    def _transfer(
        self,
        sent: torch.Tensor,
        received: torch.Tensor,
        sent_rows: Sequence[int] | None,
        received_rows: Sequence[int] | None,
        in_background: bool,
    ) -> Callable[[], object]:
        self._outboxes[self.rank] = sent.split(sent_rows or len(sent) // self.size)
        self._barrier.wait()
        torch.cat([outbox[self.rank] for outbox in self._outboxes], out=received)
        self._barrier.wait()
        return lambda: None


def simulate(job: Job, workers: int, device: str = "cpu") -> tuple[np.ndarray, Training]:
    """The input vectors, and the first worker's summary."""
    barrier = threading.Barrier(workers)
    outboxes: list[Sequence[torch.Tensor]] = [()] * workers

    def work(rank: int) -> tuple[list[np.ndarray], Training]:
        try:
            worker = Worker(job, torch.device(device), ThreadGroup(rank, barrier, outboxes))
            training = worker.run()
            return list(worker.held.gathered_blocks()), training
        except BaseException:
            barrier.abort()
            raise

    with ThreadPoolExecutor(workers) as pool:
        results = [pool.submit(work, rank) for rank in range(workers)]
    if errors := [error for result in results if (error := result.exception())]:
        raise min(errors, key=lambda error: isinstance(error, PeerLostError))
    blocks, training = results[0].result()
    return np.concatenate(blocks)[: job.prepared.words], training
