"""The commands that ask a model something. Results go to standard output."""

import argparse
from typing import TYPE_CHECKING, Any

import sgspark
from sgspark.cli.options import add_json, add_model_command, add_optional_words, add_ranking, filter_of, print_json
from sgspark.errors import InputError, printable

if TYPE_CHECKING:
    from sgspark.model.embeddings import Embeddings, Ranking


def add_commands(commands: Any) -> None:
    similar = add_model_command(commands, "similar", _similar, "list the nearest neighbours of words, texts or vectors")
    vector = add_model_command(commands, "vector", _vector, "print the vectors of words, or the mean vectors of texts")
    for parser in (similar, vector):
        add_optional_words(parser, "a word or an item's id")
        parser.add_argument("--words", dest="file", metavar="FILE", help="more words: one on each line, or Parquet")
        parser.add_argument("--text", action="append", default=[], help="a text, for the mean of its known words")
    similar.add_argument("--vector", action="append", default=[], metavar="'X Y ...'", help="a vector's numbers")
    similarity = add_model_command(commands, "similarity", _similarity, "print the cosine of two words")
    analogy = add_model_command(commands, "analogy", _analogy, "complete: A is to B as C is to what?")
    for parser, names in ((similarity, "ab"), (analogy, "abc")):
        for name in names:
            parser.add_argument(name, metavar=name.upper())
    for parser in (similar, analogy):
        add_ranking(parser)
    info = add_model_command(commands, "info", _info, "check a model's files, and say how it was made")
    for parser in (similar, vector, similarity, analogy, info):
        add_json(parser)


def _asked(model: "Embeddings", options: argparse.Namespace) -> dict[str, Any]:
    """Each word, and each text's or list of numbers' vector, under what the user typed."""
    from sgspark.model.word_lists import read_words

    asked: dict[str, Any] = {word: word for word in options.words + (read_words(options.file) if options.file else [])}
    asked |= {text: model.embed(text) for text in options.text if text not in asked}
    for numbers in getattr(options, "vector", []):
        try:
            asked[numbers] = [float(number) for number in numbers.strip("[] \n").replace(",", " ").split()]
        except ValueError:
            raise InputError(f"--vector takes numbers parted by spaces or commas, not {numbers[:60]!r}") from None
    if not asked:
        raise InputError("nothing was asked for: give a WORD, --words or --text")
    return asked


def _similar(options: argparse.Namespace) -> None:
    model = sgspark.load(options.model)
    asked = _asked(model, options)
    found = dict(zip(asked, model.most_similar_batch(asked.values(), options.k, **filter_of(options)), strict=True))
    if options.json:
        print_json({name: _records(ranking) for name, ranking in found.items()})
    else:
        print("\n\n".join(f"{printable(name)}\n{_listing(ranking)}" for name, ranking in found.items()))


def _vector(options: argparse.Namespace) -> None:
    model = sgspark.load(options.model)
    vectors = {
        name: model[query] if isinstance(query, str) else query for name, query in _asked(model, options).items()
    }
    if options.json:
        print_json({name: [float(str(value)) for value in vector] for name, vector in vectors.items()})
    else:
        print("\n".join(f"{printable(name)}\t{' '.join(map(str, vector))}" for name, vector in vectors.items()))


def _similarity(options: argparse.Namespace) -> None:
    cosine = sgspark.load(options.model).similarity(options.a, options.b)
    print_json({"similarity": round(cosine, 6)}) if options.json else print(f"{cosine:.3f}")


def _analogy(options: argparse.Namespace) -> None:
    found = sgspark.load(options.model).analogy(options.a, options.b, options.c, options.k, **filter_of(options))
    print_json(_records(found)) if options.json else print(_listing(found))


def _info(options: argparse.Namespace) -> None:
    from sgspark.io.manifest import as_document
    from sgspark.reporting import summary

    card = sgspark.load(options.model).card
    if options.json:
        return print_json(as_document(card))
    times = ", ".join(f"{stage.lower()} {seconds:.1f} s" for stage, seconds in card.stage_seconds.items())
    tables = [
        summary.overview(card) | ({"time": times} if times else {}),
        summary.accounting(card),
        summary.settings(card),
    ]
    blocks = ("\n".join(f"{printable(k):23} {printable(v)}" for k, v in table.items()) for table in tables if table)
    print("\n\n".join(blocks))


def _records(ranking: "Ranking") -> list[dict[str, Any]]:
    return [{"word": word, "similarity": round(cosine, 6)} for word, cosine in ranking]


def _listing(ranking: "Ranking") -> str:
    return "\n".join(f"{cosine:7.3f}  {printable(word)}" for word, cosine in ranking)
