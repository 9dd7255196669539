"""Time, traffic, memory and quality against the number of workers, as means over seeds and as shares of the first.

    python -m benchmarks.workers corpus.txt --counts 1 16 --seeds 3 --pairs similarity/*.txt --analogies questions.txt
    python -m benchmarks.workers corpus.txt --counts 1 8 --cases dim=32 negatives=15,window=10 ...
    python -m benchmarks.workers sessions.parquet --catalogue --cases min_count=1,epochs=3
    python -m benchmarks.workers baskets:30000:150000 --counts 1 8       (items, baskets)

Workers are real processes of one thread each, on the local engine. With --simulate they are threads of one process,
whose times and memory mean nothing. A corpus may also be a prepared folder, which fixes the seed.
"""

import argparse
import collections
import sys
import tempfile
from pathlib import Path

import numpy as np

import sgspark
from benchmarks.baskets import score_topics, write_baskets
from benchmarks.catalogue import score_catalogue
from benchmarks.measure import measure
from benchmarks.quality import add_quality_options, score
from benchmarks.simulation import simulate
from sgspark.data.corpus import VOCABULARY
from sgspark.io.checksums import read_table
from sgspark.io.location import Location
from sgspark.model.training_summary import Training
from sgspark.pipeline.reuse import open_prepared_folder
from sgspark.training.job import Job

ONE_THREAD_EACH = {"run.engine": "local", "run.threads": "1", "device": "cpu"}


def open_job(prepared: str | Path, settings: dict[str, str], threads: int = 1) -> Job:
    shards = open_prepared_folder(Location.of(prepared), settings)
    return Job(config=shards.config, folder=shards.folder, prepared=shards.manifest, threads=threads)


def train(prepared: Path, settings: dict[str, str], workers: int, output: Path) -> tuple[np.ndarray, Training]:
    options = [f"--set={name}={value}" for name, value in (ONE_THREAD_EACH | settings).items()]
    command = [sys.executable, "-m", "sgspark", "train", prepared, "-o", output, "--overwrite", "--workers", workers]
    measure([*command, *options])
    model = sgspark.load(output)
    return model.vectors, model.card.training


def run_case(settings: dict[str, str], seed: int, options: argparse.Namespace) -> dict[int, dict[str, float]]:
    """The measures of each worker count, on the same shards."""
    results = {}
    with tempfile.TemporaryDirectory() as scratch:
        corpus = prepared = Path(options.corpus)
        scorer = score_catalogue if options.catalogue else lambda words, vectors: score(words, vectors, options)
        if options.corpus.startswith("baskets:"):
            write_baskets(corpus := Path(scratch, "baskets.txt"), *map(int, options.corpus.split(":")[1:]))
            scorer = score_topics
        if not (corpus / "prepared.json").exists():
            prepared = Path(scratch, "prepared")
            sgspark.prepare(corpus, prepared, config=ONE_THREAD_EACH | settings, shards="tokens", seed=seed, quiet=True)
        job = open_job(prepared, settings)
        words = read_table(job.folder / VOCABULARY, job.prepared.vocabulary)["word"].to_pylist()
        for count in options.counts:
            if options.simulate:
                vectors, training = simulate(job, count)
            else:
                vectors, training = train(prepared, settings, count, Path(scratch, "model"))
            results[count] = scorer(words, vectors) | {
                "seconds": training.seconds,
                "kernel": training.kernel_seconds,
                "GB sent": training.traffic * 2 * vectors.nbytes / 1e9,
                "GB resident": training.peak_memory / 1e9,
                "hot share": (training.hot_rows or 0) / len(words),
            }
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus")
    parser.add_argument("--counts", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--cases", nargs="+", default=["dim=100"], metavar="SETTING=VALUE,...")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--simulate", action="store_true")
    parser.add_argument("--catalogue", action="store_true", help="score the topics of benchmarks.catalogue")
    add_quality_options(parser)
    options = parser.parse_args()
    for case in options.cases:
        settings = dict(item.split("=", 1) for item in case.split(","))
        runs = collections.defaultdict(list)
        for seed in range(1, options.seeds + 1):
            for count, measures in run_case(settings, seed, options).items():
                runs[count].append(measures)
        means = {count: {name: np.mean([run[name] for run in runs[count]]) for name in measures} for count in runs}
        first = means[options.counts[0]]
        for count, mean in means.items():
            cells = (f"{n} {v:.4g}" + (f" ({v / first[n]:.1%})" if first[n] else "") for n, v in mean.items() if v)
            print(f"{case:16} {count:3}", *cells, sep="   ", flush=True)


if __name__ == "__main__":
    main()
