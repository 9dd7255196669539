"""The largest process from text to export, as a share of the model. It exits with 1 if any holds over a third.

python -m benchmarks.memory --words 10000000 --workers 8 [--retrain]

Spark runs on this machine, with a slot for each worker. Memory is the resident size, with mapped files.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.corpora import write_wide
from benchmarks.measure import measure
from sgspark.training.memory import model_bytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--words", type=int, default=10_000_000)
    parser.add_argument("--dim", type=int, default=100)
    parser.add_argument("--workers", type=int, default=8)
    parser.add_argument("--retrain", action="store_true", help="make a store's first version, and then a warm start")
    options = parser.parse_args()
    size, largest = model_bytes(options.words, options.dim), 0
    with tempfile.TemporaryDirectory() as scratch:
        corpus, model = Path(scratch, "corpus.txt"), Path(scratch, "model")
        write_wide(corpus, options.words)
        flags = ["--dim", options.dim, "--min-count", 1, "--epochs", 2, "--shards", "tokens", "--device", "cpu"]
        flags += ["--workers", options.workers, "--master", f"local[{options.workers}]", "--set", "run.threads=1"]
        commands = [["train", corpus, "-o", model, *flags]]
        if options.retrain:
            commands = [["retrain", corpus, "--store", model, "--run-id", night, *flags] for night in "12"]
        for command in (*commands, ["export", model, "-o", Path(scratch, "vectors.parquet"), "--format", "parquet"]):
            run = measure([sys.executable, "-m", "sgspark", *command])
            print(*(f"{seconds:6.0f} s  {line}" for seconds, line in run.lines), sep="", end="")
            peaks = {name: peak for name, peak in run.memory.items() if name != "all"}
            shares = (f"{name} {peak / 1e9:.2f} GB ({peak / size:.0%})" for name, peak in peaks.items())
            print(f"{command[0]} of {size / 1e9:.1f} GB in {run.seconds:.0f} s:", *shares, sep="   ", flush=True)
            largest = max(largest, *peaks.values())
    sys.exit(largest > size / 3)


if __name__ == "__main__":
    main()
