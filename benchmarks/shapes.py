"""Look for cliffs: time one epoch of `sgspark train` at many shapes, one change from the defaults at a time.

    python -m benchmarks.shapes corpus.txt

A shape's kernel is compiled off the clock. GFLOP/s counts six operations for each pair, target and dimension, so it
shows how well a shape uses the cores, whatever its amount of work.
"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

import sgspark
from benchmarks.corpora import reshape
from benchmarks.measure import measure

SETTINGS = ("dim=100", "dim=32", "dim=128", "dim=300", "negatives=2", "negatives=20", "window=2", "window=15")
CASES = (*SETTINGS, "sentence=3", "sentence=1000", "cpu=haswell")
AVX2 = "+avx,+avx2,+fma,+bmi,+bmi2,+sse4.2"


def time_case(case: str, corpus: Path, extra: list[str], scratch: Path) -> str:
    (name, value), environment = case.split("="), {}
    flags = ["--epochs=1", "--master=local[*]", "-o", scratch / "model", "--overwrite", *extra]
    reshape(corpus, scratch / "first.txt", tokens=10_000)
    if name == "cpu":
        environment = {"NUMBA_CPU_NAME": value, "NUMBA_CPU_FEATURES": AVX2}
    elif name == "sentence":
        reshape(corpus, corpus := scratch / "corpus.txt", sentence=int(value))
    else:
        flags.append(f"--set={case}")
    command = [sys.executable, "-m", "sgspark", "train"]
    measure([*command, scratch / "first.txt", *flags[2:]], **environment)  # with as many epochs as it needs
    measured = measure([*command, corpus, *flags], **environment)
    card = sgspark.load(scratch / "model").card
    training, stages = card.training, card.stage_seconds
    assert training
    assert card.settings
    operations = 6 * training.pairs * (1 + card.settings.sampling.negatives) * card.dim
    shutil.rmtree(scratch / "model")
    return (
        f"{case:16}{measured.seconds:6.1f} s   kernel {training.kernel_seconds:5.2f} s "
        f"{operations / training.kernel_seconds / 1e9:4.0f} GFLOP/s   {measured.memory['all'] / 1e9:.1f} GB   "
    ) + ", ".join(f"{stage.lower()} {seconds:.1f}" for stage, seconds in stages.items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--cases", nargs="+", default=CASES)
    parser.add_argument("--set", action="append", default=[], metavar="SETTING=VALUE")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for case in options.cases:
            print(time_case(case, options.corpus, [f"--set={item}" for item in options.set], Path(scratch)), flush=True)


if __name__ == "__main__":
    main()
