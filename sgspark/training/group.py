"""The workers of one run. They exchange tensors only: torch's object collectives unpickle what peers send."""

import contextlib
import os
import socket
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import psutil
import torch
import torch.distributed as dist

from sgspark.errors import PeerLostError, SgsparkError

WIRE_TYPE = torch.bfloat16  # of rows and their changes, between workers


@dataclass
class Group:
    """All workers must make the same calls, in the same order."""

    rank: int = 0
    size: int = 1
    timeout: timedelta | None = None
    sent_bytes: int = 0  # by this worker, to the others
    _background: Any = None  # a second set of connections, so that a long transfer holds up no merge

    def sum(self, values: torch.Tensor) -> torch.Tensor:
        """The workers' sum of a vector. It takes two trips however many they are, where Gloo's ring takes two each."""
        if self.size == 1:
            return values
        padded = torch.nn.functional.pad(values, (0, -len(values) % self.size)).view(self.size, -1)
        return self.share(self.exchange(padded, torch.empty_like(padded)).sum(0)).flatten()[: len(values)]

    def share(self, tensor: torch.Tensor) -> torch.Tensor:
        """Every worker's `tensor`, by rank."""
        copies = torch.stack([tensor] * self.size)
        return self.exchange(copies, torch.empty_like(copies)) if self.size > 1 else copies

    def gather(self, rows: torch.Tensor) -> torch.Tensor:
        """`share`, to the first worker alone."""
        count = 0 if self.rank else len(rows)
        received = rows.new_empty((self.size * count, *rows.shape[1:]))
        self.exchange(rows, received, [len(rows)] + [0] * (self.size - 1), [count] * self.size)
        return received.unflatten(0, (self.size, count))

    def exchange(
        self,
        sent: torch.Tensor,
        received: torch.Tensor,
        sent_rows: Sequence[int] | None = None,
        received_rows: Sequence[int] | None = None,
    ) -> torch.Tensor:
        """Send each worker its run of `sent`, and fill `received` with theirs. By default the runs are equal."""
        self.start_exchange(sent, received, sent_rows, received_rows, in_background=False)()
        return received

    def start_exchange(
        self,
        sent: torch.Tensor,
        received: torch.Tensor,
        sent_rows: Sequence[int] | None,
        received_rows: Sequence[int] | None,
        in_background: bool = True,
    ) -> Callable[[], object]:
        """Returns a function that waits for the end of the exchange. Until then, neither tensor may be used."""
        self.sent_bytes += sent[len(sent) // self.size if sent_rows is None else sent_rows[self.rank] :].nbytes
        with self._naming_lost_peers():
            finish = self._transfer(sent, received, sent_rows, received_rows, in_background)

        def wait() -> None:
            with self._naming_lost_peers():
                finish()

        return wait

    def _transfer(
        self,
        sent: torch.Tensor,
        received: torch.Tensor,
        sent_rows: Sequence[int] | None,
        received_rows: Sequence[int] | None,
        in_background: bool,
    ) -> Callable[[], object]:
        if in_background and self._background is None:
            self._background = dist.new_group(timeout=self.timeout)
        connections = self._background if in_background else None
        return dist.all_to_all_single(received, sent, received_rows, sent_rows, connections, async_op=True).wait

    @contextlib.contextmanager
    def _naming_lost_peers(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            cause = str(error).partition("\n")[0]
            raise PeerLostError(f"worker {self.rank} lost touch with the others ({cause}): run again") from None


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
        yield Group(rank, size, limit)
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
