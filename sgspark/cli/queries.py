"""The commands that read a model. Results go to standard output."""

import argparse
import json
from collections.abc import Callable
from typing import Any

import sgspark
from sgspark.config import SETTINGS


def add_commands(commands: Any) -> None:
    def add(name: str, command: Callable[[argparse.Namespace], None], summary: str) -> argparse.ArgumentParser:
        parser = commands.add_parser(name, help=summary, description=summary)
        parser.set_defaults(command=command)
        parser.add_argument("model", metavar="MODEL", help="a folder made by `sgspark train`")
        return parser

    similar = add("similar", _similar, "list the nearest neighbours of each word")
    similar.add_argument("words", nargs="+", metavar="WORD")
    analogy = add("analogy", _analogy, "complete: A is to B as C is to what?")
    for name in "abc":
        analogy.add_argument(name, metavar=name.upper())
    for parser in (similar, analogy):
        parser.add_argument("-k", type=int, default=10, help="how many words to list (default 10)")
    for parser in (similar, analogy, add("info", _info, "check a model's files, and say how it was made")):
        parser.add_argument("--json", action="store_true", help="print JSON")
    export = add("export", _export, "write the vectors for other tools")
    export.add_argument("--format", required=True, type=str.lower, metavar="word2vec-text|word2vec-binary")
    export.add_argument("-o", "--output", required=True, metavar="PATH", help="the file to make")
    export.add_argument("--overwrite", action="store_true", help="replace that file if it exists")


def _similar(options: argparse.Namespace) -> None:
    model = sgspark.load(options.model)
    found = {word: model.most_similar(word, topn=options.k) for word in options.words}
    if options.json:
        _print_json({word: _records(neighbours) for word, neighbours in found.items()})
    else:
        print("\n\n".join(f"{word}\n{_listing(neighbours)}" for word, neighbours in found.items()))


def _analogy(options: argparse.Namespace) -> None:
    found = sgspark.load(options.model).most_similar([options.b, options.c], options.a, options.k)
    _print_json(_records(found)) if options.json else print(_listing(found))


def _info(options: argparse.Namespace) -> None:
    from sgspark.manifest import as_document

    card = sgspark.load(options.model).card
    if options.json:
        return _print_json(as_document(card))
    corpus, training = card.corpus, card.training
    losses = ("-" if loss is None else f"{loss:.3f}" for loss in training.epoch_loss)
    rows = {
        "words": f"{card.words:,}",
        "dimension": card.dim,
        "created": card.created,
        "corpus": f"{corpus.tokens:,} tokens in {corpus.sentences:,} sentences",
        "coverage": f"{corpus.known_tokens / corpus.tokens:.1%} of the tokens, of {corpus.distinct_words:,} words",
        "trained with": training.describe(),
        "merges": f"{training.rounds:,}, taking {training.merge_seconds / training.seconds:.0%} of the training time",
        "loss by epoch": " ".join(losses),
        "time": ", ".join(f"{stage.lower()} {seconds:.1f} s" for stage, seconds in card.stage_seconds.items()),
    } | {s.name: s.of(card.settings) for s in SETTINGS if s.section != "run" and s.of(card.settings) is not None}
    print("\n".join(f"{name:24}{value}" for name, value in rows.items()))


def _export(options: argparse.Namespace) -> None:
    sgspark.load(options.model).export(options.output, options.format, overwrite=options.overwrite)


def _records(neighbours: list[tuple[str, float]]) -> list[dict[str, Any]]:
    return [{"word": word, "similarity": round(cosine, 6)} for word, cosine in neighbours]


def _listing(neighbours: list[tuple[str, float]]) -> str:
    """A ready token can hold a line break or a terminal's escape code, so those are shown quoted."""
    return "\n".join(f"{cosine:7.3f}  {word if word.isprintable() else repr(word)}" for word, cosine in neighbours)


def _print_json(document: Any) -> None:
    print(json.dumps(document, ensure_ascii=False, indent=2))
