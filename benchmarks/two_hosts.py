"""Two workers in network namespaces of their own, with a delay each way, against the same two on loopback.

    sudo python -m benchmarks.two_hosts PREPARED --delay-ms 1

It needs Linux, `ip` and `iptables`. Packets wait in a netfilter queue, since not every kernel has netem. The threads
that release them share the workers' cores.
"""

import argparse
import collections
import contextlib
import ctypes
import multiprocessing
import os
import select
import socket
import struct
import subprocess
import time
from collections.abc import Iterator

import torch

from benchmarks.workers import open_job
from sgspark.engines.protocol import LOOPBACK
from sgspark.training.group import join
from sgspark.training.job import Job
from sgspark.training.worker import Worker

HOSTS = [f"sgspark-{os.getpid()}-{rank}" for rank in range(2)]
ADDRESSES = ["192.0.2.1", "192.0.2.2"]  # reserved for examples, and reachable only inside the namespaces
# From linux/netfilter/nfnetlink_queue.h
NETLINK_NETFILTER, PACKET, CONFIG, VERDICT_BATCH = 12, 0x300, 0x302, 0x303
SO_RCVBUFFORCE, WHOLE_SEGMENTS, ACCEPT = 33, 4, 1


@contextlib.contextmanager
def linked_hosts() -> Iterator[None]:
    def run(command: str) -> None:
        subprocess.run(command.split(), check=True)

    with contextlib.ExitStack() as stack:
        for host in HOSTS:
            run(f"ip netns add {host}")
            stack.callback(run, f"ip netns delete {host}")
        run(f"ip link add link0 netns {HOSTS[0]} type veth peer link0 netns {HOSTS[1]}")
        for host, address in zip(HOSTS, ADDRESSES, strict=True):
            run(f"ip -n {host} address add {address}/24 dev link0")
            run(f"ip -n {host} link set link0 mtu 9000 up")
            run(f"ip -n {host} link set lo up")
            run(f"ip netns exec {host} iptables -A INPUT -i link0 -j NFQUEUE")
        yield


def enter(host: str) -> None:
    with open(f"/run/netns/{host}") as namespace:  # noqa: PTH123
        if ctypes.CDLL(None).setns(namespace.fileno(), 0):
            raise OSError(f"cannot enter {host}")


def delay_packets(host: str, seconds: float) -> None:
    enter(host)
    queue = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_NETFILTER)
    queue.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 1 << 26)
    os.nice(-20)

    def send(kind: int, *attributes: tuple[int, bytes]) -> None:
        body = b"".join(struct.pack("HH", 4 + len(v), name) + v + bytes(-len(v) % 4) for name, v in attributes)
        queue.send(struct.pack("IHHII4x", 20 + len(body), kind, 1, 0, 0) + body)

    bind, headers_only, length = b"\1\0\0\0", struct.pack(">IB", 0, 1), struct.pack(">I", 1 << 16)
    flags = struct.pack(">I", WHOLE_SEGMENTS)
    send(CONFIG, (1, bind), (2, headers_only), (3, length), (4, flags), (5, flags))
    waiting: collections.deque[tuple[float, bytes]] = collections.deque()
    while True:
        if select.select([queue], [], [], max(0, waiting[0][0] - time.monotonic()) if waiting else None)[0]:
            message = queue.recv(4096)
            if struct.unpack_from("4xH", message) == (PACKET,):
                waiting.append((time.monotonic() + seconds, message[24:28]))
        due = None
        while waiting and waiting[0][0] <= time.monotonic():
            due = waiting.popleft()[1]
        if due:
            send(VERDICT_BATCH, (2, struct.pack(">I", ACCEPT) + due))


def train(job: Job, apart: bool) -> float:
    """The seconds that training takes."""
    context = multiprocessing.get_context("fork")
    first_address, result = context.SimpleQueue(), context.SimpleQueue()

    def work(rank: int) -> None:
        def gather(message: str) -> list[str]:
            if rank == 0:
                first_address.put(message)
            return [first_address.get() if rank else message]

        if apart:
            enter(HOSTS[rank])
        with join(rank, 2, ADDRESSES[rank] if apart else LOOPBACK, gather, torch.device("cpu"), 60) as group:
            result.put(Worker(job, torch.device("cpu"), group).run().seconds)

    workers = [context.Process(target=work, args=[rank]) for rank in range(2)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    if any(worker.exitcode for worker in workers):
        raise SystemExit("a worker failed")
    return result.get()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("prepared")
    parser.add_argument("--delay-ms", type=float, default=1)
    options = parser.parse_args()
    job = open_job(options.prepared, {})
    with linked_hosts(), contextlib.ExitStack() as stack:
        for host in HOSTS:
            delay = multiprocessing.get_context("fork").Process(
                target=delay_packets, args=[host, options.delay_ms / 1e3]
            )
            delay.start()
            stack.callback(delay.kill)
        apart = train(job, apart=True)
    together = train(job, apart=False)
    print(f"loopback {together:.1f} s, {options.delay_ms:g} ms each way {apart:.1f} s ({apart / together - 1:+.1%})")


if __name__ == "__main__":
    main()
