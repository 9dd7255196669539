"""The docs' examples run, and their links lead somewhere.

A page's `sh` and `python` blocks run in order, in one folder of generated inputs. A block whose first line starts with
`# Needs` says what it lacks here, such as a cluster, and is only parsed.
"""

import ast
import gzip
import itertools
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sgspark
from sgspark.cli.main import build_parser, main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
LANGUAGES = {"sh", "python", "text", "toml"}
NAMED_WORDS = ["snow rain cold winter night", "king queen man woman crown", "bread wine oil corn salt"]
TOPIC_SIZE = 20


class Block(NamedTuple):
    language: str
    code: str

    @property
    def is_runnable(self):
        return self.language in ("sh", "python") and not self.code.startswith("# Needs ")

    @property
    def commands(self):
        lines = self.code.replace("\\\n", " ").splitlines()
        return [words for line in lines if (words := shlex.split(line, comments=True))]


def blocks_of(page):
    return [Block(*found) for found in FENCE.findall(page.read_text(encoding="utf-8"))]


def prose_of(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def links_of(page):
    """The file and the anchor of each link within the repository."""
    for target in re.findall(r"\]\(([^)\s]+)\)", prose_of(page)):
        if "://" not in target:
            path, _, anchor = target.partition("#")
            yield (page.parent / path).resolve() if path else page.resolve(), anchor


def anchors_of(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def name_of(page):
    return str(page.relative_to(ROOT))


def draw_sentences(topics, count, seed):
    """Each sentence draws its words from one topic."""
    random = np.random.default_rng(seed)
    return [random.choice(topics[number % len(topics)], 8).tolist() for number in range(count)]


def write_lines(file, lines):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("".join(f"{line}\n" for line in lines))


def write_text_inputs(folder):
    topics = [[f"{letter}{number}" for number in range(TOPIC_SIZE)] for letter in "abcdefgh"]
    for topic, words in zip(topics, NAMED_WORDS, strict=False):
        topic[:5] = words.split()
    for seed, name in enumerate(["corpus.txt", "held-out.txt", "text/2025-01-01/a.txt", "text/2025-01-02/a.txt"]):
        lines = [" ".join(sentence) for sentence in draw_sentences(topics, 1600, seed)]
        lines[::10] = [f"{line} new york" for line in lines[::10]]
        write_lines(folder / name, lines)
    reviews = "".join(f"review {number},{line}\n" for number, line in enumerate(lines))
    (folder / "reviews.csv.gz").write_bytes(gzip.compress(f"title,body\n{reviews}".encode()))
    write_lines(folder / "many.txt", ["snow", "king"])
    write_lines(folder / "allowed.txt", topics[0] + topics[1])
    write_lines(folder / "pairs.tsv", ["snow\train\t9", "king\tqueen\t8", "snow\tking\t1", "bread\train\t2"])
    write_lines(folder / "questions-words.txt", [": family", "man king woman queen"])
    write_lines(folder / "run.toml", ["[sampling]", "window = 10"])
    write_lines(folder / "mine.py", ["def split(text):", "    return text.split()"])


def write_item_inputs(folder):
    topics = [[f"SKU-{letter}-{number}" for number in range(TOPIC_SIZE)] for letter in "ABCDEFGH"]
    baskets = draw_sentences(topics, 1600, seed=0)
    events = [
        {"visitor": visitor, "ts": 1_700_000_000 + 60 * step, "sku": sku}
        for visitor, basket in enumerate(baskets)
        for step, sku in enumerate(basket)
    ]
    numbers = {sku: number for number, sku in enumerate(itertools.chain(*topics))}
    pq.write_table(pa.Table.from_pylist(events), folder / "clicks.parquet")
    pq.write_table(pa.Table.from_pylist(events[:800]), folder / "last-week.parquet")
    pq.write_table(pa.table({"product_ids": baskets}), folder / "orders.parquet")
    write_lines(folder / "ratings.dat", (f"{e['visitor']}::{numbers[e['sku']]}::5::{e['ts']}" for e in events))
    write_lines(folder / "order_lines.csv", ["order_id,product", *(f"{e['visitor']},{e['sku']}" for e in events)])
    write_lines(folder / "baskets.txt", map(",".join, baskets))
    lines = [
        f"{e['visitor']},{n % 8},c{e['visitor'] % 50},{1_700_000_000 + 7200 * e['visitor']},{e['sku']}"
        for n, e in enumerate(events)
    ]
    write_lines(folder / "orders.csv", ["order,line,customer,time,sku", *lines])
    write_lines(folder / "catalogue.csv", ["sku,title,department", *(f"{sku},A mug,{sku[4]}" for sku in numbers)])
    write_lines(folder / "in-stock.txt", topics[0])


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """Every file that the examples name, and the folder `model`."""
    folder = tmp_path_factory.mktemp("inputs")
    write_text_inputs(folder)
    write_item_inputs(folder)
    sgspark.train(folder / "corpus.txt", folder / "model", quiet=True, config={"run.engine": "local"})
    return folder


def run_here(blocks):
    names = {"__name__": "__main__"}
    for block in blocks:
        if block.language == "python":
            exec(block.code, names)
            continue
        for program, *arguments in block.commands:
            assert program == "sgspark", "start the block with a comment `# Needs ...`, or run only sgspark in it"
            main(arguments)


def run_with_spark(blocks):
    """In a process of its own, so that its session cannot meet that of another test."""
    assert {block.language for block in blocks} == {"python"}
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join([str(ROOT), *sys.path]),
        "PYSPARK_PYTHON": sys.executable,
        "PYSPARK_SUBMIT_ARGS": "--master local[1] --conf spark.ui.enabled=false pyspark-shell",
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_SUBMIT_OPTS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    }
    script = "\n".join(block.code for block in blocks)
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)


