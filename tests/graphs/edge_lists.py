"""Small graphs, and their walks as lists of ids."""

import itertools
from pathlib import Path

import numpy as np

from sgspark.config import Config
from sgspark.engines.local import LocalEngine
from sgspark.io.location import Location
from sgspark.pipeline.run import Run
from sgspark.pipeline.sources import open_source
from sgspark.pipeline.tokenizing import tokenize
from sgspark.progress import Progress

NUMBERED = {"source": "1", "target": "2"}
GROUP_SIZE = 30


def write_edges(edges, name="edges.txt"):
    Path(name).write_text("".join(" ".join(map(str, edge)) + "\n" for edge in edges))
    return name


def communities(seed, groups=8, edges=2400):
    """Edges that all lie within groups of consecutive nodes."""
    random = np.random.default_rng(seed)
    return (
        random.integers(GROUP_SIZE, size=(edges, 2)) + GROUP_SIZE * random.integers(groups, size=(edges, 1))
    ).tolist()


def walk(inputs, engine=None, **settings):
    """The walks on the edges in `inputs`, and the accounts."""
    engine, inputs = engine or LocalEngine(1), [inputs] if isinstance(inputs, str) else inputs
    source = open_source(inputs, Config.of(NUMBERED | settings), Location.of("model"))
    corpus = tokenize(Run(engine, Location.of("work"), Progress(quiet=True)), source)
    walks = []
    for block in engine.gather(corpus.blocks):
        ids = np.array(block.words.to_pylist(), object)[block.ids].tolist()
        walks += [tuple(ids[start:stop]) for start, stop in itertools.pairwise(block.offsets.tolist())]
    return walks, corpus.accounts


def steps_of(walks):
    return {step for nodes in walks for step in itertools.pairwise(nodes)}
