"""The workers of one run. They exchange tensors only: torch's object collectives unpickle what peers send."""

import contextlib
import os
import socket
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import timedelta

import psutil
import torch
import torch.distributed as dist

from sgspark.errors import PeerLostError, SgsparkError


@dataclass(frozen=True)
class Group:
    rank: int = 0
    size: int = 1

    def sum(self, tensor: torch.Tensor) -> torch.Tensor:
        """Replace `tensor` with its sum over the workers, all of whom must call this with the same shape."""
        if self.size > 1:
            try:
                dist.all_reduce(tensor)
            except RuntimeError as error:
                cause = str(error).splitlines()[0]
                raise PeerLostError(f"worker {self.rank} lost touch with the others ({cause}): run again") from None
        return tensor


@contextlib.contextmanager
def join(
    rank: int, size: int, address: str, gather: Callable[[str], list[str]], device: torch.device, timeout: float
) -> Iterator[Group]:
    """Meet the other workers, listening on `address` alone. `gather` trades a string with each of them, by rank."""
    if size == 1:
        yield Group()
        return
    if device.type == "cuda":
        torch.cuda.set_device(device)
    port, listener = 0, None
    if rank == 0:  # given only an address, the store would listen on every interface
        server = socket.create_server((address, 0), family=socket.AF_INET6 if ":" in address else socket.AF_INET)
        port, listener = server.getsockname()[1], server.detach()
    host, _, port_text = gather(f"{address} {port}")[0].partition(" ")
    limit = timedelta(seconds=timeout)
    store = dist.TCPStore(host, int(port_text), size, rank == 0, limit, master_listen_fd=listener)
    # Left alone, Gloo binds to whatever the host's name resolves to. Spark reuses this process, so undo the change.
    interface = _interface_of(address)
    ours = {"GLOO_SOCKET_IFNAME": interface, "NCCL_SOCKET_IFNAME": f"={interface}"}
    ours = {name: value for name, value in ours.items() if name not in os.environ}
    os.environ.update(ours)
    try:
        backend = "nccl" if device.type == "cuda" else "gloo"
        dist.init_process_group(backend, store=store, rank=rank, world_size=size, timeout=limit)
        yield Group(rank, size)
    except BaseException:
        if device.type == "cuda" and dist.is_initialized():  # an orderly end would wait for peers that wait for us
            dist.distributed_c10d._abort_process_group()
        raise
    finally:
        if dist.is_initialized():
            dist.destroy_process_group()
        for name in ours:
            del os.environ[name]


def _interface_of(address: str) -> str:
    interfaces = psutil.net_if_addrs()
    for name, entries in interfaces.items():
        if any(entry.address == address for entry in entries):
            return name
    raise SgsparkError(f"no network interface of this executor has its address {address}: set SPARK_LOCAL_IP there")
