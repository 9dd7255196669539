"""Quality against the number of workers, as a mean over seeds and as a share of one worker's.

    python -m benchmarks.workers corpus.txt --counts 16 --seeds 3 --pairs similarity/*.txt --analogies questions.txt
    python -m benchmarks.workers corpus.txt --counts 8 --cases dim=32 negatives=15,window=10 ...
    python -m benchmarks.workers baskets:30000:150000 --counts 8       (items, baskets)

Workers are real processes of one thread each, on the local engine.
"""

import argparse
import collections
import itertools
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import sgspark
from benchmarks.baskets import score_topics, write_baskets
from benchmarks.quality import add_quality_options, score

ONE_THREAD_EACH = {"run.engine": "local", "run.threads": "1", "device": "cpu"}


def measure(settings: dict[str, Any], options: argparse.Namespace) -> dict[tuple[str, int], dict[str, float]]:
    """The scores of each rule and worker count, on the same shards."""
    results = {}
    with tempfile.TemporaryDirectory() as scratch:
        corpus, is_baskets = options.corpus, options.corpus.startswith("baskets:")
        if is_baskets:
            write_baskets(corpus := Path(scratch, "baskets.txt"), *map(int, options.corpus.split(":")[1:]))
        prepared, output = Path(scratch, "prepared"), Path(scratch, "model")
        sgspark.prepare(corpus, prepared, config=ONE_THREAD_EACH | settings, shards="tokens", quiet=True)
        for rule, count in [("curvature", 1), *itertools.product(options.rules, options.counts)]:
            config = ONE_THREAD_EACH | {"averaging.rule": rule}
            model = sgspark.train(prepared, output, config=config, workers=count, overwrite=True, quiet=True)
            words, vectors, training = model.words, model.vectors, model.card.training
            scores = score_topics(words, vectors) if is_baskets else score(words, vectors, options)
            results[rule, count] = scores | {"loss": training.epoch_loss[-1] or 0, "traffic": training.traffic}
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus")
    parser.add_argument("--counts", type=int, nargs="+", default=[8])
    parser.add_argument("--rules", nargs="+", default=["curvature"])
    parser.add_argument("--cases", nargs="+", default=["dim=100"], metavar="SETTING=VALUE,...")
    parser.add_argument("--seeds", type=int, default=1)
    add_quality_options(parser)
    options = parser.parse_args()
    for case in options.cases:
        settings = dict(item.split("=", 1) for item in case.split(","))
        runs = collections.defaultdict(list)
        for seed in range(1, options.seeds + 1):
            for setup, scores in measure(settings | {"seed": seed}, options).items():
                runs[setup].append(scores)
        means = {setup: {name: np.mean([run[name] for run in runs[setup]]) for name in scores} for setup in runs}
        alone = means["curvature", 1]
        for (rule, count), mean in means.items():
            cells = (f"{n} {v:.3f}" + (f" ({v / alone[n]:.1%})" if alone[n] else "") for n, v in mean.items() if v)
            print(f"{case:16}{rule:10}{count:3}", *cells, sep="   ", flush=True)


if __name__ == "__main__":
    main()