@pytest.mark.parametrize("page", [page for page in PAGES if any(b.is_runnable for b in blocks_of(page))], ids=name_of)
def test_the_examples_run(page, inputs, tmp_path, monkeypatch):
    blocks = [block for block in blocks_of(page) if block.is_runnable]
    code = "".join(block.code for block in blocks)
    trains_the_model = re.search(r'-o model\b|train\(.*, "model"|save\("model"', code)
    shutil.copytree(inputs, tmp_path, dirs_exist_ok=True)
    if trains_the_model:
        shutil.rmtree(tmp_path / "model")
    monkeypatch.chdir(tmp_path)
    if "SparkSession" in code:
        run_with_spark(blocks)
    else:
        monkeypatch.setattr("sgspark.engines.selection._runs_without_spark", lambda *_: True)  # `neighbors` would not
        run_here(blocks)


def check_parses(command):
    program, *arguments = command
    if program == "sgspark":
        build_parser().parse_args(arguments)
    elif program == "spark-submit":
        job = next(argument for argument in arguments if argument.startswith("jobs/"))
        assert (ROOT / job).is_file()
        build_parser().parse_args([Path(job).stem, *arguments[arguments.index(job) + 1 :]])
    elif program.startswith("scripts/"):
        assert (ROOT / program).is_file()
    elif arguments[:1] == ["-m"] and arguments[1].startswith("benchmarks."):
        assert (ROOT / f"{arguments[1].replace('.', '/')}.py").is_file()


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_examples_that_cannot_run_here_parse(page):
    for block in blocks_of(page):
        assert block.language in LANGUAGES, block.code
        if block.language == "python":
            ast.parse(block.code)
        elif block.language == "sh":
            for command in block.commands:
                check_parses(command)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_to_files_and_headings(page):
    broken = [
        f"{file}#{anchor}"
        for file, anchor in links_of(page)
        if not file.exists() or (anchor and anchor not in anchors_of(file))
    ]
    assert not broken


def test_the_readme_links_to_every_page():
    linked = {file for file, _ in links_of(PAGES[0])}
    assert {page.resolve() for page in PAGES[1:]} <= linked
