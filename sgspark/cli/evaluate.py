"""The commands that show how good a model is: `evaluate`, `plot` and `report`."""

import argparse
import sys
import warnings
from typing import TYPE_CHECKING, Any

import sgspark
from sgspark.cli import graph_scores
from sgspark.cli.options import (
    add_json,
    add_model_command,
    add_optional_words,
    add_output,
    add_score,
    add_setting_flags,
    given_flags,
    print_json,
    print_table,
)
from sgspark.errors import InputError, printable
from sgspark.reporting import MAP_WORDS

if TYPE_CHECKING:
    from sgspark.evaluate import Score
    from sgspark.model.embeddings import Embeddings

# The settings of `train` that also say how to read held-out data.
READING_SETTINGS = (
    *("format", "encoding", "column", "skip_undecodable", "skip_malformed", "tokenizer"),
    *("user", "time", "item", "order_by", "gap", "time_format", "collapse_repeats", "max_per_user", "baskets"),
)
TEST_DATA_HELP = {
    "pairs": "word similarity, from lines of `WORD WORD RATING`: how well cosines correlate with the ratings",
    "analogies": "accuracy on analogies, from lines of `A B C D` as in questions-words.txt",
    "text": "loss on held-out text",
    "sessions": "recall of items in held-out sessions or baskets: one on each row, or a table of events",
}


def add_commands(commands: Any) -> None:
    evaluate = add_model_command(commands, "evaluate", _evaluate, "score a model on your test data")
    add_json(evaluate)
    _add_test_data(evaluate)

    plot = add_model_command(commands, "plot", _plot, "draw a t-SNE map of frequent or chosen words")
    add_optional_words(plot, "words to draw, with their neighbours")
    add_output(plot, "PICTURE", ".png, .svg or .pdf file to write")
    plot.add_argument(
        "--top",
        type=int,
        default=MAP_WORDS,
        metavar="N",
        help="with no WORD, draw the N most frequent words (default: %(default)s)",
    )
    plot.add_argument("-k", type=int, default=10, help="neighbours to draw for each WORD (default: %(default)s)")

    report = add_model_command(commands, "report", _report, "write an HTML report on a model")
    add_output(report, "PAGE", ".html file to write")
    _add_test_data(report)


def _add_test_data(parser: argparse.ArgumentParser) -> None:
    scores = parser.add_argument_group("scores")
    for name, help in TEST_DATA_HELP.items():
        scores.add_argument(f"--{name}", nargs="+", action="extend", default=[], metavar="FILE", help=help)
    scores.add_argument(
        "-k", type=int, default=10, help="for --sessions, measure recall among the best K (default: %(default)s)"
    )
    add_score(scores, default=None)
    scores.add_argument(
        "--holdout",
        metavar="PERIOD",
        help="score only the last PERIOD of --sessions, such as 30d or 10%%, training as MODEL on the rest",
    )
    scores.add_argument(
        "--restrict-vocab",
        type=int,
        metavar="N",
        help="for --pairs and --analogies, use only the N most frequent words (default: 300000)",
    )
    scores.add_argument("--match-case", action="store_true", help="for --pairs and --analogies, do not ignore case")
    graph_scores.add_arguments(parser.add_argument_group("scores of a graph"))

    reading = parser.add_argument_group(
        "how to read --text and --sessions",
        "As in `sgspark train`. The columns, gap, time format, repeats and baskets default to the model's own.",
    )
    add_setting_flags(reading, READING_SETTINGS)


def _scores(model: "Embeddings", options: argparse.Namespace) -> list["Score"]:
    from sgspark import evaluate

    matching: dict[str, Any] = {"case_insensitive": not options.match_case}
    if options.restrict_vocab is not None:
        matching["restrict_vocab"] = options.restrict_vocab
    reading = given_flags(options, READING_SETTINGS)
    scores = [evaluate.word_pairs(model, file, **matching) for file in options.pairs]
    scores += [evaluate.analogies(model, file, **matching) for file in options.analogies]
    if options.text:
        scores.append(evaluate.held_out_loss(model, options.text, **reading))
    if options.holdout and not options.sessions:
        raise InputError("--holdout needs the events to cut it from: give --sessions")
    if options.holdout:
        score = options.score or "predict"
        scores.append(sgspark.backtest(model, options.sessions, options.holdout, options.k, score=score, **reading))
    elif options.sessions:
        scores.append(evaluate.next_item_recall(model, options.sessions, options.k, score=options.score, **reading))
    return scores + graph_scores.scores(model, options)


def _evaluate(options: argparse.Namespace) -> None:
    test_data = [*TEST_DATA_HELP, *graph_scores.TEST_DATA_HELP]
    if not any(getattr(options, name) for name in test_data):
        flags = " or ".join(f"--{name}" for name in test_data)
        raise InputError(f"there is no test data to score the model on: give {flags}")
    scores = _scores(sgspark.load(options.model), options)
    if options.json:
        return print_json([score.as_document() for score in scores])
    rows = [("data", "measure", "score", "details", "coverage")]
    for score in scores:
        rows.append(_table_row(score))
        rows += [_table_row(section, indent="  ") for section in score.sections]
    print_table(rows)


def _table_row(score: "Score", indent: str = "") -> tuple[str, str, str, str, str]:
    return (indent + printable(score.name), *score.cells()[1:])


def _plot(options: argparse.Namespace) -> None:
    model = sgspark.load(options.model)
    with warnings.catch_warnings(record=True) as caught:
        sgspark.plot(model, options.output, options.words, top=options.top, k=options.k, overwrite=options.overwrite)
    for warning in caught:
        print("sgspark: warning:", warning.message, file=sys.stderr)


def _report(options: argparse.Namespace) -> None:
    from sgspark.io.location import Location
    from sgspark.io.outputs import free_file

    free_file(options.output, options.overwrite)  # refuse a taken path before the slow scoring
    model = sgspark.load(options.model)
    title = Location.of(options.model).name
    sgspark.report(model, options.output, _scores(model, options), title=title, overwrite=options.overwrite)
