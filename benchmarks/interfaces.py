"""Time each feature that can run on Spark through every interface that it has, as a whole process.

    python -m benchmarks.interfaces corpus.txt events.parquet --user order --item item

All settings are the defaults, but for those that make the feature.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.measure import measure
from benchmarks.systems import spark_submit

INTERFACES = ("command", "python", "spark-submit", "spark-ml")
FROM_PYTHON = """
import json, sys, sgspark
function, arguments, keywords = json.loads(sys.argv[1])
getattr(sgspark, function)(*arguments, **keywords)
"""
FROM_SPARK_ML = """
import sys, sgspark.ml
from pyspark.sql import SparkSession
spark = SparkSession.builder.config(map={"spark.driver.host": "127.0.0.1", "spark.ui.enabled": False}).getOrCreate()
sgspark.ml.Word2Vec(inputCol="value").fit(spark.read.text(sys.argv[1])).save(sys.argv[2])
"""


class Feature(NamedTuple):
    function: str
    inputs: list[str]  # one in braces is the output of that feature
    keywords: dict[str, Any]


def features(corpus: str, events: str, columns: dict[str, str]) -> dict[str, Feature]:
    return {
        "train": Feature("train", [corpus], {}),
        "prepare": Feature("prepare", [corpus], {}),
        "phrases and subwords": Feature("train", [corpus], {"phrases": 1, "subwords": "3-6"}),
        "retrain": Feature("retrain", [corpus], {"run_id": "first"}),
        "neighbors": Feature("neighbors", ["{train}"], {}),
        "approximate neighbors": Feature("neighbors", ["{train}"], {"approximate": True}),
        "baskets": Feature("train", [events], columns | {"baskets": True}),
        "recommend": Feature("recommend", ["{baskets}", events], columns),
    }


def command_of(interface: str, feature: Feature, output: str) -> list[Any]:
    function, inputs, keywords = feature
    flags = [f"--{key.replace('_', '-')}" + ("" if value is True else f"={value}") for key, value in keywords.items()]
    arguments = [*inputs, "--store" if function == "retrain" else "-o", output, *flags]
    commands: dict[str, list[Any]] = {
        "command": [sys.executable, "-m", "sgspark", function, *arguments],
        "python": [sys.executable, "-c", FROM_PYTHON, json.dumps([function, [*inputs, output], keywords])],
        "spark-submit": [*spark_submit(function), *arguments],
        "spark-ml": [sys.executable, "-c", FROM_SPARK_ML, *inputs, output],
    }
    return commands[interface]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus")
    parser.add_argument("events")
    parser.add_argument("--user", required=True, help="the column that makes a basket")
    parser.add_argument("--item", required=True)
    options = parser.parse_args()
    outputs: dict[str, str] = {}
    with tempfile.TemporaryDirectory() as scratch:
        columns = {"user": options.user, "item": options.item}
        for name, feature in features(options.corpus, options.events, columns).items():
            feature = feature._replace(inputs=[outputs.get(path.strip("{}"), path) for path in feature.inputs])
            times = []
            for interface in INTERFACES if name == "train" else INTERFACES[:-1]:
                output = str(Path(scratch, f"{name} by {interface}"))
                outputs.setdefault(name, output)
                seconds = measure(command_of(interface, feature, output), PYSPARK_PYTHON=sys.executable).seconds
                times.append(f"{interface} {seconds:.1f} s")
            print(f"{name:24}{', '.join(times)}", flush=True)


if __name__ == "__main__":
    main()
