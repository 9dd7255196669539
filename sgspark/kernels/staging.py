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

    def as_arrays(self) -> Triples:
        return Triples(*(tensor.numpy() for tensor in self[:4]))


def stage(triples: Triples, device: torch.device) -> Staged:
    """On a CPU, the tensors share the memory of any arrays that are writable."""
    arrays = triples.trimmed()
    if device.type == "cuda":
        tensors = _copy_to_gpu(arrays, device)
    else:
        tensors = [torch.from_numpy(np.require(array, np.int32, ["C", "W"])) for array in arrays]
    return Staged._make([*tensors, int(np.diff(arrays.offsets).max(initial=0))])


def _copy_to_gpu(arrays: Triples, device: torch.device) -> list[torch.Tensor]:
    """One copy through pinned memory, on a stream of its own. Only this thread waits for it, and no kernel does."""
    torch.cuda.set_device(device)  # the current device is a thread's own
    sizes = [-(-array.size // 4) * 4 for array in arrays]  # Triton would compile anew for each pattern of alignments
    packed = torch.empty(sum(sizes), dtype=torch.int32, pin_memory=True)
    for array, room in zip(arrays, packed.split(sizes), strict=True):
        room.numpy()[: array.size] = array.ravel()
    with torch.cuda.stream(stream := torch.cuda.Stream(device)):
        packed = packed.to(device, non_blocking=True)
    stream.synchronize()
    packed.record_stream(torch.cuda.default_stream(device))  # its memory is not to be reused under a kernel
    return [room[: a.size].view(a.shape) for a, room in zip(arrays, packed.split(sizes), strict=True)]
