"""Subwords beside fastText: whole-process time and scores. Or the choice of the fit's noise, or its cost by size.

    python -m benchmarks.subwords corpus.txt --fasttext --pairs similarity/*.txt --analogies questions-words.txt
    python -m benchmarks.subwords MODEL --noise 1 2 5 10
    python -m benchmarks.subwords MODEL --sizes 100000 1000000 5000000

"Typos" drops the fifth letter of 300 long words, and looks for each word among the ten nearest.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa

import sgspark
from benchmarks.measure import measure
from benchmarks.quality import add_quality_options, score
from sgspark.model.card import new_card
from sgspark.parts.fitting import shared_parts, unexplained
from sgspark.parts.solver import regress
from sgspark.text.features import ngram_features

SGSPARK = [sys.executable, "-m", "sgspark"]
FASTTEXT = """import fasttext, os, sys
settings = {"dim": 100, "ws": 5, "neg": 5, "epoch": 5, "minCount": 5, "t": 1e-3, "minn": 3, "maxn": 6, "verbose": 0}
fasttext.train_unsupervised(sys.argv[1], thread=len(os.sched_getaffinity(0)), **settings).save_model(sys.argv[2])"""
FOLDS, LEAST_COUNT = 5, 20


def typos_found(model: sgspark.Embeddings) -> float:
    words = [word for word in model.words[1000:20_000] if len(word) > 7 and word[:4] + word[5:] not in model]
    words = words[:: max(1, len(words) // 300)][:300]
    rankings = model.most_similar_batch([word[:4] + word[5:] for word in words])
    return float(np.mean([word in dict(ranking) for word, ranking in zip(words, rankings, strict=True)]))


def scores(model: sgspark.Embeddings, options: argparse.Namespace) -> str:
    found = score(model.words, model.vectors, options)
    found |= {
        file.stem: sgspark.evaluate.word_pairs(model, file).value or 0 for file in options.pairs if "RW" in file.stem
    }
    if options.analogies:
        sections = sgspark.evaluate.analogies(model, options.analogies, restrict_vocab=30_000).sections
        semantic = [section for section in sections if section.covered and not section.name.startswith("gram")]
        found["semantic"] = np.average([s.value or 0 for s in semantic], weights=[s.covered for s in semantic])
    if model.has_subwords:
        found["typos"] = typos_found(model)
    return "   ".join(f"{name} {value:.3f}" for name, value in found.items())


def compare(options: argparse.Namespace, scratch: Path) -> None:
    train = [*SGSPARK, "train", options.source, "--shards", "tokens", "-o"]
    commands = {"plain": [*train, scratch / "plain"], "subwords": [*train, scratch / "subwords", "--subwords", "3-6"]}
    if options.fasttext:
        commands["fasttext"] = [sys.executable, "-c", FASTTEXT, options.source, scratch / "fasttext.bin"]
    for name, command in commands.items():
        seconds = measure(command).seconds
        if name == "fasttext":
            sgspark.import_vectors(scratch / "fasttext.bin", scratch / name)
        print(f"{name:9}{seconds:6.1f} s   {scores(sgspark.load(scratch / name), options)}", flush=True)


def held_out_error(model: sgspark.Embeddings, noise: float) -> float:
    """The share of variance left in a fifth of the words' trained vectors, as the others predict them.

    Rare words are not scored, since their own vectors are mostly noise.
    """
    _, design = shared_parts(ngram_features(model.words, 3, 6), np.empty(0, np.uint64))
    variances = unexplained(design) + noise / np.sqrt(model.counts)
    vectors, is_held = (model.vectors - model.vectors.mean(axis=0))[:, :32], np.arange(len(model)) % FOLDS == 0
    part_vectors = regress(design[~is_held], variances[~is_held], vectors[~is_held])
    scored = is_held & (model.counts >= LEAST_COUNT)
    return float(np.square(design[scored] @ part_vectors - vectors[scored]).sum() / np.square(vectors[scored]).sum())


def time_size(model: sgspark.Embeddings, size: int, scratch: Path) -> None:
    """On the model's words, and then compounds of two of them."""
    random, known = np.random.default_rng(0), model.words
    pairs = random.integers(len(known), size=(size + size // 8, 2)).tolist()
    words = list(dict.fromkeys([*known, *(known[a][:6] + known[b][-5:] for a, b in pairs)]))[:size]
    vocabulary = pa.table({"word": words, "count": 5 * len(words) // np.arange(1, len(words) + 1)})
    vectors = np.resize(model.vectors, (len(words), model.dim))
    card = new_card(words=len(words), dim=model.dim, imported_from="parquet")
    sgspark.Embeddings(vocabulary, vectors, None, card).save(scratch / "large", overwrite=True)
    del vectors
    run = measure([*SGSPARK, "extend", scratch / "large", "--subwords", "3-6", "-o", scratch / "fitted", "--overwrite"])
    print(f"{len(words):,} words: {run.seconds:.1f} s, {run.memory['own'] / 1e9:.2f} GB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source")
    parser.add_argument("--fasttext", action="store_true")
    parser.add_argument("--noise", type=float, nargs="*", default=[])
    parser.add_argument("--sizes", type=int, nargs="*", default=[])
    add_quality_options(parser)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if not options.noise and not options.sizes:
            return compare(options, Path(scratch))
        model = sgspark.load(options.source).as_trained
        for noise in options.noise:
            print(f"noise {noise:g}: held-out error {held_out_error(model, noise):.4f}", flush=True)
        for size in options.sizes:
            time_size(model, size, Path(scratch))


if __name__ == "__main__":
    main()
