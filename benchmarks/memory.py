"""A worker's peak memory on a large vocabulary, against its budget: 2.5 times the two padded matrices, plus 1 GB.

python -m benchmarks.memory --words 2000000
"""

import argparse
import sys
import tempfile
from pathlib import Path

import sgspark
from benchmarks.corpora import write_wide
from sgspark.padding import row_stride


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--words", type=int, default=2_000_000)
    parser.add_argument("--dim", type=int, default=100)
    options = parser.parse_args()
    matrices = 2 * 4 * options.words * row_stride(options.dim)
    budget, worst = 2.5 * matrices + 1e9, 0
    print(f"{options.words:,} words: matrices {matrices / 1e9:.2f} GB, budget {budget / 1e9:.2f} GB")
    with tempfile.TemporaryDirectory() as scratch:
        corpus, model = Path(scratch, "corpus.txt"), Path(scratch, "model")
        write_wide(corpus, options.words)
        for workers in (1, 2):
            settings = {"dim": options.dim, "min_count": 1, "epochs": 2, "workers": workers, "device": "cpu"}
            training = sgspark.train(corpus, model, config=settings, overwrite=True, quiet=True).card.training
            print(f"{training.describe()}: peak {training.peak_memory / 1e9:.2f} GB, {training.seconds:.0f} s")
            worst = max(worst, training.peak_memory)
    sys.exit(worst > budget)


if __name__ == "__main__":
    main()
