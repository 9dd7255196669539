"""The local engine's workers: one runs on a thread of this process, and several in processes of their own."""

import contextlib
import ctypes
import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent import futures
from multiprocessing import connection
from typing import Any

from sgspark.engines.protocol import GRACE_SECONDS, POLL_SECONDS, T, WorkerTask, naming_full_disk
from sgspark.errors import FrozenError, PeerLostError, SgsparkError
from sgspark.io import s3

# The kinds of message from a worker's process
GATHER, RESULT, ERROR = "gather", "result", "error"


def run_worker_here(work: Callable[[WorkerTask], T], task: WorkerTask | None = None) -> T:
    (result,) = naming_full_disk(lambda: [work(task or WorkerTask(0, workers=1, place=socket.gethostname()))])()
    return result


def run_watched(work: Callable[[], T], watch: Callable[[], None] | None) -> T:
    """The result of `work`, which runs on another thread so that an error from `watch`, or Ctrl-C, can stop it."""
    if not watch:
        return work()
    result: futures.Future[T] = futures.Future()

    def run() -> None:
        try:
            done = work()
        except BaseException as error:
            result.set_exception(error)
        else:
            result.set_result(done)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        while futures.wait([result], POLL_SECONDS).not_done:
            watch()
    except BaseException as error:
        # The thread exits at its next line of Python, and cleans up as it would after Ctrl-C.
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident or 0), ctypes.py_object(SystemExit))
        is_stalled = isinstance(error, SgsparkError)
        thread.join(GRACE_SECONDS if is_stalled else None)
        if thread.is_alive():
            raise FrozenError(f"{error}: run again, to go on from the last checkpoint") from None
        raise
    return result.result()


def run_in_processes(work: Callable[[WorkerTask], T], workers: int, watch: Callable[[], None] | None) -> list[T]:
    """This process relays the workers' `all_gather`, over private pipes."""
    with contextlib.ExitStack() as stack:
        pipes = [stack.enter_context(_worker_process()) for _ in range(workers)]
        for rank, pipe in enumerate(pipes):
            _send(pipe, (work, {"number": rank, "workers": workers, "place": socket.gethostname()}))
        results: dict[int, T] = {}
        gathered: dict[int, str] = {}
        errors: list[SgsparkError] = []
        running, deadline = dict(enumerate(pipes)), float("inf")
        while running and time.monotonic() < deadline:
            ready = connection.wait(list(running.values()), POLL_SECONDS)
            for rank in [rank for rank, pipe in running.items() if pipe in ready]:
                kind, content = _receive(pipes[rank], rank)
                if kind == GATHER:
                    gathered[rank] = content
                    continue
                del running[rank]
                if kind == RESULT:
                    results[rank] = content
                else:
                    errors.append(content)
                    deadline = min(deadline, time.monotonic() + GRACE_SECONDS)  # the cause may be reported second
            if len(gathered) == workers:
                messages = [gathered.pop(rank) for rank in range(workers)]
                for pipe in pipes:
                    _send(pipe, messages)
            if watch:
                watch()
    if errors:  # prefer the cause to the errors of workers that only lost a peer
        raise min(errors, key=lambda error: isinstance(error, PeerLostError))
    return [results[rank] for rank in range(workers)]


def run_in_child(work: Callable[[WorkerTask], T], task: WorkerTask) -> T:
    """`work(task)` in a new process, so that nothing which it loads stays in this one."""
    with _worker_process() as pipe:
        _send(pipe, (work, {name: value for name, value in vars(task).items() if name != "all_gather"}))
        while True:
            kind, content = _receive(pipe, task.number)
            if kind == RESULT:
                return content
            if kind == ERROR:
                raise content
            _send(pipe, task.all_gather(content))


def _send(pipe: connection.Connection, message: Any) -> None:
    with contextlib.suppress(OSError):  # the worker's death is seen at the next read
        pipe.send(message)


def _receive(pipe: connection.Connection, rank: int) -> tuple[str, Any]:
    try:
        return pipe.recv()
    except (EOFError, OSError):
        return ERROR, SgsparkError(f"worker {rank} died, perhaps for lack of memory: run again")


@contextlib.contextmanager
def _worker_process() -> Iterator[connection.Connection]:
    """Not by `multiprocessing`, which would run the user's main script again in each worker.

    Workers import from the driver's path alone: -P keeps the files of the current folder from hiding any module.
    """
    ours, theirs = connection.Pipe()
    command = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve({theirs.fileno()})"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), s3.KEYS_VARIABLE: s3.keys_for_tasks() or ""}
    with theirs:
        process = subprocess.Popen(
            command, stdin=subprocess.PIPE, env=environment, pass_fds=[theirs.fileno()], start_new_session=True
        )
    with ours, process:
        try:
            yield ours
        finally:
            process.kill()


def serve(descriptor: int) -> None:
    """The main function of a worker's process."""

    def exit_with_driver() -> None:
        os.read(sys.stdin.fileno(), 1)
        os._exit(1)

    def all_gather(message: str) -> list[str]:
        pipe.send((GATHER, message))
        return pipe.recv()

    threading.Thread(target=exit_with_driver, daemon=True).start()
    pipe = connection.Connection(descriptor)
    work, fields = pipe.recv()
    task = WorkerTask(**fields, all_gather=all_gather)
    try:
        pipe.send((RESULT, run_worker_here(work, task)))
    except SgsparkError as error:
        pipe.send((ERROR, error))
    except Exception as error:
        pipe.send((ERROR, SgsparkError(f"worker {task.number} failed: {error!r:.300}")))
