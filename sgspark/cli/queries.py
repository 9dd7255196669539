"""The commands that ask a model something. Results go to standard output."""

import argparse
from typing import TYPE_CHECKING, Any

import sgspark
from sgspark.cli.options import (
    add_json,
    add_model_command,
    add_optional_words,
    add_ranking,
    add_score,
    filter_of,
    print_json,
)
from sgspark.errors import InputError, printable

if TYPE_CHECKING:
    from sgspark.model.embeddings import Embeddings, Ranking


def add_commands(commands: Any) -> None:
    similar = add_model_command(commands, "similar", _similar, "list the nearest neighbours of words, texts or vectors")
    _add_queries(similar)
    similar.add_argument(
        "--vector", action="append", default=[], metavar="'X Y ...'", help="a vector to look up, as its numbers"
    )
    add_ranking(similar)
    add_score(similar, "cosine")

    vector = add_model_command(commands, "vector", _vector, "print the vectors of words, or the mean vectors of texts")
    _add_queries(vector)

    similarity = add_model_command(commands, "similarity", _similarity, "print the cosine similarity of two words")
    similarity.add_argument("a", metavar="A", help="a word or an item id")
    similarity.add_argument("b", metavar="B", help="another")

    analogy = add_model_command(commands, "analogy", _analogy, "complete an analogy: A is to B as C is to what?")
    for name, example in (("a", "man"), ("b", "king"), ("c", "woman")):
        analogy.add_argument(name, metavar=name.upper(), help=f"a word, such as {example}")
    add_ranking(analogy)

    info = add_model_command(commands, "info", _info, "check a model's files, and show how it was trained")
    for parser in (similar, vector, similarity, analogy, info):
        add_json(parser)


def _add_queries(parser: argparse.ArgumentParser) -> None:
    add_optional_words(parser, "a word or an item id")
    parser.add_argument("--words", dest="file", metavar="FILE", help="a file of words: one on each line, or Parquet")
    parser.add_argument(
        "--text", action="append", default=[], help="a text, taken as the mean vector of its known words"
    )


def _queries(model: "Embeddings", options: argparse.Namespace) -> dict[str, Any]:
    """Maps what the user typed to the word or vector to look up."""
    from sgspark.model.word_lists import read_words

    words = options.words + (read_words(options.file) if options.file else [])
    queries: dict[str, Any] = {word: word for word in words}
    queries |= {text: model.embed(text) for text in options.text if text not in queries}
    queries |= {numbers: _parse_vector(numbers) for numbers in getattr(options, "vector", [])}
    if not queries:
        raise InputError("there is nothing to look up: give a WORD, --words or --text")
    return queries


def _parse_vector(numbers: str) -> list[float]:
    try:
        return [float(number) for number in numbers.strip("[] \n").replace(",", " ").split()]
    except ValueError:
        raise InputError(f"--vector takes numbers separated by spaces or commas, not {numbers[:60]!r}") from None


def _similar(options: argparse.Namespace) -> None:
    model = sgspark.load(options.model)
    queries = _queries(model, options)
    rankings = model.most_similar_batch(queries.values(), options.k, score=options.score, **filter_of(options))
    found = dict(zip(queries, rankings, strict=True))
    if options.json:
        print_json({name: records(model, ranking) for name, ranking in found.items()})
    else:
        print("\n\n".join(f"{_titled(model, name)}\n{listing(model, ranking)}" for name, ranking in found.items()))


def _vector(options: argparse.Namespace) -> None:
    model = sgspark.load(options.model)
    queries = _queries(model, options)
    vectors = {name: model[query] if isinstance(query, str) else query for name, query in queries.items()}
    if options.json:  # by way of str, a float32 keeps its shortest digits: 0.1, and not 0.10000000149
        print_json({name: [float(str(value)) for value in vector] for name, vector in vectors.items()})
    else:
        print("\n".join(f"{printable(name)}\t{' '.join(map(str, vector))}" for name, vector in vectors.items()))


def _similarity(options: argparse.Namespace) -> None:
    cosine = sgspark.load(options.model).similarity(options.a, options.b)
    if options.json:
        print_json({"similarity": round(cosine, 6)})
    else:
        print(f"{cosine:.3f}")


def _analogy(options: argparse.Namespace) -> None:
    model = sgspark.load(options.model)
    ranking = model.analogy(options.a, options.b, options.c, options.k, **filter_of(options))
    if options.json:
        print_json(records(model, ranking))
    else:
        print(listing(model, ranking))


def _info(options: argparse.Namespace) -> None:
    from sgspark.io.manifest import as_document
    from sgspark.reporting import summary

    card = sgspark.load(options.model).card
    if options.json:
        return print_json(as_document(card))
    overview = summary.overview(card)
    if card.stage_seconds:
        overview["time"] = ", ".join(
            f"{stage.lower()} {seconds:.1f} s" for stage, seconds in card.stage_seconds.items()
        )
    tables = [overview, summary.accounting(card), summary.settings(card)]
    print("\n\n".join(_two_columns(table) for table in tables if table))


def _two_columns(table: dict[str, str]) -> str:
    return "\n".join(f"{printable(name):23} {printable(value)}" for name, value in table.items())


def records(
    model: "Embeddings", ranking: "Ranking", names: tuple[str, str] = ("word", "similarity")
) -> list[dict[str, Any]]:
    titles = [{"title": model.title(word)} if model.has_titles else {} for word, _ in ranking]
    return [
        {names[0]: word, names[1]: round(score, 6)} | title
        for (word, score), title in zip(ranking, titles, strict=True)
    ]


def listing(model: "Embeddings", ranking: "Ranking") -> str:
    return "\n".join(f"{score:7.3f}  {_titled(model, word)}" for word, score in ranking)


def _titled(model: "Embeddings", word: str) -> str:
    return "  ".join(map(printable, [word, title] if (title := model.title(word)) else [word]))
