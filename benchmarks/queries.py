"""Time queries, evaluation and exchange beside gensim, and Spark ML beside MLlib.

    python -m benchmarks.queries similar batch analogies exchange transform --words 100000 1000000
    python -m benchmarks.queries fit --corpus corpus.txt --iterations 1

Vectors are random, since no time depends on their values. The two `--peer-...` options time gensim's slow loops on a
part of the work and scale up; sgspark always does all of it. Run nothing else on the machine meanwhile.
"""

import argparse
import functools
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from gensim.models import KeyedVectors
from pyspark.ml import feature
from pyspark.sql import SparkSession
from pyspark.sql.functions import split

import sgspark
import sgspark.ml
from sgspark.io.location import Location
from sgspark.machine import usable_cores
from sgspark.model.files import save
from sgspark.model.formats import as_lists
from sgspark.model.importing import read_vectors

DIM, QUERIES, QUESTIONS = 100, 10_000, 19_544  # as many questions as questions-words.txt has
ROWS, ROW_TOKENS = 250_000, 40
GENSIM_SIMILAR = (
    "import sys, gensim; print(gensim.models.KeyedVectors.load(sys.argv[1], 'r').most_similar(sys.argv[2]))"
)


def seconds(work: Callable[[], Any], repeats: int = 1) -> float:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return float(np.median(times))


class Bench:
    def __init__(self, words: int, folder: Path, options: argparse.Namespace) -> None:
        self.size, self.folder, self.options, self.random = words, folder, options, np.random.default_rng(0)

    @functools.cached_property
    def model(self) -> sgspark.Embeddings:
        """Saved with both matrices, as a trained model is, so that opening it costs as much."""
        vectors = self.random.standard_normal((self.size, DIM), np.float32) / 4
        columns = {"word": self.names, "count": np.arange(self.size, 0, -1), "vector": as_lists(vectors)}
        pq.write_table(pa.table(columns), self.folder / "source.parquet", compression="none", use_dictionary=False)
        model = read_vectors(Location.of(self.folder / "source.parquet"), "parquet")
        model.output_vectors = model.vectors
        save(model, Location.of(self.folder / "model"))
        return sgspark.load(self.folder / "model")

    @functools.cached_property
    def names(self) -> pa.Array:
        return pa.array([f"w{row}" for row in range(self.size)])

    def show(self, name: str, ours: float, theirs: float, target: float) -> None:
        verdict = "met" if theirs / ours >= target else "MISSED"
        print(f"{name:26}{self.size:>10,} words   sgspark {ours:7.2f} s   peer {theirs:7.2f} s", end="")
        print(f"   {theirs / ours:5.1f}x   target {target:g}x {verdict}", flush=True)

    def similar(self) -> None:
        """Whole processes. gensim gets its quickest way in: its own format, mapped into memory."""
        self.model.to_gensim().save(saved := str(self.folder / "gensim.kv"))
        commands = (["-m", "sgspark", "similar", str(self.folder / "model")], ["-c", GENSIM_SIMILAR, saved])
        runs = ([sys.executable, *command, f"w{self.size - 1}"] for command in commands)
        ours, theirs = (seconds(functools.partial(subprocess.check_output, run), repeats=5) for run in runs)
        self.show("similar, whole process", ours, theirs, 2)

    def batch(self) -> None:
        words = [f"w{row}" for row in self.random.integers(self.size, size=QUERIES)]
        peer, part = self.model.to_gensim(), words[: round(QUERIES * self.options.peer_queries)]
        peer.fill_norms()
        fresh = sgspark.load(self.folder / "model")
        ours = seconds(lambda: fresh.most_similar_batch(words))
        self.show(
            f"{QUERIES:,} queries", ours, seconds(lambda: [*map(peer.most_similar, part)]) * QUERIES / len(part), 5
        )

    def analogies(self) -> None:
        rows = self.random.integers(min(self.size, 300_000), size=(QUESTIONS, 4))
        files = {
            count: self.folder / f"{count}.txt"
            for count in (QUESTIONS, round(QUESTIONS * self.options.peer_queries), 1)
        }
        for count, file in files.items():
            np.savetxt(file, rows[:count], fmt="w%d", header=": all", comments="")
        peer, fresh, count = self.model.to_gensim(), sgspark.load(self.folder / "model"), sorted(files)[1]
        peer.fill_norms()
        start, part = (seconds(functools.partial(peer.evaluate_word_analogies, files[n])) for n in (1, count))
        ours = seconds(lambda: sgspark.evaluate.analogies(fresh, files[QUESTIONS]))
        self.show(f"{QUESTIONS:,} analogies", ours, start + (part - start) * QUESTIONS / count, 5)

    def exchange(self) -> None:
        """An import includes checking and saving the model, and gensim's time is only its reading."""
        model = self.model
        for form in ("binary", "text"):
            rows = self.size if form == "binary" else min(self.size, self.options.peer_text_words or self.size)
            peer = sgspark.Embeddings(model.vocabulary[:rows], model.vectors[:rows], None, model.card).to_gensim()
            ours, theirs, format = self.folder / form, self.folder / f"peer-{form}", f"word2vec-{form}"
            steps: dict[str, Any] = {
                "export": (
                    functools.partial(model.export, ours, format),
                    functools.partial(peer.save_word2vec_format, theirs, binary=form == "binary"),
                ),
                "import": (
                    functools.partial(sgspark.import_vectors, ours, self.folder / f"from-{form}", format),
                    functools.partial(KeyedVectors.load_word2vec_format, theirs, binary=form == "binary"),
                ),
            }
            for step, (own, other) in steps.items():
                self.show(f"{step} {form}", seconds(own), seconds(other) * self.size / rows, 2)

    def transform(self) -> None:
        """A model's first call sends it to the executors. The session's first also starts Spark's Python workers."""
        self.model.export(self.folder / "mllib", "mllib")
        frame = self._documents()
        for _ in range(2):  # the JVM compiles its Parquet reader before anyone is timed
            frame.write.format("noop").mode("overwrite").save()

        def timed(model: Any) -> float:
            model.set(model.inputCol, "words")
            return seconds(lambda: model.transform(frame).write.format("noop").mode("overwrite").save())

        for name in ("transform, session's first", "transform, model's first"):
            models = sgspark.ml.Word2VecModel(self.model), feature.Word2VecModel.load(str(self.folder / "mllib"))
            self.show(name, timed(models[0]), timed(models[1]), 1)
        ours, theirs = ([timed(model) for _ in range(self.options.repeats)] for model in models)
        self.show("transform, later calls", float(np.median(ours)), float(np.median(theirs)), 2)
        self.show("transform, slowest later", max(ours), max(theirs), 1)

    def fit(self) -> None:
        corpus, params = self.options.corpus, {"inputCol": "words", "maxIter": self.options.iterations}
        frame = (
            spark().read.text(str(corpus)).select(split("value", " ").alias("words")) if corpus else self._documents()
        )
        frame.cache().count()
        params |= {"numPartitions": usable_cores(), "minCount": 5 if corpus else 1}
        fitted: list[Any] = []
        ours = seconds(lambda: fitted.append(sgspark.ml.Word2Vec(**params).fit(frame)))
        again = seconds(lambda: sgspark.ml.Word2Vec(**params).fit(frame))
        self.size = len(fitted[0].embeddings)
        print(
            f"sgspark took {ours:.1f} s, then {again:.1f} s; the first by stage:",
            fitted[0].embeddings.card.stage_seconds,
            flush=True,
        )
        theirs = seconds(lambda: feature.Word2Vec(**params).fit(frame))
        self.show("fit, first in the session", ours, theirs, 10)
        self.show("fit, a later one", again, theirs, 10)

    def _documents(self) -> Any:
        """Tokens with Zipf's frequencies, among which every word comes at least once."""
        rows = (self.size ** self.random.random(self.options.rows * ROW_TOKENS)).astype(np.int64)
        rows[self.random.choice(len(rows), self.size, replace=False)] = np.arange(self.size)
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        for number, part in enumerate(np.array_split(rows.reshape(-1, ROW_TOKENS), usable_cores())):
            lists = pa.ListArray.from_arrays(np.arange(0, part.size + 1, ROW_TOKENS), self.names.take(part.ravel()))
            pq.write_table(pa.table({"words": lists}), folder / f"{number}.parquet")
        return spark().read.parquet(str(folder))


