"""How much longer training takes when every storage call takes 100 ms more. It exits with 1 if that is over 5%.

    python -m benchmarks.slow_storage corpus.txt
    python -m benchmarks.slow_storage corpus.txt --set shards=tokens --set workers=2 --set averaging.hot_rows=4096

The shards, the checkpoints and the status are on an S3 server on this machine (moto, from the `dev` extra), which holds
each request back. Runs with and without the delay take turns. The time is the workers' own, from their first round to
their last checkpoint's arrival: it leaves out their start and the saving of the model.
"""

import argparse
import contextlib
import logging
import multiprocessing
import os
import statistics
import sys
import time
from collections.abc import Iterator
from typing import Any

import pyarrow.fs

import sgspark

BUCKET = "s3://benchmark"
MOST_SLOWDOWN = 1.05


def serve(port: Any, delay: Any) -> None:
    from moto.server import DomainDispatcherApplication, create_backend_app
    from werkzeug.serving import make_server

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    s3 = DomainDispatcherApplication(create_backend_app)

    def delayed(*request: Any) -> Any:
        time.sleep(delay.value)
        return s3(*request)

    server = make_server("127.0.0.1", 0, delayed, threaded=True)
    port.put(server.port)
    server.serve_forever()


@contextlib.contextmanager
def local_bucket() -> Iterator[Any]:
    """Gives the server's delay in seconds, as a shared value."""
    context = multiprocessing.get_context("spawn")
    port, delay = context.Queue(), context.Value("d", 0.0)
    os.environ |= {"AWS_ACCESS_KEY_ID": "testing", "AWS_SECRET_ACCESS_KEY": "testing", "AWS_REGION": "us-east-1"}
    os.environ |= {"AWS_EC2_METADATA_DISABLED": "true", "NO_PROXY": "127.0.0.1"}
    os.environ["MOTO_S3_DEFAULT_KEY_BUFFER_SIZE"] = str(1 << 30)  # or else it would keep large objects on disk
    (server := context.Process(target=serve, args=(port, delay), daemon=True)).start()
    try:
        endpoint = os.environ["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{port.get(timeout=60)}"
        s3 = pyarrow.fs.S3FileSystem(endpoint_override=endpoint, region="us-east-1", allow_bucket_creation=True)
        s3.create_dir(BUCKET.removeprefix("s3://"))
        yield delay
    finally:
        server.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus")
    parser.add_argument("--delay", type=float, default=0.1, help="in seconds")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--set", action="append", default=[], metavar="SETTING=VALUE")
    options = parser.parse_args()
    settings = {"run.engine": "local", "run.threads": "1"} | dict(item.split("=", 1) for item in options.set)
    seconds: dict[float, list[float]] = {0: [], options.delay: []}
    with local_bucket() as delay:
        sgspark.prepare(options.corpus, f"{BUCKET}/prepared", config=settings, quiet=True)
        for run, delay.value in enumerate([*seconds] * options.repeats):
            card = sgspark.train(f"{BUCKET}/prepared", f"{BUCKET}/model-{run}", config=settings, quiet=True).card
            seconds[delay.value].append(card.training.seconds)
            print(
                f"{delay.value * 1000:4.0f} ms: trained in {card.training.seconds:.2f} s, "
                f"{card.training.kernel_seconds:.2f} s in the kernel and {card.training.checkpoint_seconds:.2f} s in "
                f"checkpoints; {card.stage_seconds['Training']:.2f} s with the start and the saving",
                flush=True,
            )
    without, with_delay = map(statistics.median, seconds.values())
    print(f"Training takes {with_delay / without - 1:+.1%} longer, against at most {MOST_SLOWDOWN - 1:.0%}")
    sys.exit(with_delay > MOST_SLOWDOWN * without)


if __name__ == "__main__":
    main()
