"""The commands that need no JVM: queries, and every error that is known before Spark starts."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from sgspark.cli.main import main
from tests.corpora import save_model


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    save_model(tmp_path / "model", {"man": (1, 0, 0), "woman": (0, 2, 0), "king": (1, 0, 1), "queen": (0, 1, 1)})
    (tmp_path / "corpus.txt").write_text("a b\n")
    (tmp_path / "empty.txt").touch()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))  # so nothing here can have started Spark


def sgspark(arguments):
    return subprocess.run([sys.executable, "-m", "sgspark", *arguments.split()], capture_output=True, text=True)


def test_similar_and_analogy():
    assert sgspark("similar model King woman -k 1").stdout == "King\n  0.707  man\n\nwoman\n  0.707  queen\n"
    expected = {"king": [{"word": "man", "similarity": 0.707107}, {"word": "queen", "similarity": 0.5}]}
    assert json.loads(sgspark("similar model king -k 2 --json").stdout) == expected
    assert json.loads(sgspark("analogy model man king woman --json").stdout)[0]["word"] == "queen"


def test_info():
    assert "1 worker, device cpu, kernel numba" in sgspark("info model").stdout
    card = json.loads(sgspark("info model --json").stdout)
    assert (card["words"], card["dim"], card["training"]["epoch_loss"]) == (4, 3, [2.5])


def test_export():
    assert sgspark("export model --format word2vec-text -o out.txt").returncode == 0
    assert Path("out.txt").read_text().startswith("4 3\nman 1 0 0\n")


def test_a_query_loads_nothing_heavy():
    script = """
import sys
from sgspark.cli.main import main
for command in ("similar model king", "similar model --text king --min-count 1", "info model"):
    main(command.split())
assert "pandas" not in sys.modules  # it would double a query's time
for command in ("export model --format word2vec-binary -o out.bin", "import out.bin -o again"):
    main(command.split())
sys.exit(", ".join({"pyspark", "py4j", "torch", "numba", "triton"} & set(sys.modules)) or 0)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "required: COMMAND"),
        ("train corpus.txt", "required: -o"),
        ("train gone.txt -o out", "gone.txt does not exist"),
        ("prepare *.gone -o out", "no file matches"),
        ("train empty.txt -o out", "empty.txt is empty"),
        ("train corpus.txt -o out --dim 0", "--dim must be"),
        ("train corpus.txt -o out --sample -1e-3", "--sample"),
        ("train corpus.txt -o out --windows 3", "did you mean --window"),
        ("train corpus.txt -o out --set averaging.speed=3", "unknown setting"),
        ("train corpus.txt -o out --set dim", "SECTION.KEY=VALUE"),
        ("train corpus.txt -o corpus.txt", "is a file"),
        ("train corpus.txt -o corpus.txt/out", "cannot write the output"),
        ("train corpus.txt -o /proc/out", "cannot write the output"),
        ("train corpus.txt -o out --work-dir /proc/work", "cannot write the work folder"),
        ("train corpus.txt -o model", "give --overwrite"),
        ("train corpus.txt -o . --overwrite", "not sgspark's"),
        ("similar gone king", "does not exist"),
        ("similar . king", "is not a model"),
        ("similar model kign", "did you mean king"),
        ("similar model king -k 0", "1 or more"),
        ("export model --format word2vec-text -o model --overwrite", "name a file"),
        ("export model --format csv -o out", "word2vec-text or word2vec-binary"),
        ("export model --format word2vec-text -o /proc/out", "cannot write"),
    ],
)
def test_bad_input_gets_one_line_and_exit_code_2_and_nothing_is_written(arguments, message, capfd, monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *arguments: None)
    with pytest.raises(SystemExit) as stopped:
        main(arguments.split())
    assert_refused(stopped.value.code, *capfd.readouterr(), message)


def test_a_run_that_needs_spark_and_finds_no_java_is_refused_the_same_way():
    result = sgspark("train corpus.txt -o out --workers 2")
    assert_refused(result.returncode, result.stdout, result.stderr, "install Java 17")


def assert_refused(exit_code, stdout, stderr, message):
    assert (exit_code, stdout, stderr.count("\n")) == (2, "", 1), stderr
    assert message in stderr
    assert sorted(os.listdir()) == ["corpus.txt", "empty.txt", "model"]
