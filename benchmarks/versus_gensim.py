"""Time sgspark beside gensim's `corpus_file` skip-gram, with the same settings and cores, and score both.

    python -m benchmarks.versus_gensim corpus.txt --pairs similarity/*.txt --analogies questions-words.txt

Each system runs as a whole process, from its imports to its saved vectors. gensim cannot tokenize, so it is given a
tokenized, uncompressed copy of the corpus, made off the clock. Run nothing else on the machine meanwhile.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import sgspark
from benchmarks.quality import add_quality_options, score
from sgspark.config import Config
from sgspark.data.paths import find_files
from sgspark.data.text import Split, read_lines
from sgspark.data.tokenizer import tokenize
from sgspark.spark.session import usable_cores

GENSIM = """
import json, sys
from gensim.models import Word2Vec
model = Word2Vec(**json.loads(sys.argv[1]))
model.wv.save_word2vec_format(sys.argv[2], binary=True)
print(model.total_train_time)
"""
FROM_PYTHON = "import json, sys, sgspark; sgspark.train(sys.argv[2:-2], sys.argv[-1], config=json.loads(sys.argv[1]))"


def write_tokenized(inputs: list[str], config: Config, target: Path) -> int:
    tokens = 0
    with target.open("w", encoding="utf-8") as file:
        for lines in read_lines([Split(found.location) for found in find_files(inputs)], config.input.encoding):
            block = tokenize(lines, config.tokenizer)
            words = pa.LargeListArray.from_arrays(block.offsets, block.words.take(block.ids).cast(pa.string()))
            file.writelines(f"{line}\n" for line in pc.binary_join(words, " ").to_pylist() if line)
            tokens += len(block.ids)
    return tokens


def timed(command: list[str], **environment: str) -> tuple[float, str]:
    started = time.perf_counter()
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    if result.returncode:
        sys.exit(f"{command[0]} failed:\n{result.stdout}{result.stderr}")
    return time.perf_counter() - started, result.stdout


def run_gensim(corpus: Path, config: Config) -> tuple[float, float, list[str], np.ndarray]:
    """The seconds of the process and of its training, and the words and vectors."""
    from gensim.models import KeyedVectors

    sampling, saved = config.sampling, corpus.with_suffix(".bin")
    arguments = {
        "corpus_file": str(corpus),
        "sg": 1,
        "workers": usable_cores(),
        "vector_size": config.training.dim,
        "alpha": config.training.learning_rate,
        "min_count": config.vocabulary.min_count,
        "max_final_vocab": config.vocabulary.max_size,
        "window": sampling.window,
        "negative": sampling.negatives,
        "ns_exponent": sampling.exponent,
        "sample": sampling.sample,
        "epochs": sampling.epochs,
    }
    seconds, training = timed([sys.executable, "-c", GENSIM, json.dumps(arguments), str(saved)])
    vectors = KeyedVectors.load_word2vec_format(saved, binary=True)
    return seconds, float(training), vectors.index_to_key, vectors.vectors


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("inputs", nargs="+")
    parser.add_argument("--set", action="append", default=[], metavar="SETTING=VALUE", help="for both systems")
    add_quality_options(parser)
    options = parser.parse_args()
    config = Config().updated(dict(item.split("=", 1) for item in options.set))
    command = [sys.executable, "-m", "sgspark", "train"]
    submit = shutil.which("spark-submit", path=Path(sys.executable).parent) or "spark-submit"
    arguments = [*options.inputs, *(f"--set={item}" for item in options.set)]
    settings = json.dumps(dict(item.split("=", 1) for item in options.set))
    runs = {
        "sgspark train, first run (compiles)": [*command, *arguments],
        "sgspark train": [*command, *arguments],
        "sgspark train --workers 2": [*command, *arguments, "--workers", "2"],
        "spark-submit jobs/train.py": [submit, str(Path(__file__).parents[1] / "jobs/train.py"), *arguments],
        "sgspark.train": [sys.executable, "-c", FROM_PYTHON, settings, *options.inputs],
    }

    with tempfile.TemporaryDirectory() as scratch:
        tokens = write_tokenized(options.inputs, config, Path(scratch, "corpus.txt"))
        print(f"{tokens:,} tokens, {config.sampling.epochs} epochs, {usable_cores()} cores\n")
        peer, peer_kernel, peer_words, peer_vectors = run_gensim(Path(scratch, "corpus.txt"), config)

        def show(name: str, seconds: float, kernel: float, words: list[str], vectors: np.ndarray) -> None:
            times = (
                f"process {seconds:6.1f} s {peer / seconds:5.1f}x   kernel {kernel:6.1f} s {peer_kernel / kernel:5.1f}x"
            )
            scores = (f"{measure} {value:.3f}" for measure, value in score(words, vectors, options).items())
            print(f"{name:36}{times}", *scores, sep="   ", flush=True)

        show("gensim", peer, peer_kernel, peer_words, peer_vectors)
        for number, (name, run) in enumerate(runs.items()):
            folder = f"{scratch}/model-{number}"
            seconds, _ = timed([*run, "-o", folder], NUMBA_CACHE_DIR=f"{scratch}/cache", PYSPARK_PYTHON=sys.executable)
            model = sgspark.load(folder)
            show(name, seconds, model.card.training.kernel_seconds, model.words, model.vectors)
            training = model.card.training
            within = {"of which merges": training.merge_seconds, "checkpoints": training.checkpoint_seconds}
            print(" " * 35, ", ".join(f"{k.lower()} {s:.1f}" for k, s in (model.card.stage_seconds | within).items()))


if __name__ == "__main__":
    main()
