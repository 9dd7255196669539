"""Feed a corpus to a store as a first half and then nightly slices, and see what becomes of its vectors.

    python -m benchmarks.nightly corpus.txt --sources sources.txt --pairs similarity/*.txt --scratch nightly

The corpus's lines must be in random order, and `--sources` names the source of each. The parts are:

    nights    the slices, beside a rebuild on everything
    bad       an empty night, a small one and several kinds of garbage, after `nights`
    topic     ten nights of one source, after a first half that lacks it

Finished runs are not repeated, so the same command goes on after an interruption.
"""

import argparse
import contextlib
import string
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

import sgspark
from benchmarks.quality import add_quality_options, score
from sgspark.model.embeddings import Embeddings
from sgspark.store import warm

FREQUENT = 5000  # the words whose norms are reported apart
LABELLED = 2000  # lines of each source, half to fit the classifier and half to test it
TOPIC_NIGHTS = 10


class Bench:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.lines = np.array(options.corpus.read_text(encoding="utf-8").splitlines(), object)
        self.sources = np.array(options.sources.read_text(encoding="utf-8").splitlines())
        self.half = len(self.lines) // 2
        self.slices = np.array_split(self.lines[self.half :], options.nights)
        options.scratch.mkdir(parents=True, exist_ok=True)

    def run(self, store: str, id: str, lines: Iterable[str], **more: Any) -> str:
        """Retrain `store` on `lines`, and return the outcome in a few words."""
        if not (file := self.options.scratch / f"{store}-{id}.txt").exists():
            file.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
        started = time.perf_counter()
        try:
            sgspark.retrain(file, self.options.scratch / store, id, quiet=True, config=self.options.config, **more)
        except sgspark.SgsparkError as error:
            return f"exit {error.exit_code}: {error}"
        return f"accepted, {time.perf_counter() - started:.1f} s"

    def load(self, store: str, id: str) -> Embeddings:
        return sgspark.load(f"{self.options.scratch / store}@{id}")

    def describe(self, model: Embeddings) -> str:
        scores = ", ".join(f"{k} {v:.4f}" for k, v in score(model.words, model.vectors, self.options).items())
        assert model.output_vectors is not None
        inputs, outputs = (np.linalg.norm(matrix, axis=1) for matrix in (model.vectors, model.output_vectors))
        norms = (f"{np.median(rows):.2f}" for rows in (inputs[:FREQUENT], outputs[:FREQUENT], inputs, outputs))
        return f"{len(model):,} words, {scores}, median norms (frequent in, out, all in, out) {' '.join(norms)}"

    def nights(self) -> None:
        ids = [f"night-{n}" for n in range(1 + len(self.slices))]
        store = sgspark.Store(self.options.scratch / "nights")
        cosines = []
        for id, lines in zip(ids, [self.lines[: self.half], *self.slices], strict=True):
            print(id, self.run("nights", id, lines), flush=True)
            if id != ids[0]:
                cosines.append(store.diff(new=id).mean_cosine)
        print("rebuild", self.run("nights", "rebuild", self.lines, from_scratch=True))
        store.rollback(ids[-1])  # the bad nights must follow the last slice, not the rebuild
        for id in (*ids[:2], *ids[10::10], "rebuild"):
            print(f"{id}: {self.describe(self.load('nights', id))}")
        whole, *nights = (self.load("nights", id).card.training for id in ("rebuild", *ids[1:]))
        for name in ("pairs", "seconds"):
            costs, full = [getattr(night, name) for night in nights], getattr(whole, name)
            median, most = np.median(costs) / full, max(costs) / full
            print(f"training {name}: rebuild {full:,.1f}, median night {median:.1%} of that, most {most:.1%}")
        print(f"mean cosine, night to night: least {min(filter(None, cosines)):.4f}")
        for old, new in ((ids[1], ids[-1]), (ids[-1], "rebuild")):
            found = store.diff(old, new)
            print(f"{old} to {new}: mean cosine {found.mean_cosine:.4f}, neighbour overlap {found.overlap:.3f}")
        print("classifier fitted on night 1:", self.accuracies("nights", [ids[1], ids[-1], "rebuild"]))
        self.print_gates("nights", ids[1:])
        self.print_gates("nights", ["rebuild"])

    def accuracies(self, store: str, ids: Sequence[str]) -> dict[str, float]:
        """Each version's accuracy at telling a line's source by its mean vector, with the first one's classifier."""
        rows = np.concatenate([np.flatnonzero(self.sources == name)[:LABELLED] for name in np.unique(self.sources)])
        classifier, labels, found = None, self.sources[rows], {}
        for id in ids:
            model = self.load(store, id)
            known = (model.rows_of(line.split()) for line in self.lines[rows])
            means = np.array([model.vectors[r[r >= 0]].sum(axis=0) / max(1, (r >= 0).sum()) for r in known])
            classifier = classifier or LogisticRegression(C=10, max_iter=2000).fit(means[::2], labels[::2])
            found[id] = round(classifier.score(means[1::2], labels[1::2]), 4)
        return found

    def print_gates(self, store: str, ids: Sequence[str]) -> None:
        values: dict[str, list[float]] = {}
        for id in ids:
            for check in sgspark.Store(self.options.scratch / store).record(id).checks:
                if check.value is not None:
                    values.setdefault(check.gate, []).append(check.value)
        print(f"gates to {ids[-1]}:", ", ".join(f"{gate} {min(v):.4g} to {max(v):.4g}" for gate, v in values.items()))

    def bad(self) -> None:
        random, usual = np.random.default_rng(0), self.slices[0]
        tokens, ends = " ".join(usual).split(), np.cumsum([len(line.split()) for line in usual])[:-1]
        store, letters = sgspark.Store(self.options.scratch / "nights"), list(string.ascii_lowercase)
        noise = ["".join(random.choice(letters, random.integers(2, 9))) for _ in range(20_000)]

        def as_lines(words: np.ndarray) -> Iterable[str]:
            return map(" ".join, np.split(words, ends))

        before = store.current
        night: dict[str, Iterable[str]] = {
            "empty": [],
            "tenth": usual[: len(usual) // 10],
            "random-letters": as_lines(random.choice(noise, len(tokens))),
            "random-words": as_lines(random.choice(sgspark.load(store.folder).words, len(tokens))),
            "shuffled-words": as_lines(random.permutation(tokens)),
            "one-line": [" ".join(tokens[:40])] * (len(tokens) // 40),
        }
        for id, lines in night.items():
            print(id, self.run("nights", id, lines), flush=True)
            with contextlib.suppress(sgspark.InputError):  # it left no candidate
                self.print_gates("nights", [id])
        print(f"current before {before}, after {store.current}")

    def topic(self) -> None:
        store, is_other = f"topic-{self.options.topic}", self.sources != self.options.topic
        first, unseen = (self.lines[part][is_other[part]] for part in (slice(self.half), slice(self.half, None)))
        for n, lines in enumerate([first, *np.array_split(self.lines[~is_other], TOPIC_NIGHTS)]):
            print(f"night-{n}", self.run(store, f"night-{n}", lines), flush=True)
        before, after = self.load(store, "night-0"), sgspark.load(self.options.scratch / store)
        # With the first version's words and counts, so that both are asked about the very same triples
        assert after.output_vectors is not None
        rows = after.rows_of(before.words)
        same = Embeddings(before.vocabulary, after.vectors[rows], after.output_vectors[rows], before.card)
        for name, model in (("before", before), ("after", same)):
            loss = sgspark.evaluate.held_out_loss(model, [line.split() for line in unseen[:10_000]]).value
            print(f"{name}: loss on the other sources {loss:.4f}, {self.describe(model)}")
        self.print_gates(store, [f"night-{n + 1}" for n in range(TOPIC_NIGHTS)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--sources", type=Path, required=True, help="the source of each line, one name a line")
    parser.add_argument("--scratch", type=Path, required=True, help="the folder for the slices and the stores")
    parser.add_argument("--parts", nargs="+", choices=["nights", "bad", "topic"], default=["nights", "bad", "topic"])
    parser.add_argument("--nights", type=int, default=30)
    parser.add_argument("--topic", default="reuters", help="the source for `topic`")
    parser.add_argument("--config", type=Path, help="settings for every run")
    parser.add_argument("--curvature", type=float, default=warm.CURVATURE, help="1e-9 keeps every change whole")
    add_quality_options(parser)
    options = parser.parse_args()
    bench = Bench(options)
    warm.CURVATURE = options.curvature
    for part in options.parts:
        getattr(bench, part)()


if __name__ == "__main__":
    main()
