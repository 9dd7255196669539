"""A stand-in for an H100, on which the code for GPUs runs with a CPU build of PyTorch.

Its tensors hold their data on the CPU, and say that they are on `cuda`. As on a real GPU, they refuse to meet a CPU
tensor or to become NumPy arrays. It counts the calls at which the host would wait. It proves nothing about speed,
streams or the Triton kernel's own code, whose launches go to the CPU's kernel.
"""

import collections
import contextlib
import threading
from types import SimpleNamespace
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode

from sgspark.data.triples import Triples
from sgspark.kernels import cpu
from sgspark.kernels.weights import Weights

GPU = torch.device("cuda", 0)
H100 = {
    "major": 9,
    "multi_processor_count": 132,
    "max_threads_per_multi_processor": 2048,
    "shared_memory_per_multiprocessor": 228 << 10,
    "total_memory": 80 << 30,
}
WAITING = {"item", "tolist", "__float__", "__int__", "__bool__", "__index__", "nonzero", "unique_consecutive"}
WAITING |= {"linalg_qr", "linalg_eigh"}
INDEXING = {"__getitem__", "__setitem__"}


class OnGpu(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def record_stream(self, stream):
        pass


def tensors_in(value):
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in tensors_in(item)]
    return [value] if isinstance(value, torch.Tensor) else []


def marked(value):
    """In place, so that the result of an in-place operation is still its operand."""
    for tensor in tensors_in(value):
        tensor.__class__ = OnGpu
    return value


def on_host(tensor):
    """The same memory."""
    with torch._C.DisableTorchFunction():
        return tensor.as_subclass(torch.Tensor)


class Rules(TorchFunctionMode):
    def __init__(self, waits):
        super().__init__()
        self.waits = waits

    def __torch_function__(self, function, types, arguments=(), options=None):
        name, options = getattr(function, "__name__", ""), dict(options or {})
        options.pop("pin_memory", None)
        tensors = tensors_in([*arguments, *options.values()])
        uses_gpu = any(isinstance(tensor, OnGpu) for tensor in tensors)
        if name == "__get__" and uses_gpu and function.__self__.__name__ in ("device", "is_cuda"):
            return GPU if function.__self__.__name__ == "device" else True
        if name in ("to", "cpu"):
            return self._move(arguments[0], [*arguments[1:], *options.values()] if name == "to" else ["cpu"])
        if options.get("device") is not None and name != "device":
            wants_gpu = torch.device(options["device"]).type == "cuda"
            result = function(*arguments, **options | {"device": "cpu"})
            return marked(result) if wants_gpu else result
        if not uses_gpu or name == "copy_":
            return function(*arguments, **options)
        self._check(name, arguments, tensors)
        return marked(function(*arguments, **options))

    def _check(self, name, arguments, tensors):
        if name in ("numpy", "__array__"):
            raise TypeError("a tensor on the GPU cannot become a NumPy array")
        if name in INDEXING:
            if any(index.dtype == torch.bool for index in tensors_in(arguments[1])):
                self.waits["mask"] += 1
            if not isinstance(arguments[0], OnGpu):
                raise RuntimeError("a tensor on the CPU met one on the GPU, in indexing")
            tensors = tensors_in(arguments[2:])  # indices may be anywhere
        if any(not isinstance(tensor, OnGpu) and tensor.dim() for tensor in tensors):
            raise RuntimeError(f"a tensor on the CPU met one on the GPU, in {name}")
        if name in WAITING:
            self.waits[name] += 1

    def _move(self, tensor, targets):
        was_on_gpu = to_gpu = isinstance(tensor, OnGpu)
        dtype = tensor.dtype
        for target in targets:
            if isinstance(target, torch.Tensor):
                to_gpu, dtype = isinstance(target, OnGpu), target.dtype
            elif isinstance(target, torch.dtype):
                dtype = target
            elif isinstance(target, str | torch.device):
                to_gpu = torch.device(target).type == "cuda"
        if was_on_gpu and not to_gpu:
            self.waits["cpu"] += 1
        moved = on_host(tensor).to(dtype, copy=was_on_gpu != to_gpu)
        return marked(moved) if to_gpu else moved


class Launcher:
    """In place of the Triton kernel."""

    def __init__(self):
        self.grids = []

    def __getitem__(self, grid):
        self.grids.append(grid[0])
        return self._launch

    def _launch(self, *arguments, STRIDE, CBOW, **options):
        *tensors, start, stop, rate = arguments
        assert all(isinstance(tensor, OnGpu) and tensor.is_contiguous() for tensor in tensors)
        inputs, _, input_shares, _, _, *arrays, losses = map(on_host, tensors)
        triples = Triples(*(array.numpy() for array in arrays)).slice(start, stop)
        assert max(triples.centers.max(), triples.negatives.max(), triples.contexts.max()) < len(input_shares)
        matrices = inputs.as_strided((2, *inputs.shape), (inputs.numel(), STRIDE, 1))
        losses[0] += cpu.train(Weights(matrices, STRIDE), triples, rate, CBOW)
        return SimpleNamespace(n_regs=140, metadata=SimpleNamespace(shared=32 << 10))  # as compiled for sm_90


@contextlib.contextmanager
def stand_in_gpus(count=1):
    """On this thread, and on all that start meanwhile. Gives `waits` by name, and the `grids` that were launched."""
    waits, launcher, run = collections.Counter(), Launcher(), threading.Thread.run

    def run_under_rules(thread):
        with Rules(waits):
            run(thread)

    cuda = {
        "is_available": lambda: True,
        "device_count": lambda: count,
        "get_device_name": lambda device: "stand-in",
        "get_device_properties": lambda device: SimpleNamespace(**H100, uuid=f"GPU-{device.index}"),
        "stream": contextlib.nullcontext,
    } | {name: mock.Mock() for name in ("set_device", "Stream", "default_stream", "empty_cache")}
    with (
        mock.patch.multiple(torch.cuda, **cuda),
        mock.patch("sgspark.kernels.gpu.sgns", launcher),
        mock.patch.object(threading.Thread, "run", run_under_rules),
        Rules(waits),
    ):
        yield SimpleNamespace(waits=waits, grids=launcher.grids)
