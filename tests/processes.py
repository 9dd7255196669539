"""Starting, watching and ending the processes of a test."""

import contextlib
import ipaddress
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[1]
BIN = Path(sys.executable).parent
SGSPARK = [sys.executable, "-m", "sgspark"]


def submit(job, *arguments, spark=""):
    """A spark-submit command, with the options `spark`."""
    return [BIN / "spark-submit", *spark.split(), ROOT / f"jobs/{job}.py", *arguments]


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class Run:
    """A command, started as from a shell in which this environment is active, with its log in a file."""

    def __init__(self, command, log, **environment):
        shell = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}", "SPARK_LOCAL_IP": "127.0.0.1"} | environment
        shell = {name: value for name, value in shell.items() if value is not None}
        with log.open("w") as file:
            self.process = psutil.Popen(command, env=shell, stdin=subprocess.DEVNULL, stdout=file, stderr=file)
        self._log, self._seen, self.addresses = log, {self.process}, set()

    @property
    def log(self):
        return self._log.read_text()

    def family(self):
        """The living among the process and every descendant that it has been seen to have."""
        with contextlib.suppress(psutil.Error):
            self._seen |= set(self.process.children(recursive=True))
        return [member for member in self._seen if is_alive(member)]

    def trainers(self):
        """Those of the family that have loaded PyTorch."""
        found = []
        for member in self.family():
            with contextlib.suppress(OSError):
                if "libtorch" in Path(f"/proc/{member.pid}/maps").read_text():
                    found.append(member)
        return sorted(found, key=lambda member: member.pid)

    def finish(self):
        """Wait for the end, noting the addresses listened on, and check that no orphan is left. Returns the code."""
        while self.process.poll() is None:
            for member in self.family():
                with contextlib.suppress(psutil.Error):
                    listening = (link.laddr.ip for link in member.net_connections() if link.status == "LISTEN")
                    self.addresses |= {ipaddress.ip_address(ip.removeprefix("::ffff:")) for ip in listening}
            time.sleep(0.2)
        wait_for(lambda: not self.family(), 30)
        return self.process.returncode

    def end(self):
        for member in self.family():
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()
        self.process.wait()
