"""Every query, on an install that has only requirements-serving.txt. CI makes one, and names its interpreter."""

import os
import subprocess

import pytest

import sgspark
from tests.corpora import topic_lines

QUERIES = """
import importlib.util, sgspark
from sgspark.cli.main import main

assert not any(map(importlib.util.find_spec, ["torch", "pyspark", "numba", "scipy", "pandas"]))
words, items = sgspark.load("words"), sgspark.load("store")
assert words.most_similar("t0w1x")[0][0].startswith("t0")
assert words.embed_batch(["t0w1 t0w2", "t1w1"]).shape == (2, 8)
assert words.doesnt_match(["t0w1", "t0w2", "t1w1"]) == "t1w1"
assert items.add_items([{"id": "new", "topic": "t2"}]).recommend(["new"])[0][0].startswith("t2")
assert len(sgspark.Store("store").versions()) == 1
for command in ("similar store t0w1 --score predict", "recommend store t0w1", "analogy words t0w1 t0w2 t1w1",
                "similarity words t0w1 t0w2", "vector words t0w1", "info store", "versions store",
                "export words --format parquet -o vectors.parquet"):
    main(command.split())
main("train text.txt -o model".split())
"""


@pytest.mark.skipif("SERVING_PYTHON" not in os.environ, reason="needs an install for serving")
def test_queries_are_answered_and_training_says_what_it_lacks(tmp_path):
    lines = topic_lines(topics=4, lines=1000)
    table = [{"id": word, "topic": word[:2]} for word in set(" ".join(lines).split())]
    sgspark.train(lines, tmp_path / "words", subwords="3-6", dim=8, quiet=True)
    sgspark.retrain(lines, tmp_path / "store", "1", attributes=table, blend=0.5, dim=8, quiet=True)
    command = [os.environ["SERVING_PYTHON"], "-I", "-c", QUERIES]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "is not installed: install sgspark with its dependencies" in result.stderr
    assert (result.returncode, (tmp_path / "vectors.parquet").exists()) == (2, True)
