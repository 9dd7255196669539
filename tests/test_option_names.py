"""Errors name a setting, and each interface spells it as its users type it."""

import argparse
import ast
import re
from collections.abc import Iterator
from pathlib import Path

import pytest

import sgspark
from sgspark.cli.main import as_flag, build_parser, main
from sgspark.errors import InputError
from sgspark.ml.params import naming_params
from sgspark.option_names import in_python, option, spelled, spelling_options

PACKAGE = Path(sgspark.__file__).parent
FLAG = re.compile(r"(?<![\w-])--[a-z][a-z-]*(?![\w=-])")


@pytest.fixture(autouse=True)
def options_spelled_as_flags():
    """Replaces the fixture of this name in conftest.py, so that these tests start with Python's spelling."""


def test_one_error_is_spelled_three_ways(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *arguments: None)
    reason = "must be a number from 1e-09 to 1000, not '0'"

    with pytest.raises(InputError) as in_function:
        sgspark.train("corpus.txt", "model", learning_rate="0")
    assert str(in_function.value) == f"learning_rate {reason}"

    with pytest.raises(SystemExit):
        main(["train", "corpus.txt", "-o", "model", "--learning-rate", "0"])
    assert capsys.readouterr().err == f"sgspark: error: --learning-rate {reason}\n"

    with pytest.raises(InputError) as in_estimator, naming_params():
        sgspark.train("corpus.txt", "model", learning_rate="0")
    assert str(in_estimator.value) == f"stepSize {reason}"


@pytest.mark.parametrize(
    ("name", "value", "python", "command_line", "spark_ml"),
    [
        ("min_count", None, "min_count", "--min-count", "minCount"),
        ("shards", "tokens", "shards='tokens'", "--shards tokens", "shards='tokens'"),
        ("lowercase", False, "lowercase=False", "--no-lowercase", "lowercase=False"),
        ("overwrite", True, "overwrite=True", "--overwrite", "overwrite=True"),
        ("k", 5, "k=5", "-k 5", "k=5"),
        ("run.timeout", None, "run.timeout", "run.timeout", "runTimeout"),
        ("run.plaintext", True, "config={'run.plaintext': True}", "--set run.plaintext=true", "runPlaintext=True"),
    ],
)
def test_spellings(name, value, python, command_line, spark_ml):
    mark = option(name, value)
    with spelling_options(in_python):
        assert spelled(mark) == python
    with spelling_options(as_flag):
        assert spelled(mark) == command_line
    with naming_params():
        assert spelled(mark) == spark_ml


def test_no_message_below_the_command_line_holds_a_literal_flag():
    flags = set(flags_of(build_parser())) - {"--help"}  # `sgspark train --help` is good advice in any interface
    found = []
    for path in sorted(PACKAGE.rglob("*.py")):
        if path.parent.name == "cli":
            continue
        for line, text in strings_of(path):
            ours = flags - {"--master"} if "spark-submit" in text else flags
            found += [f"{path.relative_to(PACKAGE)}:{line} {flag}" for flag in FLAG.findall(text) if flag in ours]
    assert not found, "name these with option():\n" + "\n".join(found)


def flags_of(parser: argparse.ArgumentParser) -> Iterator[str]:
    for action in parser._actions:
        yield from action.option_strings
        if isinstance(action, argparse._SubParsersAction):
            for command in action.choices.values():
                yield from flags_of(command)


def strings_of(path: Path) -> Iterator[tuple[int, str]]:
    """Each string in the file, with its line number, except for docstrings."""
    nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    for node in nodes:
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in docstrings:
            yield node.lineno, node.value
