"""Time sgspark beside its peers, with the same corpus, settings and cores, and score the vectors of each.

    python -m benchmarks.suite corpus.txt --systems triples tokens gensim mllib fasttext --binary ./pWord2Vec \\
        --pairs similarity/*.txt --analogies questions-words.txt --results results.json

Each system runs as a whole process, from its imports to its saved vectors. The peers cannot tokenize, so they get a
tokenized, uncompressed copy of the corpus, made off the clock. Run nothing else on the machine meanwhile.
"""

import argparse
import functools
import json
import shutil
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.quality import add_quality_options, score
from benchmarks.systems import SYSTEMS, Run, Trial, binary
from sgspark.config import Config
from sgspark.io.listing import find_files
from sgspark.machine import usable_cores
from sgspark.ragged import cut_lists
from sgspark.readers.reader import Reader

PEER_LINE = 10_000  # gensim and MLlib train nothing past this many tokens of a line, and text8 is one line

PEERS_DEFAULTS = {"epochs": "5", "sample": "0.001"}  # sgspark would otherwise choose these by the corpus


def write_tokenized(inputs: list[str], config: Config, target: Path) -> Counter[str]:
    counts: Counter[str] = Counter()
    with target.open("w", encoding="utf-8") as file:
        files = find_files(inputs)
        for block in Reader.for_files(files, config).read_on_this_thread(files)[0]:
            _, offsets = cut_lists(block.offsets, PEER_LINE)
            words = pa.LargeListArray.from_arrays(offsets, block.words.take(block.ids).cast(pa.string()))
            file.writelines(f"{line}\n" for line in pc.binary_join(words, " ").to_pylist())
            counts.update(dict(zip(block.words.to_pylist(), block.counts().tolist(), strict=True)))
    return counts


def figures(run: Run, counts: Counter[str], epochs: int, options: argparse.Namespace) -> dict[str, Any]:
    words, vectors = run.read_vectors()
    order = sorted(range(len(words)), key=lambda i: -counts[words[i]])  # the scores take frequent words first
    return {
        "seconds": run.measured.seconds,
        "kernel_seconds": run.kernel_seconds,
        "tokens_per_second": counts.total() * epochs / run.measured.seconds,
        "words": len(words),
        "memory": run.measured.memory,
        "stages": run.stages,
        "scores": score([words[i] for i in order], vectors[order], options),
    }


def describe(name: str, row: dict[str, Any]) -> str:
    kernel = f"{row['kernel_seconds']:.1f} s" if row["kernel_seconds"] else "not shown"
    parts = {
        "stages": [f"{stage} {seconds:.1f} s" for stage, seconds in row["stages"].items()],
        "peak memory": [f"{process} {size / 1e9:.2f} GB" for process, size in row["memory"].items() if size > 1e7],
        "quality": [f"{row['words']:,} words", *(f"{measure} {value:.3f}" for measure, value in row["scores"].items())],
    }
    head = f"{name}: {row['seconds']:.1f} s, {row['tokens_per_second'] / 1e6:.2f}M tokens/s, kernel {kernel}"
    return "\n".join([head, *(f"    {title:13}{', '.join(items)}" for title, items in parts.items())])


def ratios(results: dict[str, Any], key: str) -> str:
    """How many times faster each row's system is than each column's."""
    times = {name: row[key] for name, row in results.items() if row[key]}
    rows = [[key, *times], *([name, *(f"{t / own:.2f}x" for t in times.values())] for name, own in times.items())]
    return "\n".join("".join(f"{cell:>15}" for cell in row) for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("inputs", nargs="+")
    parser.add_argument("--systems", nargs="*", choices=SYSTEMS, default=["triples", "tokens", "gensim"])
    parser.add_argument("--binary", action="append", default=[], help="a program with word2vec.c's flags")
    parser.add_argument("--set", action="append", default=[], metavar="SETTING=VALUE", help="for all systems")
    parser.add_argument("--results", type=Path, help="a JSON file to add the figures to; its others get ratios too")
    add_quality_options(parser)
    options = parser.parse_args()
    settings = PEERS_DEFAULTS | dict(item.split("=", 1) for item in options.set)
    config, cores = Config().updated(settings), usable_cores()
    systems = {name: SYSTEMS[name] for name in options.systems}
    systems |= {Path(program).name: functools.partial(binary, program) for program in options.binary}
    results = json.loads(options.results.read_text()) if options.results and options.results.exists() else {}

    with tempfile.TemporaryDirectory() as scratch:
        tokenized, outputs = Path(scratch, "corpus.txt"), Path(scratch, "outputs")
        counts = write_tokenized(options.inputs, config, tokenized)
        print(f"{counts.total():,} tokens, {config.sampling.epochs} epochs, {cores} cores\n")
        for name, system in systems.items():
            outputs.mkdir()
            run = system(Trial(options.inputs, tokenized, outputs / name, settings, cores))
            results[name] = figures(run, counts, config.sampling.epochs, options)
            print(describe(name, results[name]), flush=True)
            shutil.rmtree(outputs)
            if options.results:
                options.results.write_text(json.dumps(results, indent=1))
    print(f"\n{ratios(results, 'seconds')}\n\n{ratios(results, 'kernel_seconds')}")


if __name__ == "__main__":
    main()
