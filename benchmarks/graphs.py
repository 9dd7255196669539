"""Node embeddings: speed and quality beside fastnode2vec, and how time grows with the graph.

    python -m benchmarks.graphs compare edges.csv labels.csv --walks 80 --p 0.25 --q 4 --peer-python venv/bin/python
    python -m benchmarks.graphs scale --nodes 500000 5000000 --walks 1 --walk-length 20 --window 5 --dim 32

`edges.csv` has a header and two columns. Each time is that of a whole process, from the edge list to saved vectors.
fastnode2vec trains with gensim, and may be installed in an environment of its own.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import sgspark
from benchmarks.catalogue import TOPICS, score_catalogue
from benchmarks.measure import Measured, measure
from sgspark.evaluate.graphs import node_labels
from sgspark.machine import usable_cores

SETTINGS = ("walks", "walk_length", "p", "q", "window", "dim")
EDGES_PER_NODE = 10
CHUNK_EDGES = 1_000_000
PEER = """
import csv, fastnode2vec
with open({edges!r}) as file:
    graph = fastnode2vec.Graph(list(csv.reader(file))[1:], directed=False, weighted=False, verbose=False)
model = fastnode2vec.Node2Vec(graph, {dim}, {walk_length}, {window}, {p}, {q}, workers={cores}, negative=5, sample=0)
model.train(epochs={walks}, verbose=False)
model.wv.save_word2vec_format({output!r}, binary=True)
"""


def train(edges: Path, columns: list[str], output: Path, options: argparse.Namespace, *more: object) -> Measured:
    flags = [f"--{name.replace('_', '-')}={getattr(options, name)}" for name in SETTINGS]
    ends = ["--source", columns[0], "--target", columns[1]]
    return measure([sys.executable, "-m", "sgspark", "train", edges, "-o", output, *ends, *flags, "--epochs=1", *more])


def compare(options: argparse.Namespace, folder: Path) -> None:
    seconds = {}
    for system in options.systems:
        output = folder / system
        if system == "sgspark":
            with options.edges.open() as file:
                run = train(options.edges, file.readline().strip().split(","), output, options)
        else:
            vectors = folder / "peer.bin"
            values = vars(options) | {"edges": str(options.edges), "output": str(vectors), "cores": usable_cores()}
            run = measure([options.peer_python, "-c", PEER.format(**values)])
            measure([sys.executable, "-m", "sgspark", "import", vectors, "-o", output])
        seconds[system] = run.seconds
        model = sgspark.load(output)
        score = node_labels(model, options.labels)
        print(f"{system}: {describe(run)}; micro-F1 {score.value:.4f}, macro-F1 {score.beside['macro-F1']:.4f}")
        if stages := model.card.stage_seconds:
            print(f"  stages {stages}", flush=True)
    if len(seconds) == 2:
        print(f"sgspark is {seconds['fastnode2vec'] / seconds['sgspark']:.1f} times as fast")


def write_power_law(file: Path, nodes: int) -> None:
    """Each node links to 10 others, half of them in its topic, which is its id modulo 1,000.

    The chance of being a target falls as id ** (-2/3), so that degrees follow a power law of exponent 2.5.
    """
    random, schema = np.random.default_rng(0), pa.schema([("a", pa.int64()), ("b", pa.int64())])
    with pq.ParquetWriter(file, schema) as writer:
        for sources in np.array_split(random.permutation(nodes), 1 + nodes * EDGES_PER_NODE // CHUNK_EDGES):
            sources = np.repeat(sources, EDGES_PER_NODE)
            targets = (nodes * random.random(len(sources)) ** 3).astype(np.int64)
            targets += (random.random(len(sources)) < 0.5) * (sources % TOPICS - targets % TOPICS)
            writer.write_table(pa.table([sources, targets], schema))


def scale(options: argparse.Namespace, folder: Path) -> None:
    seconds = []
    for nodes in options.nodes:
        edges, output = (options.keep or folder) / f"power-law-{nodes}.parquet", folder / f"model-{nodes}"
        if not edges.exists():
            write_power_law(edges, nodes)
        run = train(edges, ["a", "b"], output, options, "--workers", options.workers)
        seconds.append(run.seconds)
        model = sgspark.load(output)
        print(f"{nodes:,} nodes: {describe(run)}; {model.card.corpus.graph}; stages {model.card.stage_seconds}")
        print(f"  {seconds[-1] / seconds[0]:.1f} times the first", flush=True)
        if options.score:
            print(f"  neighbours in a node's topic: {score_catalogue(model.words, model.vectors)}")


def describe(run: Measured) -> str:
    return f"{run.seconds:.1f} s, {run.memory.get('all', 0) / 1e9:.1f} GB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    comparing, scaling = commands.add_parser("compare"), commands.add_parser("scale")
    comparing.set_defaults(command=compare)
    comparing.add_argument("edges", type=Path)
    comparing.add_argument("labels", type=Path)
    systems = ["sgspark", "fastnode2vec"]
    comparing.add_argument("--systems", nargs="+", choices=systems, default=systems)
    comparing.add_argument("--peer-python", default=sys.executable)
    scaling.set_defaults(command=scale)
    scaling.add_argument("--nodes", type=int, nargs="+", default=[500_000, 5_000_000])
    scaling.add_argument("--workers", type=int, default=2)
    scaling.add_argument("--keep", type=Path, help="folder in which to keep the graphs for later runs")
    scaling.add_argument("--score", action="store_true", help="also score the vectors; needs 400,000 nodes")
    for command in (comparing, scaling):  # DeepWalk's settings
        for name, default in zip(SETTINGS, (80, 40, 1.0, 1.0, 10, 128), strict=True):
            command.add_argument(f"--{name.replace('_', '-')}", type=type(default), default=default)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        options.command(options, Path(folder))


if __name__ == "__main__":
    main()
