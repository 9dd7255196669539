"""A projection for 100 billion tokens, from the product's own plan and the rates in docs/performance.md.

    python -m benchmarks.projection

Counts follow Zipf's law. Workers are taken to scale perfectly over their cores, and the network to keep its rate.
"""

import numpy as np

from sgspark.config import Config
from sgspark.data.count_classes import CountClasses
from sgspark.data.sampling import keep_chances
from sgspark.data.shards import shard_count
from sgspark.training.schedule import Schedule
from sgspark.training.workload import Workload

TOKENS, EPOCHS, WORKERS, CORES = 10**11, 5, 64, 16
# Measured, in seconds of one core
PREPARING_A_TOKEN, TRAINING_A_TRIPLE, HANDLING_A_SENT_BYTE = 0.6e-6, 0.55e-6, 2.2e-9
DRIVER_SECONDS_A_WORD, DRIVER_BYTES_A_WORD, SAVED_BYTES_A_SECOND = 3e-6, 130, 0.8e9
# Assumed
NETWORK_BYTES_A_SECOND, GPU_TOKENS_A_SECOND = 3e9, 1e8


def zipf_classes(words: int) -> CountClasses:
    edges = np.unique(np.geomspace(1, words + 1, 4000).round().astype(np.int64))
    sizes, shares = np.diff(edges), 1 / (edges[:-1] + 10)
    return CountClasses((TOKENS * shares / (shares @ sizes)).round().astype(np.int64), sizes)


def project(words: int, on_gpu: bool) -> dict[str, str]:
    config, classes = Config().updated({"epochs": EPOCHS, "sample": 1e-3, "shards": "tokens"}), zipf_classes(words)
    triples = int(classes.sizes @ (classes.counts * keep_chances(classes.counts, 1e-3, classes.sizes)))
    work = Workload(config=config, classes=classes, triples=triples, workers=WORKERS, threads=CORES, on_gpu=on_gpu)
    schedule = Schedule.plan(work)
    sent = schedule.sent_bytes(work)
    on_cpus = (EPOCHS * triples * TRAINING_A_TRIPLE / WORKERS + sent * HANDLING_A_SENT_BYTE) / CORES
    seconds = {
        "Counting and sharding": TOKENS * PREPARING_A_TOKEN / (WORKERS * CORES),
        "The driver's vocabulary": words * DRIVER_SECONDS_A_WORD,
        "Computing": EPOCHS * TOKENS / (WORKERS * GPU_TOKENS_A_SECOND) if on_gpu else on_cpus,
        "Sending, beside that": sent / NETWORK_BYTES_A_SECOND,
        "Saving through one worker": work.model_bytes / SAVED_BYTES_A_SECOND,
    }
    sizes = {
        "Sent by a worker": sent,
        "A worker's memory": schedule.worker_bytes(work),
        "The driver's memory": words * DRIVER_BYTES_A_WORD,
    }
    rows = {name: f"{value:,.0f} s" for name, value in seconds.items()}
    rows |= {name: f"{value / 1e9:,.1f} GB" for name, value in sizes.items()}
    rounds = schedule.periods_in_run(EPOCHS) * schedule.rounds
    return rows | {
        "Hot rows": f"{schedule.hot_rows:,}",
        "Rounds": f"{rounds:,.0f}",
        "Shards": f"{shard_count(TOKENS):,}",
    }


if __name__ == "__main__":
    columns = [project(words, on_gpu) for words in (10**7, 5 * 10**8) for on_gpu in (False, True)]
    for name in columns[0]:
        print("|", " | ".join([name, *(column[name] for column in columns)]), "|")
