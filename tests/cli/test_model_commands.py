"""The commands that read a model, run in this process to save their start."""

import json
import os
import shlex
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sgspark.cli.main import build_parser, main
from tests.corpora import save_model


@pytest.fixture
def sgspark(tmp_path, monkeypatch, capsys):
    save_model(tmp_path / "model", {"man": (1, 0, 0), "woman": (0, 2, 0), "king": (1, 0, 1), "queen": (0, 1, 1)})
    (tmp_path / "words.txt").write_bytes(b'\xef\xbb\xbf"Woman"\r\n\r\n queen \r\n')
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *arguments: None)

    def run(arguments):
        main(shlex.split(arguments))
        return json.loads(capsys.readouterr().out) if "--json" in arguments else capsys.readouterr().out

    return run


def test_vectors_and_similarity(sgspark):
    assert sgspark("vector model King --text 'man, woman and child'") == (
        "King\t1.0 0.0 1.0\nman, woman and child\t0.5 1.0 0.0\n"
    )
    assert sgspark("vector model --words words.txt --json") == {"Woman": [0, 2, 0], "queen": [0, 1, 1]}
    assert sgspark("similarity model king queen") == "0.500\n"
    assert sgspark("similarity model king man --json") == {"similarity": 0.707107}


def test_neighbours_of_words_texts_and_vectors(sgspark):
    found = sgspark("similar model -k 1 king --words words.txt --text 'a man' --vector '-1 0 9' --json")
    best = {query: ranking[0]["word"] for query, ranking in found.items()}
    assert best == {"king": "man", "Woman": "queen", "queen": "woman", "a man": "man", "-1 0 9": "queen"}


def test_no_control_character_reaches_the_terminal(sgspark, capsys):
    word = "red\x1b[31m\x9b\x7f"
    save_model(Path("odd"), {"a": (1, 0), word: (1, 1)}, tokenized=False)
    main(["similar", "odd", "a", "--json"])
    shown = capsys.readouterr().out
    assert json.loads(shown)["a"][0]["word"] == word
    pq.write_table(pa.table({word: ["a"], "other": ["b"]}), "stock.parquet")
    for arguments in (["similar", "odd", "a", "--candidates", "stock.parquet"], ["info", word], ["info", "odd", word]):
        with pytest.raises(SystemExit):
            main(arguments)
        error = capsys.readouterr().err
        assert "red\\x1b[31m" in error
        shown += error
    assert shown.replace("\n", "").isprintable()


def test_every_command_has_help_for_every_argument():
    (commands,) = build_parser()._subparsers._group_actions
    for name, parser in commands.choices.items():
        assert "%%" not in parser.format_help()
        assert [action.dest for action in parser._actions if not action.help] == [], name


def test_filters(sgspark):
    pq.write_table(pa.table({"item": ["woman", None, "gone"]}), "stock.parquet")
    assert sgspark("similar model king -k 1 --candidates words.txt") == "king\n  0.500  queen\n"
    assert sgspark("similar model king --candidates stock.parquet") == "king\n  0.000  woman\n"
    assert sgspark("analogy model man king woman --min-count 2 --json") == []


def test_evaluate_and_report(sgspark):
    Path("pairs.csv").write_text("man,king,9\nking,queen,5\nman,woman,1\nman,child,3\n")
    Path("questions.txt").write_text(": royal\nman king woman queen\n")
    Path("seen.txt").write_text("man king queen child\n")
    data = "--pairs pairs.csv --analogies questions.txt --sessions seen.txt -k 1 --score cosine"
    scores = [(s["measure"], s["value"], s["coverage"]) for s in sgspark(f"evaluate model {data} --json")]
    assert scores == [("spearman", 1, 0.75), ("accuracy", 1, 1), ("recall@1", 1 / 3, 2 / 3)]
    assert "3 of 4 pairs (75.0%)" in sgspark(f"evaluate model {data}")
    sgspark(f"report model -o page.html {data}")
    assert "3 of 4 pairs (75.0%)" in Path("page.html").read_text()


def test_export_import_info_and_plot(sgspark):
    sgspark("export model --format Parquet -o vectors.parquet")
    sgspark("import vectors.parquet -o again")
    assert sgspark("similar again king --min-count 3") == sgspark("similar model king --min-count 3")
    assert "imported from           parquet" in sgspark("info again")
    sgspark("plot again king -k 1 -o map.pdf")
    assert Path("map.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("similar model", "give a WORD"),
        ("similar model --vector '1 2'", "3 finite numbers"),
        ("similar model --vector x", "takes numbers"),
        ("similar model king --candidates gone.txt", "gone.txt is not a file"),
        ("similar model king --candidates model", "not a Parquet table"),
        ("vector model --text 'nothing known'", "knows no word"),
        ("evaluate model", "give --pairs or"),
        ("evaluate model --pairs words.txt", "two words and a rating"),
        ("evaluate model --sessions gone.txt", "does not exist"),
        ("plot model -o map.doc", ".png, .svg or .pdf"),
        ("plot model quen -o map.png", "did you mean queen"),
        ("plot model --top 0 -o map.png", "--top"),
        ("report model -o words.txt", "--overwrite"),
        ("import gone.bin -o new", "does not exist"),
        ("import words.txt --format csv -o new", "import format must be"),
        ("import words.txt -o model", "--overwrite"),
        ("neighbors model -o model --overwrite", "not sgspark's"),
        ("neighbors model -o new -k 0", "1 or more"),
        ("neighbors model -o new --min-count 9", "no word passes"),
        ("neighbors model -o new --device tpu", "auto or cpu or cuda"),
    ],
)
def test_bad_input_gets_one_line_and_exit_code_2_and_nothing_is_written(sgspark, capsys, arguments, message):
    with pytest.raises(SystemExit, match="2"):
        sgspark(arguments)
    out, error = capsys.readouterr()
    assert (out, error.count("\n"), message in error) == ("", 1, True), error
    assert sorted(os.listdir()) == ["model", "words.txt"]
