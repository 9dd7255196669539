"""A worker's peak memory on a large vocabulary, against its budget: 2.5 times the two padded matrices, plus 1 GB.

python -m benchmarks.memory --words 2000000
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np

import sgspark
from sgspark.padding import row_stride


def write_corpus(file: Path, words: int) -> None:
    """Every word twice, among as many tokens again with Zipf's frequencies."""
    random = np.random.default_rng(0)
    frequent = (words ** random.random(2 * words)).astype(np.int64) - 1
    ids = random.permutation(np.concatenate([np.arange(words), np.arange(words), frequent]))
    with file.open("w") as text:
        text.writelines(" ".join(f"w{i}" for i in line) + "\n" for line in np.array_split(ids, len(ids) // 20))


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
        write_corpus(corpus, options.words)
        for workers in (1, 2):
            settings = {"dim": options.dim, "min_count": 1, "epochs": 2, "workers": workers, "device": "cpu"}
            training = sgspark.train(corpus, model, config=settings, overwrite=True, quiet=True).card.training
            print(f"{training.describe()}: peak {training.peak_memory / 1e9:.2f} GB, {training.seconds:.0f} s")
            worst = max(worst, training.peak_memory)
    sys.exit(worst > budget)


if __name__ == "__main__":
    main()
