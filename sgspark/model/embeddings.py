"""Trained vectors, and queries on them. A method with gensim's name has gensim's meaning."""

import dataclasses
import functools
import numbers
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypedDict, Unpack, overload

import numpy as np
import pyarrow as pa

from sgspark.errors import InputError, UnknownWordError
from sgspark.io import contents
from sgspark.io.location import PathLike
from sgspark.model import DECAY, handover
from sgspark.model.card import ModelCard
from sgspark.model.companions import Companions
from sgspark.model.lookup import SCANS, UNKNOWN, WordLookup
from sgspark.model.means import mean_vectors
from sgspark.model.parts import Parts
from sgspark.model.ranking import Ranker, Scoring
from sgspark.model.recommending import Histories, Recommendations, recommend
from sgspark.option_names import option
from sgspark.ragged import Lists
from sgspark.search.exact import LARGEST, Neighbors, Search, check_k, unit
from sgspark.text.keys import Word, as_text, is_collection, texts_of
from sgspark.text.phrases import Phrases

Query = Word | np.ndarray
Terms = Query | Iterable[Query | tuple[Query, float]]  # a pair gives a word or a vector its weight
Ranking = list[tuple[str, float]]
VECTOR = -2  # in place of a row, for a term that is a vector


class WordFilter(TypedDict, total=False):
    candidates: Iterable[Word] | None  # only these; any that the model lacks are passed over
    min_count: int | None  # only words seen at least this often


class Filter(WordFilter, total=False):
    """Which words may be answers. It applies before the cut, so a ranking is short only if too few words pass."""

    restrict_vocab: int | None  # only this many of the most frequent words


def _is_vector(query: object) -> bool:
    return isinstance(query, (np.ndarray, list, tuple)) and is_collection(query)


def _is_tokens(term: Any, dim: int) -> bool:
    """Whether it is a list of words or ids, and no vector."""
    return is_collection(term) and (len(term) != dim or not all(isinstance(value, numbers.Real) for value in term))


def _as_list(queries: Any, dim: int) -> list[Any]:
    """One word or vector, or several. An array of floats or of `dim` integers is a vector, and any other is ids."""
    if queries is None:
        return []
    is_numbers = isinstance(queries, np.ndarray) and queries.ndim == 1 and queries.dtype.kind in "fiu"
    is_vector = is_numbers and (queries.dtype.kind == "f" or len(queries) == dim)
    return [queries] if is_vector or not is_collection(queries) else list(queries)


def _checked_weights(weights: Any, count: int) -> np.ndarray:
    if len(weights) != count or not all(isinstance(w, numbers.Real) and abs(float(w)) < LARGEST for w in weights):
        raise InputError(f"each of the {count} words or vectors needs one finite weight, not {weights!r:.60}")
    return np.array(weights, np.float64)


