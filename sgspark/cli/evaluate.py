"""The commands that show how good a model is: `evaluate`, `plot` and `report`."""

import argparse
import sys
import warnings
from typing import TYPE_CHECKING, Any

import sgspark
from sgspark.cli.options import add_json, add_model_command, add_optional_words, add_output, print_json, print_table
from sgspark.config.settings import find_setting
from sgspark.errors import InputError, printable
from sgspark.reporting import MAP_WORDS

if TYPE_CHECKING:
    from sgspark.evaluate import Score
    from sgspark.model.embeddings import Embeddings

READING = (
    *("format", "encoding", "column", "skip-undecodable", "skip-malformed", "tokenizer"),
    *("user", "time", "item", "gap", "time-format", "collapse-repeats", "max-per-user", "baskets"),
)
DATA = {
    "pairs": "lines `WORD WORD RATING`, for their correlation with the cosines",
    "analogies": "lines `A B C D`, such as questions-words.txt, for the accuracy",
    "text": "held-out text, for the loss",
    "sessions": "held-out sessions or baskets, one on each row or as a table of events, for the recall of items",
}


def add_commands(commands: Any) -> None:
    evaluate = add_model_command(
        commands, "evaluate", _evaluate, "score a model, and show how much of the data it knows"
    )
    add_json(evaluate)
    plot = add_model_command(
        commands, "plot", _plot, "draw a t-SNE map of frequent words, or of some and their neighbours"
    )
    add_optional_words(plot, "draw these words and their neighbours")
    add_output(plot, "PICTURE", "the .png, .svg or .pdf file to make")
    plot.add_argument(
        "--top", type=int, default=MAP_WORDS, metavar="N", help=f"with no WORD, how many (default {MAP_WORDS})"
    )
    plot.add_argument("-k", type=int, default=10, help="neighbours of each WORD (default 10)")
    report = add_model_command(commands, "report", _report, "write one HTML page about a model")
    add_output(report, "PAGE", "the .html file to make")
    for parser in (evaluate, report):
        for name, help in DATA.items():
            parser.add_argument(f"--{name}", nargs="+", action="extend", default=[], metavar="FILE", help=help)
        parser.add_argument("-k", type=int, default=10, help="neighbours offered for each item (default 10)")
        parser.add_argument(
            "--restrict-vocab",
            type=int,
            metavar="N",
            help="frequent words that pairs and analogies may use (default 300000)",
        )
        parser.add_argument("--match-case", action="store_true", help="in pairs and analogies, let case matter")
        held_out = parser.add_argument_group(
            "reading --text and --sessions, as in `sgspark train`",
            "The model's own columns, gap, time format, repeats and baskets apply unless they are given here.",
        )
        for flag in READING:
            setting = find_setting(flag)
            action: Any = argparse.BooleanOptionalAction if setting.kind is bool else "store"
            held_out.add_argument(f"--{flag}", dest=flag, action=action, help=setting.help.replace("%", "%%"))


def _scores(model: "Embeddings", options: argparse.Namespace) -> list["Score"]:
    from sgspark import evaluate

    rules: dict[str, Any] = {"case_insensitive": not options.match_case}
    if options.restrict_vocab is not None:
        rules["restrict_vocab"] = options.restrict_vocab
    reading = {flag: value for flag in READING if (value := getattr(options, flag)) is not None}
    scores = [evaluate.word_pairs(model, file, **rules) for file in options.pairs]
    scores += [evaluate.analogies(model, file, **rules) for file in options.analogies]
    if options.text:
        scores.append(evaluate.held_out_loss(model, options.text, **reading))
    if options.sessions:
        scores.append(evaluate.next_item_recall(model, options.sessions, options.k, **reading))
    return scores


def _evaluate(options: argparse.Namespace) -> None:
    if not any(getattr(options, name) for name in DATA):
        raise InputError(f"there is nothing to score on: give {' or '.join(f'--{name}' for name in DATA)}")
    scores = _scores(sgspark.load(options.model), options)
    if options.json:
        return print_json([score.as_document() for score in scores])
    rows = [("data", "measure", "score", "beside it", "coverage")]
    for score in scores:
        for indent, part in [("", score), *(("  ", section) for section in score.sections)]:
            rows.append((indent + printable(part.name), *part.cells()[1:]))
    print_table(rows)


def _plot(options: argparse.Namespace) -> None:
    model = sgspark.load(options.model)
    with warnings.catch_warnings(record=True) as caught:
        sgspark.plot(model, options.output, options.words, top=options.top, k=options.k, overwrite=options.overwrite)
    for warning in caught:
        print("sgspark: warning:", warning.message, file=sys.stderr)


def _report(options: argparse.Namespace) -> None:
    from sgspark.io.location import Location
    from sgspark.io.outputs import free_file

    free_file(options.output, options.overwrite)
    model, title = sgspark.load(options.model), Location.of(options.model).name
    sgspark.report(model, options.output, _scores(model, options), title=title, overwrite=options.overwrite)
