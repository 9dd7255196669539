"""The neighbour search in PyTorch, for an executor's GPU. It runs on any device, and is tested on the CPU."""

from collections.abc import Callable

import numpy as np
import torch

from sgspark.errors import InputError
from sgspark.io.location import size_text
from sgspark.option_names import option
from sgspark.search.exact import BANNED, Neighbors, Search

BLOCK_SCORES = 1 << 28  # a gigabyte


class DeviceSearch(Search):
    def __init__(
        self, vectors: np.ndarray, candidates: np.ndarray | None, biases: np.ndarray | None, device: torch.device
    ) -> None:
        super().__init__(vectors, candidates, biases)
        try:
            self.on_device = torch.tensor(self.vectors, device=device)
        except torch.OutOfMemoryError:
            size = size_text(self.vectors.nbytes)
            raise InputError(
                f"the candidates take {size}, more than the GPU has free: give {option('device', 'cpu')}"
            ) from None
        self._biases = torch.tensor(np.float32(0) if self.biases is None else self.biases, device=device)
        if self.biases is None:
            self.on_device *= torch.tensor(self.scales, device=device)[:, None]

    def in_blocks(self, answer: Callable[[slice], None], queries: int, k: int) -> None:
        step = max(1, BLOCK_SCORES // len(self.vectors))
        for start in range(0, queries, step):
            answer(slice(start, start + step))

    def top(self, queries: np.ndarray, k: int, banned_queries: np.ndarray, banned_places: np.ndarray) -> Neighbors:
        asked, *banned = (
            torch.tensor(a, device=self.on_device.device) for a in (queries, banned_queries, banned_places)
        )
        scores = torch.addmm(self._biases, asked, self.on_device.T)
        scores[tuple(banned)] = float(BANNED)
        best, places = scores.topk(min(k + 1, scores.shape[1]))
        # topk breaks ties in any order, so a query whose k-th score ties with the next is sorted in full.
        for query in (best[:, k - 1 : k] == best[:, k:]).nonzero()[:, 0].tolist():
            places[query, :k] = scores[query].argsort(descending=True, stable=True)[:k]
        places = places[:, :k].sort().values
        best, order = scores.gather(1, places).sort(descending=True, stable=True)
        return Neighbors(places.gather(1, order).cpu().numpy(), best.cpu().numpy())
