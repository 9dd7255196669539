"""Word-pair correlation and analogy accuracy, with the rules and defaults of gensim's scorers."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from sgspark.errors import InputError
from sgspark.evaluate.questions import read_analogies, read_pairs
from sgspark.evaluate.scores import Score
from sgspark.io.location import Location, PathLike
from sgspark.option_names import option
from sgspark.search.exact import Search, unit

RESTRICT_VOCAB = 300_000
GUESSES = 5  # the best answers may be the question's own words in another case


class Vectors(Protocol):
    """An `Embeddings`, or any other system's words and vectors, the most frequent first."""

    @property
    def words(self) -> Sequence[str]: ...
    @property
    def vectors(self) -> np.ndarray: ...


class Lexicon:
    """The most frequent words. If case is ignored, the most frequent spelling stands for all."""

    def __init__(self, model: Vectors, restrict_vocab: int, case_insensitive: bool) -> None:
        if restrict_vocab < 1:
            raise InputError(f"{option('restrict_vocab')} must be 1 or more, not {restrict_vocab}")
        self._fold = str.upper if case_insensitive else str
        self._keys = list(map(self._fold, model.words[:restrict_vocab]))
        self._rows = dict(zip(reversed(self._keys), reversed(range(len(self._keys))), strict=True))

    def rows(self, records: Sequence[Sequence[str]]) -> np.ndarray:
        """[records, words of each], with -1 for an unknown word."""
        return np.array([[self._rows.get(self._fold(word), -1) for word in record] for record in records])

    def canonical_rows(self, rows: np.ndarray) -> np.ndarray:
        """For each of `rows`, the row of its word's most frequent spelling."""
        found = [self._rows[self._keys[row]] if row >= 0 else -1 for row in rows.ravel().tolist()]
        return np.array(found, np.int64).reshape(rows.shape)


class KnownPairs(NamedTuple):
    rows: np.ndarray  # [known, 2]
    cosines: np.ndarray
    ratings: np.ndarray
    total: int


def known_pairs(
    model: Vectors, path: PathLike, restrict_vocab: int = RESTRICT_VOCAB, case_insensitive: bool = True
) -> KnownPairs:
    pairs = read_pairs(path)
    rows = Lexicon(model, restrict_vocab, case_insensitive).rows([pair[:2] for pair in pairs])
    known = rows.min(axis=1) >= 0
    cosines = unit(model.vectors[rows[known]]).prod(axis=1).sum(axis=1)
    return KnownPairs(rows[known], cosines, np.array([pair[2] for pair in pairs])[known], len(pairs))


def word_pairs(
    model: Vectors, path: PathLike, *, restrict_vocab: int = RESTRICT_VOCAB, case_insensitive: bool = True
) -> Score:
    """Spearman's correlation, and Pearson's beside it, of cosines with the ratings in a file `WORD WORD RATING`."""
    from scipy.stats import rankdata

    _, cosines, ratings, total = known_pairs(model, path, restrict_vocab, case_insensitive)
    spearman, beside = None, {}
    if len(set(cosines)) > 1 and len(set(ratings)) > 1:
        spearman = float(np.corrcoef(rankdata(cosines), rankdata(ratings))[0, 1])
        beside = {"pearson": float(np.corrcoef(cosines, ratings)[0, 1])}
    name = Location.of(path, follow=False).name
    return Score(name, "spearman", value=spearman, covered=len(cosines), total=total, units="pairs", beside=beside)


def analogies(
    model: Vectors, path: PathLike, *, restrict_vocab: int = RESTRICT_VOCAB, case_insensitive: bool = True
) -> Score:
    """The share of a file's questions `A B C D` for which D is the word nearest to B - A + C, other than those."""
    sections, lexicon = read_analogies(path), Lexicon(model, restrict_vocab, case_insensitive)
    rows = lexicon.rows([question for questions in sections.values() for question in questions])
    known = rows.min(axis=1) >= 0
    asked, expected = rows[known, :3], rows[known, 3]
    a, b, c = (unit(model.vectors[column]) for column in asked.T)
    nearest = Search(model.vectors[:restrict_vocab]).nearest(b - a + c, GUESSES, asked)
    guesses = lexicon.canonical_rows(nearest.rows)
    guesses[(guesses[:, :, None] == asked[:, None, :]).any(axis=2)] = -1
    right = np.zeros(len(rows), bool)
    first_allowed = (guesses >= 0).argmax(axis=1)
    right[known] = guesses[np.arange(len(guesses)), first_allowed] == expected

    def score(name: str, part: slice, parts: tuple[Score, ...] = ()) -> Score:
        covered = int(known[part].sum())
        accuracy = int(right[part].sum()) / covered if covered else None
        total = len(known[part])
        return Score(name, "accuracy", value=accuracy, covered=covered, total=total, units="questions", sections=parts)

    ends = np.cumsum([0, *map(len, sections.values())])
    parts = tuple(score(name, slice(*ends[i : i + 2])) for i, name in enumerate(sections) if name)
    return score(Location.of(path, follow=False).name, slice(None), parts)
