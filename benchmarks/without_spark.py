"""Make shards and train on one machine that has no Spark, such as a GPU box.

    python -m benchmarks.without_spark corpus.txt --device cuda --workers 1 --set dim=128

It calls the functions that the Spark jobs call, and writes the same shards, but holds the corpus in memory.
"""

import argparse
import dataclasses
import multiprocessing
import os
import tempfile
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa

from benchmarks.quality import add_quality_options, score
from sgspark.config import Config
from sgspark.data import sentences
from sgspark.data import vocabulary as counting
from sgspark.data.defaults import complete_sampling
from sgspark.data.drawing import Drawer
from sgspark.data.lone_words import company_in
from sgspark.data.prepared import Prepared, write_tables
from sgspark.data.sampling import SamplingTables
from sgspark.data.shards import Shard, shard_count, write_shards
from sgspark.engines.protocol import LOOPBACK
from sgspark.hashing import split_by_key
from sgspark.io.listing import find_files
from sgspark.io.location import Location, PathLike
from sgspark.model.training_summary import Training
from sgspark.readers import lines as text
from sgspark.text.tokenizer import tokenize
from sgspark.training.device import choose_device, local_gpus
from sgspark.training.group import join
from sgspark.training.job import Job
from sgspark.training.worker import Worker


def prepare(inputs: Sequence[PathLike], folder: Location, config: Config) -> tuple[Prepared, list[str]]:
    """A prepared folder, lacking only its manifest, and its words."""
    files = find_files(inputs)
    splits = [split for task in text.plan_splits(files, config.input, 1) for split in task]
    blocks = [tokenize(lines, config.tokenizer) for lines in text.read_lines(splits, config.input.encoding)]
    counts = counting.count_words(blocks)
    tally = counting.Tally.of(counts)
    vocabulary = counting.choose_vocabulary([counts], tally, config.vocabulary, tokenizer=config.tokenizer)
    company = company_in(blocks, vocabulary["word"].combine_chunks())
    sampling = complete_sampling(config.sampling, vocabulary["count"].to_numpy(), company.tokens_by_length)
    config = dataclasses.replace(config, sampling=sampling)
    corpus = counting.describe_corpus(vocabulary, tally, len(files), sum(b.sentences for b in blocks), tokenized=True)
    tables = SamplingTables.of(vocabulary["count"].to_numpy(), config.sampling)
    folder.make_folder()
    digest = write_tables(folder, vocabulary, tables)
    encoded = sentences.encode(blocks, vocabulary["word"].combine_chunks(), config.sampling)
    keyed = pa.concat_tables(sentences.number_copies([encoded]))

    drawer = Drawer(tables, config.sampling)

    def write(part: tuple[int, pa.Table]) -> list[Shard]:
        return list(write_shards(folder, part[0], sentences.in_order([part[1]]), drawer, config.sampling))

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        parts = split_by_key(keyed, keyed["key"].to_numpy(), shard_count(corpus.known_tokens))
        shards = [shard for written in pool.map(write, parts) for shard in written]
    return Prepared("", config, corpus, len(vocabulary), digest, shards), vocabulary["word"].to_pylist()


def train(job: Job, workers: int) -> tuple[np.ndarray, Training]:
    """The input vectors, from `workers` real processes."""
    if workers == 1:
        return _work(job, 0, 1, None)
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["benchmarks.without_spark"])  # so that PyTorch is imported once for all
    with context.Manager() as manager, ProcessPoolExecutor(workers, context) as pool:
        meeting = manager.list([""] * workers), manager.Barrier(workers)
        futures = [pool.submit(_work, job, rank, workers, meeting) for rank in range(workers)]
        results = [future.result() for future in futures]
    return results[0]


def _work(job: Job, rank: int, workers: int, meeting: Any) -> tuple[np.ndarray, Training]:
    def gather(message: str) -> list[str]:
        messages, barrier = meeting
        messages[rank] = message
        barrier.wait(job.config.run.timeout)
        return list(messages)

    device = choose_device(job.config.run.device, local_gpus(), rank, workers)
    with join(rank, workers, LOOPBACK, gather, device, job.config.run.timeout) as group:
        worker = Worker(job, device, group)
        training = worker.run()
    return worker.weights.vectors[0, : None if rank == 0 else 0].cpu().numpy(), training


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("inputs", nargs="+")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--set", action="append", default=[], metavar="SETTING=VALUE")
    add_quality_options(parser)
    options = parser.parse_args()
    config = Config().updated({"device": options.device, **dict(item.split("=", 1) for item in options.set)})
    threads = config.run.threads or max(1, (os.cpu_count() or 1) // options.workers)
    with tempfile.TemporaryDirectory() as scratch:
        prepared, words = prepare(options.inputs, Location.of(scratch), config)
        job = Job(prepared.settings, Location.of(scratch), prepared, threads)
        vectors, training = train(job, options.workers)
    print(training.describe())
    print(f"{training.seconds:.1f} s, {job.tokens / training.seconds / 1e6:.1f}M tokens/s, fed from Parquet")
    print(f"{training.kernel_seconds:.1f} s in or waiting for the kernel, {training.merge_seconds:.1f} s merging")
    print(f"loss {training.epoch_loss[-1]:.4f}", *(f"{k} {v:.3f}" for k, v in score(words, vectors, options).items()))


if __name__ == "__main__":
    main()