@functools.cache
def spark() -> Any:
    settings: dict[str, Any] = {"spark.driver.host": "127.0.0.1", "spark.ui.enabled": False, "spark.log.level": "ERROR"}
    settings |= {"spark.driver.memory": "10g", "spark.driver.maxResultSize": 0, "spark.ui.showConsoleProgress": False}
    return SparkSession.builder.master(f"local[{usable_cores()}]").config(map=settings).getOrCreate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="+", choices=["similar", "batch", "analogies", "exchange", "transform", "fit"])
    parser.add_argument("--words", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--peer-queries", type=float, default=1, metavar="SHARE", help="of the queries and questions")
    parser.add_argument("--peer-text-words", type=int, metavar="N", help="to write and read as text")
    parser.add_argument("--rows", type=int, default=ROWS, help=f"of {ROW_TOKENS} tokens, for transform and fit")
    parser.add_argument("--repeats", type=int, default=3, help="of the later transforms")
    parser.add_argument("--corpus", type=Path, help="for fit, words parted by spaces, in place of random rows")
    parser.add_argument("--iterations", type=int, default=1, help="maxIter, for fit")
    options = parser.parse_args()
    for words in options.words[: 1 if options.corpus else None]:
        with tempfile.TemporaryDirectory() as folder:
            bench = Bench(words, Path(folder), options)
            for part in options.parts:
                getattr(bench, part)()


if __name__ == "__main__":
    main()