class Embeddings(WordLookup):
    """A model's words and their vectors, in order of falling count."""

    def __init__(
        self,
        vocabulary: pa.Table,
        vectors: np.ndarray,
        output_vectors: np.ndarray | None,
        card: ModelCard,
        phrases: Phrases | None = None,
        companions: Companions | None = None,
        parts: Parts | None = None,
    ) -> None:
        super().__init__(vocabulary, card, phrases)
        self.vectors = vectors  # float32 [words, dim], read-only
        self.output_vectors = output_vectors  # None if the model was imported
        self.companions = companions  # None unless it stores plain counts
        self.parts = parts  # None unless it was fitted to subwords or attributes
        self._rankers: dict[str, Ranker] = {}  # with no filter

    @functools.cached_property
    def as_trained(self) -> "Embeddings":
        """This model as it was before any fit to subwords or attributes."""
        if not self.parts or not self.parts.trained:
            return self
        inputs, *outputs = self.parts.trained
        card = dataclasses.replace(self.card, words=len(inputs), parts=None)
        vocabulary = self.vocabulary.select(["word", "count"])[: len(inputs)]
        return Embeddings(vocabulary, inputs, next(iter(outputs), None), card, self.phrases, self.companions)

    @property
    def dim(self) -> int:
        return self.vectors.shape[1]

    vector_size = dim

    @property
    def has_subwords(self) -> bool:
        return bool(self.parts and self.parts.are_subwords)

    def __getitem__(self, word: Word | Iterable[Word]) -> np.ndarray:
        """A word's vector, or a row for each of several words."""
        keys: Any = word
        if is_collection(keys):
            return np.array([self[key] for key in keys], np.float32).reshape(-1, self.dim)
        return self._resolve(keys)[1]

    def __repr__(self) -> str:
        return f"<Embeddings: {len(self):,} words, dimension {self.dim}>"

    def get_vector(self, word: Word, norm: bool = False) -> np.ndarray:
        return unit(self[word]) if norm else self[word]

    def get_mean_vector(
        self,
        keys: Word | Iterable[Query],
        weights: Sequence[float] | np.ndarray | None = None,
        pre_normalize: bool = True,
        post_normalize: bool = False,
        ignore_missing: bool = True,
    ) -> np.ndarray:
        """The mean of the known words of a text or a list, which may also hold vectors.

        As in gensim, each word is brought to length 1 first, and a vector counts as it is.
        """
        given: Any = keys
        is_list = is_collection(given)
        terms = list(given) if is_list else self._words_of_text(given)
        if is_list and self.phrases and weights is None and ignore_missing and not any(map(_is_vector, terms)):
            terms = self._join_phrases([token for token in map(self._token_of_item, terms) if token is not None])
        terms = self._with_subwords(terms, pre_normalize)
        if not ignore_missing:
            rows = self._rows_of_terms(terms, self.get_index)
        elif is_list:
            rows = self._rows_of_terms(terms, self._row_of_item)
        else:
            rows = self._rows_of_terms(terms, self._row_of_token)
        mean = self._mean(terms, rows, weights, unit_words=pre_normalize)
        return unit(mean) if post_normalize else mean

    def embed(self, text: Word | Iterable[Word]) -> np.ndarray:
        """The plain mean of the known words of a text or a list, as `sgspark.ml` gives it for a row.

        A list of lists of tokens gives a row for each.
        """
        given: Any = text
        terms = list(given) if is_collection(given) else given
        if is_collection(terms) and terms and all(_is_tokens(term, self.dim) for term in terms):
            return self.embed_batch(terms)
        return self.get_mean_vector(terms, pre_normalize=False)

    def embed_batch(self, texts: Iterable[str] | Iterable[Iterable[Word]], allow_unknown: bool = False) -> np.ndarray:
        """`embed` for many texts or lists. With `allow_unknown`, one with no known word gives zeros, not an error."""
        rows: list[Any] = [texts] if isinstance(texts, str) else list(texts)
        tokenizer = self.card.tokenizer
        if tokenizer and not tokenizer.function and not any(map(is_collection, rows)):
            column = pa.array(map(as_text, rows), pa.large_string())
        else:
            lists = [texts_of(row) if is_collection(row) else self._words_of_text(row) for row in rows]
            column = pa.array(lists, pa.large_list(pa.large_string()))
        means, counts = mean_vectors(self, column)
        if not counts.all() and not allow_unknown:
            raise UnknownWordError(
                f"the model knows no word of row {counts.argmin()}, {rows[counts.argmin()]!r:.60}: "
                f"leave it out, or give {option('allow_unknown', True)} to get zeros"
            )
        return means

    def doesnt_match(self, words: Iterable[Word]) -> Word:
        """The word furthest from the mean of `words`. Unknown ones are passed over."""
        known = [word for word in words if word in self or self._from_subwords(word) is not None]
        if not known:
            raise UnknownWordError("the model knows none of the words, so none can be the odd one")
        vectors = unit(self[known])
        return known[int((vectors @ vectors.mean(axis=0)).argmin())]

    def similarity(self, a: Query, b: Query) -> float:
        """The cosine of two words or vectors."""
        first, second = (unit(self._resolve(query)[1]) for query in (a, b))
        return float(np.clip(first @ second, -1, 1))

    @overload
    def most_similar(
        self,
        positive: Terms = None,
        negative: Terms = None,
        topn: int = 10,
        *,
        score: Scoring = "cosine",
        **among: Unpack[Filter],
    ) -> Ranking: ...

    @overload
    def most_similar(
        self,
        positive: Terms = None,
        negative: Terms = None,
        *,
        topn: None,
        score: Scoring = "cosine",
        **among: Unpack[Filter],
    ) -> np.ndarray: ...

    def most_similar(
        self,
        positive: Terms = None,
        negative: Terms = None,
        topn: int | None = 10,
        *,
        score: Scoring = "cosine",
        **among: Unpack[Filter],
    ) -> Ranking | np.ndarray:
        """The `topn` words of highest cosine with the `positive` words or vectors, less the `negative` ones.

        Each word counts at length 1, and each vector at its own length. The words asked about are left out, and ties
        go to the more frequent word. If `topn` is None, the result is the cosine of every word that passes the filter.
        With `score="predict"`, the words are ranked by how likely the model finds them beside those asked about.
        """
        terms = [self._weighted(term, 1) for term in _as_list(positive, self.dim)]
        terms += [self._weighted(term, -1) for term in _as_list(negative, self.dim)]
        if not terms:
            raise InputError("most_similar needs a word or a vector")
        queries, weights = zip(*terms, strict=True)
        ranker, is_cosine = self.ranker(score, **among), score == "cosine"
        queries = tuple(self._with_subwords(queries, as_units=is_cosine))
        rows = self._rows_of_terms(queries, self.get_index)
        direction = self._mean(queries, rows, weights, unit_words=is_cosine)
        if topn is None:
            return ranker.search.scores(direction)
        if topn == 0:
            return []
        asked = Lists(np.array([0, (rows >= 0).sum()]), rows[rows >= 0])
        shares = np.array(weights)[rows >= 0] / (np.abs(weights).sum() or 1)
        return self._rankings(ranker.rank(direction[None], topn, asked, asked, shares))[0]

    def most_similar_batch(
        self, queries: Iterable[Query], topn: int = 10, *, score: Scoring = "cosine", **among: Unpack[Filter]
    ) -> list[Ranking]:
        """`most_similar` for each of many words, or for each row of a matrix, far faster than in a loop."""
        several: Iterable[Any] = queries if is_collection(queries) else [queries]
        resolved, ranker = [self._resolve(query) for query in several], self.ranker(score, **among)
        if not resolved:
            return []
        rows, vectors = map(np.array, zip(*resolved, strict=True))
        asked = Lists(np.append(0, np.cumsum(rows >= 0)), rows[rows >= 0])
        return self._rankings(ranker.rank(vectors, topn, asked, asked, np.ones(len(asked.values))))

    def recommend(
        self,
        history: Word | Iterable[Word],
        topn: int = 10,
        *,
        decay: float = DECAY,
        repeats: bool = False,
        **among: Unpack[Filter],
    ) -> Recommendations:
        """The `topn` items that are likeliest after a `history`, which is oldest first, with their predicted scores.

        Each item weighs `decay` times the one after it, so give 1 for a basket. The history's own items are left out,
        unless `repeats` is true. The result also counts the `unknown` ids, and says if it is a `fallback`.
        """
        return self.recommend_batch([history], topn, decay=decay, repeats=repeats, **among)[0]

    def recommend_batch(
        self,
        histories: Iterable[Any],
        topn: int = 10,
        *,
        decay: float = DECAY,
        repeats: bool = False,
        **among: Unpack[Filter],
    ) -> list[Recommendations]:
        """`recommend` for each of many histories, far faster than in a loop."""
        lists = [list(history) if is_collection(history) else [history] for history in histories]
        rows = np.array([self._row_of_word(item) for history in lists for item in history], np.int64)
        events = Histories(Lists(np.cumsum([0, *map(len, lists)]), rows), np.ones(len(rows), bool))
        found, unknown, fallback = recommend(self.ranker("predict", **among), events, topn, decay, repeats)
        results = [Recommendations(ranking) for ranking in self._rankings(found)]
        for result, ids, is_fallback in zip(results, unknown.tolist(), fallback.tolist(), strict=True):
            result.unknown, result.fallback = ids, is_fallback
        return results

    def similar_by_word(
        self, word: Query, topn: int = 10, restrict_vocab: int | None = None, **among: Unpack[WordFilter]
    ) -> Ranking:
        query = np.asarray(word) if _is_vector(word) else word  # or a list of two would read as (word, weight)
        return self.most_similar([query], topn=topn, restrict_vocab=restrict_vocab, **among)

    def similar_by_vector(
        self, vector: Query, topn: int = 10, restrict_vocab: int | None = None, **among: Unpack[WordFilter]
    ) -> Ranking:
        return self.similar_by_word(vector, topn, restrict_vocab, **among)

    def analogy(self, a: Query, b: Query, c: Query, topn: int = 10, **among: Unpack[Filter]) -> Ranking:
        """`a` is to `b` as `c` is to what?"""
        check_k(topn)
        return self.most_similar([b, c], [a], topn, **among)

    def search(self, **among: Unpack[Filter]) -> Search:
        """A search that answers in rows and arrays. Keep it to ask many times under one filter."""
        return self.ranker("cosine", **among).search

    def ranker(self, score: str, **among: Unpack[Filter]) -> Ranker:
        if (rows := self.candidate_rows(**among)) is not None:
            return Ranker(self, score, rows)
        if score not in self._rankers:
            self._rankers[score] = Ranker(self, score)
        return self._rankers[score]

    def export(self, path: PathLike, format: str, *, overwrite: bool = False) -> None:
        """Write the vectors as `word2vec-text`, `word2vec-binary`, `parquet`, `mllib` or `projector`."""
        from sgspark.model.export import export

        export(self.vocabulary, self.vectors, path, format, overwrite)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the model as a folder that `sgspark.load` opens."""
        from sgspark.io.outputs import staging
        from sgspark.model.files import save

        with staging(path, contents.MODEL, overwrite) as folder:
            save(self, folder)

    def add_items(self, attributes: Any) -> "Embeddings":
        """A copy with a row for each new item of a table like the one that it was trained with, or of a path to one."""
        from sgspark.model.new_items import with_new_items

        return with_new_items(self, attributes)

    to_torch, to_gensim = handover.to_torch, handover.to_gensim

    def _from_subwords(self, word: Any) -> np.ndarray | None:
        """The vector of an unknown word, if any of its n-grams is known."""
        if not self.has_subwords or _is_vector(word):
            return None
        assert self.parts
        row, tokens = self._look_up(word)
        if row >= 0 or len(tokens) != 1:
            return None
        known = self.parts.known(self.parts.of_words(tokens))
        return self.parts.vectors_of(known)[0] if len(known.keys) else None

    def _with_subwords(self, terms: Sequence[Any], as_units: bool) -> list[Any]:
        """`terms`, with vectors in place of unknown words."""
        vectors = ((term, self._from_subwords(term)) for term in terms)
        return [term if vector is None else unit(vector) if as_units else vector for term, vector in vectors]

    def _resolve(self, query: Any) -> tuple[int, np.ndarray]:
        """A word's row and vector, or `UNKNOWN` and a checked vector or an unknown word's."""
        if (guess := self._from_subwords(query)) is not None:
            return UNKNOWN, guess
        if not _is_vector(query):
            row = self.get_index(query)
            return row, self.vectors[row]
        vector = np.asarray(query)
        if vector.shape != (self.dim,) or vector.dtype.kind not in "fiu" or not (abs(vector) < LARGEST).all():
            raise InputError(f"a query vector must be {self.dim} finite numbers; this one has shape {vector.shape}")
        return UNKNOWN, vector.astype(np.float32)

    def _weighted(self, term: Any, default_weight: float) -> tuple[Any, float]:
        """A term's word or vector, and its weight. In two dimensions, a pair of numbers is a vector."""
        is_pair = isinstance(term, (tuple, list)) and len(term) == 2
        if is_pair and (self.dim != 2 or not isinstance(term[0], numbers.Number)):
            return term[0], term[1]
        return term, default_weight

    def _rows_of_terms(self, terms: Sequence[Any], find: Callable[[Any], int]) -> np.ndarray:
        return np.array(
            [find(term) if isinstance(term, str) or not _is_vector(term) else VECTOR for term in terms], np.int64
        )

    def _mean(self, terms: Sequence[Any], rows: np.ndarray, weights: Any, unit_words: bool) -> np.ndarray:
        """The weighted mean of the vectors and the known words among `terms`."""
        known = (rows != UNKNOWN).nonzero()[0]
        if not known.size:
            raise UnknownWordError(f"the model knows no word of {terms[:10]}, so they have no mean vector")
        vectors = self.vectors[np.maximum(rows[known], 0)]  # a term that is a vector gets row 0 until the loop below
        if unit_words:
            vectors = unit(vectors)
        for place in (rows[known] == VECTOR).nonzero()[0].tolist():
            vectors[place] = self._resolve(terms[known[place]])[1]
        if weights is None:
            return (vectors.sum(axis=0, dtype=np.float64) / len(known)).astype(np.float32)
        shares = _checked_weights(weights, len(terms))[known]
        return (shares @ vectors / (abs(shares).sum() or 1)).astype(np.float32)

    def _rankings(self, found: Neighbors) -> list[Ranking]:
        column = self.vocabulary["word"]
        needs_many_words = found.rows.size > len(self) // SCANS  # then converting all to Python is the quicker way
        word = self.words.__getitem__ if needs_many_words else lambda row: column[row].as_py()
        return [
            [(word(row), cosine) for row, cosine in zip(rows, cosines, strict=True) if row >= 0]
            for rows, cosines in zip(found.rows.tolist(), found.scores.tolist(), strict=True)
        ]
