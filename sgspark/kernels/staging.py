"""Triples on a device, for the kernels that are written in PyTorch and Triton."""

from typing import NamedTuple

import numpy as np
import torch

from sgspark.data.triples import Triples


class Staged(NamedTuple):
    """The arrays of `Triples` as tensors, and the sizes that the host would otherwise have to wait for."""

    centers: torch.Tensor
    offsets: torch.Tensor  # from zero
    contexts: torch.Tensor
    negatives: torch.Tensor
    longest: int  # the most contexts of a triple

    @property
    def size(self) -> int:
        return len(self.centers)

    @property
    def pairs(self) -> int:
        return len(self.contexts)


def stage(triples: Triples, device: torch.device) -> Staged:
    """One copy through pinned memory, on a stream of its own. Only this thread waits for it, and no kernel does."""
    arrays, is_gpu = triples.trimmed(), device.type == "cuda"
    if is_gpu:
        torch.cuda.set_device(device)  # the current device is a thread's own
    sizes = [-(-array.size // 4) * 4 for array in arrays]  # Triton would compile anew for each pattern of alignments
    packed = torch.empty(sum(sizes), dtype=torch.int32, pin_memory=is_gpu)
    for array, room in zip(arrays, packed.split(sizes), strict=True):
        room.numpy()[: array.size] = array.ravel()
    if is_gpu:
        with torch.cuda.stream(stream := torch.cuda.Stream(device)):
            packed = packed.to(device, non_blocking=True)
        stream.synchronize()
        packed.record_stream(torch.cuda.default_stream(device))  # its memory is not to be reused under a kernel
    tensors = [room[: a.size].view(a.shape) for a, room in zip(arrays, packed.split(sizes), strict=True)]
    return Staged._make([*tensors, int(np.diff(arrays.offsets).max(initial=0))])
