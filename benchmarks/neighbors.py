"""`neighbors --approximate` against exact search, as whole processes, on a trained model's most frequent words.

    python -m benchmarks.neighbors MODEL --sizes 100000 1000000

Each size is an even sample of the largest. Exact search is timed on a sample of the words, on all cores, and scaled up.
"""

import argparse
import dataclasses
import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import sgspark
from benchmarks.measure import measure

K, EXACT_QUERIES = 10, 4096


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--sizes", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--score", default="cosine")
    options = parser.parse_args()
    whole = sgspark.load(options.model).as_trained
    assert whole.output_vectors is not None
    for size in options.sizes:
        card = dataclasses.replace(whole.card, words=size)
        rows = np.arange(size) * max(options.sizes) // size  # frequent words alone would be easier to search
        model = sgspark.Embeddings(whole.vocabulary.take(rows), whole.vectors[rows], whole.output_vectors[rows], card)
        ranker, started = model.ranker(options.score), time.perf_counter()
        ranker.of_rows(np.linspace(0, size - 1, EXACT_QUERIES).astype(int), K)
        exact = (time.perf_counter() - started) * size / EXACT_QUERIES
        with tempfile.TemporaryDirectory() as scratch:
            model.save(folder := Path(scratch, "model"))
            flags = ["-o", table := Path(scratch, "table"), "-k", K, "--score", options.score, "--approximate"]
            seconds = measure(
                [sys.executable, "-m", "sgspark", "neighbors", folder, *flags, "--master=local[*]"]
            ).seconds
            recall = json.loads((table / "_neighbors.json").read_text())["recall"]
        print(
            f"{size:,} words: {seconds:.1f} s at recall {recall}; exact {exact:.0f} s ({exact / seconds:.1f}x)",
            flush=True,
        )


if __name__ == "__main__":
    main()
