"""The benchmarks run, and count what they say. How fast anything is, no test asks."""

import collections
import json
import subprocess
import sys
from pathlib import Path

from benchmarks.corpora import reshape

ROOT = Path(__file__).parents[1]
WORD2VEC = f"""#!{sys.executable}
import struct, sys
flags = dict(zip(sys.argv[1::2], sys.argv[2::2]))
assert (flags["-size"], flags["-iter"], flags["-cbow"]) == ("2", "1", "0")
print("Progress: 0%", "Progress: 100%", sep="\\r", flush=True)
open(flags["-output"], "wb").write(b"2 2\\n" + b"".join(w + struct.pack("<2f", 1, 0) + b"\\n" for w in (b"a ", b"b ")))
"""


def benchmark(name, *arguments):
    return subprocess.run(
        [sys.executable, "-m", f"benchmarks.{name}", *arguments], cwd=ROOT, capture_output=True, text=True
    )


def test_the_suite_runs_sgspark_a_library_and_a_binary(topics_file, tmp_path):
    (program := tmp_path / "word2vec").write_text(WORD2VEC)
    program.chmod(0o755)
    options = ["--systems", "tokens", "gensim", "--set", "dim=2", "--set", "epochs=1"]
    result = benchmark("suite", topics_file, *options, "--binary", program, "--results", tmp_path / "results.json")
    assert result.returncode == 0, result.stderr
    rows = json.loads((tmp_path / "results.json").read_text())
    assert {name: row["words"] for name, row in rows.items()} == {"tokens": 200, "gensim": 200, "word2vec": 2}
    assert {round(row["seconds"] * row["tokens_per_second"]) for row in rows.values()} == {40_000}


def test_the_gpu_script_checks_quality_in_simulation(topics_file):
    options = [
        "--simulate",
        "--baskets",
        "3000",
        "--set",
        "dim=16",
        "--set",
        "epochs=4",
        "--set",
        "training.in_flight=64",
    ]
    result = benchmark("gpu", topics_file, *options)
    assert result.returncode == 0, result.stdout + result.stderr
    assert [line.split()[0] for line in result.stdout.splitlines()] == ["met"] * 4


def test_each_copy_of_a_corpus_has_its_own_rare_words(tmp_path):
    (tmp_path / "source.txt").write_text("a b a\nc a\n")
    reshape(tmp_path / "source.txt", tmp_path / "copies.txt", copies=3, shared_words=1)
    counts = collections.Counter((tmp_path / "copies.txt").read_text().split())
    assert counts == {"a": 9} | dict.fromkeys(["b", "c", "b_1", "c_1", "b_2", "c_2"], 1)
