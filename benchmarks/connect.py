"""Time `train` on a DataFrame of a Spark Connect session, and on text in memory, against the same text as a file.

    python -m benchmarks.connect corpus.txt [--workers 2] [--set epochs=1]

Each is a whole process on this machine's cores. The server is up before its client is timed, but has run no job. The
file's run starts its own Spark, so the server's start is shown too, and added in the ratio that must stay under 1.5.
The time to load the text into memory is left out.
"""

import argparse
import contextlib
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from benchmarks.measure import measure
from sgspark.machine import usable_cores

TARGET = 1.5
ROOT = Path(__file__).parents[1]
START_SECONDS = 120
CLIENT = """
import json, sys, time, sgspark
corpus, output, settings, source = sys.argv[1:]
started = time.perf_counter()
if source == "Token lists":
    corpus = [line.split() for line in open(corpus)]
elif source == "A pandas series":
    import pandas
    corpus = pandas.Series(list(open(corpus)))
elif source:
    from pyspark.sql import SparkSession
    corpus = SparkSession.builder.remote(source).getOrCreate().read.text(corpus)
loading = 0 if source.startswith("sc:") else time.perf_counter() - started
print(sgspark.train(corpus, output, **json.loads(settings)).card.corpus.tokens, loading)
"""


@contextlib.contextmanager
def connect_server(master: str, folder: Path, settings: Mapping[str, str] | None = None) -> Iterator[str]:
    """Run the server that comes with PySpark, on loopback and in `folder`, and give its address. Tests use it too."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    conf = {"spark.connect.grpc.binding.address": "127.0.0.1", "spark.connect.grpc.binding.port": port}
    conf |= {
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.log.level": "WARN",
        **(settings or {}),
    }
    command = [str(Path(sys.executable).with_name("spark-submit")), "--master", master]
    command += [word for key, value in conf.items() for word in ("--conf", f"{key}={value}")]
    command += ["--class", "org.apache.spark.sql.connect.service.SparkConnectServer"]
    python = {"PYSPARK_PYTHON": sys.executable, "PYSPARK_DRIVER_PYTHON": sys.executable, "PYTHONPATH": str(ROOT)}
    environment = {name: value for name, value in os.environ.items() if name != "SPARK_REMOTE"}
    environment |= python | {"SPARK_LOCAL_IP": "127.0.0.1"}
    with (log := folder / "server.log").open("w") as file:
        server = subprocess.Popen(command, cwd=folder, env=environment, stdout=file, stderr=file)
    try:
        deadline = time.monotonic() + START_SECONDS
        while not _is_listening(port):
            if server.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"the Connect server did not start:\n{log.read_text()}")
            time.sleep(0.1)
        yield f"sc://127.0.0.1:{port}"
    finally:
        server.terminate()
        server.wait()


def _is_listening(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--set", action="append", default=[], metavar="KEYWORD=VALUE", help="for `sgspark.train`")
    options = parser.parse_args()
    settings = json.dumps({"workers": options.workers} | dict(pair.split("=", 1) for pair in options.set))

    def train(output: Path, source: str = "") -> tuple[float, str]:
        run = measure([sys.executable, "-c", CLIENT, options.corpus.resolve(), output, settings, source])
        tokens, loading = run.lines[-1][1].split()
        return run.seconds - float(loading), tokens

    with tempfile.TemporaryDirectory() as scratch:
        file_seconds, file_tokens = train(Path(scratch, "file"))
        in_memory = {source: train(Path(scratch, source), source)[0] for source in ("A pandas series", "Token lists")}
        started = time.perf_counter()
        with connect_server(f"local[{max(usable_cores(), options.workers)}]", Path(scratch)) as address:
            start_seconds = time.perf_counter() - started
            seconds, tokens = train(Path(scratch, "connect"), address)
    if tokens != file_tokens:
        sys.exit(f"Connect read {tokens} tokens, and the file gave {file_tokens}")
    ratio = (start_seconds + seconds) / file_seconds
    print(f"File                             {file_seconds:6.1f} s")
    for source, taken in in_memory.items():
        print(f"{source:32} {taken:6.1f} s  {taken / file_seconds:.2f}x")
    print(f"Connect                          {seconds:6.1f} s  {seconds / file_seconds:.2f}x")
    print(f"Connect, with its server's start {start_seconds + seconds:6.1f} s  {ratio:.2f}x  (target {TARGET}x)")
    sys.exit(max(ratio, max(in_memory.values()) / file_seconds) > TARGET)


if __name__ == "__main__":
    main()
