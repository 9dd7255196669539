"""Every system that the suite times, behind one signature: `system(trial)` trains in a process of its own."""

import functools
import json
import shutil
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow.parquet as pq

import sgspark
from benchmarks import peers
from benchmarks.measure import Measured, measure
from sgspark.config import Config

ROOT = Path(__file__).parents[1]
FROM_PYTHON = "import json, sys, sgspark; sgspark.train(sys.argv[2:-1], sys.argv[-1], config=json.loads(sys.argv[1]))"
Vectors = tuple[Sequence[str], np.ndarray]


@dataclass(frozen=True)
class Trial:
    inputs: Sequence[str]
    tokenized: Path  # the same text for the peers, which cannot tokenize or decompress
    output: Path
    settings: dict[str, str]
    cores: int

    @property
    def shared(self) -> dict[str, Any]:
        """The settings that every system has."""
        config = Config().updated(self.settings)
        return vars(config.vocabulary) | vars(config.sampling) | vars(config.training) | {"cores": self.cores}


class Run(NamedTuple):
    measured: Measured
    stages: dict[str, float]
    kernel_seconds: float | None  # if the system shows them
    read_vectors: Callable[[], Vectors]


System = Callable[[Trial], Run]


def spark_submit(job: str) -> list[object]:
    program = shutil.which("spark-submit", path=Path(sys.executable).parent) or "spark-submit"
    return [program, "--properties-file", ROOT / "conf/local.conf", ROOT / f"jobs/{job}.py"]


def _sgspark(interface: str, extra: dict[str, str], trial: Trial) -> Run:
    settings = trial.settings | extra
    arguments = [*trial.inputs, "-o", trial.output, *(f"--set={name}={value}" for name, value in settings.items())]
    command: list[object] = {
        "command": [sys.executable, "-m", "sgspark", "train", *arguments],
        "submit": [*spark_submit("train"), *arguments],
        "python": [sys.executable, "-c", FROM_PYTHON, json.dumps(settings), *trial.inputs, trial.output],
    }[interface]  # type: ignore[assignment]
    measured = measure(command, PYSPARK_PYTHON=sys.executable)
    model = sgspark.load(trial.output)
    training, stages = model.card.training, {stage.lower(): s for stage, s in model.card.stage_seconds.items()}
    assert training
    stages["of which merges"] = training.merge_seconds
    return Run(measured, stages, training.kernel_seconds, lambda: (model.words, model.vectors))


def _library(name: str, read: Callable[[Path], Vectors], trial: Trial) -> Run:
    measured = measure([sys.executable, peers.__file__, name, trial.tokenized, trial.output, json.dumps(trial.shared)])
    stages = json.loads([line for _, line in measured.lines if line.startswith("{")][-1])
    return Run(measured, stages, stages.get("train"), functools.partial(read, trial.output))


def binary(program: str, trial: Trial) -> Run:
    """A program with word2vec.c's flags. It is training from its first report of progress to its last."""
    names = {"size": "dim", "alpha": "learning_rate", "min-count": "min_count", "negative": "negatives"}
    names |= {"window": "window", "sample": "sample", "iter": "epochs", "threads": "cores"}
    flags = {flag: trial.shared[name] for flag, name in names.items()}
    flags |= {"cbow": int(trial.shared["architecture"] == "cbow"), "hs": 0, "binary": 1}
    command = [program, "-train", trial.tokenized, "-output", trial.output]
    measured = measure([*command, *(part for flag, value in flags.items() for part in (f"-{flag}", value))])
    reports = [when for when, line in measured.lines if "Progress" in line]
    stages = {"count": reports[0], "train": reports[-1] - reports[0]} if reports else {}
    return Run(measured, stages, stages.get("train"), functools.partial(_read_word2vec, trial.output))


def _read_word2vec(file: Path) -> Vectors:
    from gensim.models import KeyedVectors

    vectors = KeyedVectors.load_word2vec_format(file, binary=True, unicode_errors="replace")
    return vectors.index_to_key, vectors.vectors


def _read_fasttext(file: Path) -> Vectors:
    from fasttext import load_model

    model = load_model(str(file))
    return model.words, model.get_input_matrix()


def _read_mllib(folder: Path) -> Vectors:
    table = pq.read_table(folder / "data")
    return table["word"].to_pylist(), np.stack(table["vector"].to_numpy())


SYSTEMS: dict[str, System] = {
    "triples": functools.partial(_sgspark, "command", {}),
    "tokens": functools.partial(_sgspark, "command", {"shards": "tokens"}),
    "one-thread": functools.partial(_sgspark, "command", {"shards": "tokens", "run.threads": "1"}),
    "two-workers": functools.partial(_sgspark, "command", {"shards": "tokens", "workers": "2"}),
    "spark-submit": functools.partial(_sgspark, "submit", {"shards": "tokens"}),
    "python": functools.partial(_sgspark, "python", {"shards": "tokens"}),
    "gensim": functools.partial(_library, "gensim", _read_word2vec),
    "fasttext": functools.partial(_library, "fasttext", _read_fasttext),
    "mllib": functools.partial(_library, "mllib", _read_mllib),
}
