"""Trained vectors, and queries on them. A method with gensim's name has gensim's meaning."""

import functools
import numbers
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypedDict, Unpack, overload

import numpy as np
import pyarrow as pa

from sgspark.errors import InputError, UnknownWordError
from sgspark.io.location import PathLike
from sgspark.model.card import ModelCard
from sgspark.model.lookup import SCANS, UNKNOWN, WordLookup
from sgspark.search.exact import LARGEST, Search, check_k, unit
from sgspark.text.keys import Word, is_collection
from sgspark.text.phrases import Phrases

if TYPE_CHECKING:
    import torch
    from gensim.models import KeyedVectors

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


def _as_list(queries: Any) -> list[Any]:
    """One word or vector, or several. An array of numbers is a vector, and a matrix is several."""
    if queries is None:
        return []
    is_numbers = isinstance(queries, np.ndarray) and queries.ndim == 1 and queries.dtype.kind in "fiu"
    return [queries] if is_numbers or not is_collection(queries) else list(queries)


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
    ) -> None:
        super().__init__(vocabulary, card, phrases)
        self.vectors = vectors  # float32 [words, dim], read-only
        self.output_vectors = output_vectors  # None if the model was imported

    @property
    def dim(self) -> int:
        return self.vectors.shape[1]

    def __getitem__(self, word: Word | Iterable[Word]) -> np.ndarray:
        """A word's vector, or a row for each of several words."""
        keys: Any = word
        if is_collection(keys):
            return self.vectors[[self.get_index(key) for key in keys]]
        return self.vectors[self.get_index(keys)]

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
        if not ignore_missing:
            rows = self._rows_of_terms(terms, self.get_index)
        elif is_list:
            rows = self._rows_of_terms(terms, self._row_of_item)
        else:
            rows = np.array([self._row_of_token(word) for word in terms], np.int64)
        mean = self._mean(terms, rows, weights, unit_words=pre_normalize)
        return unit(mean) if post_normalize else mean

    def embed(self, text: Word | Iterable[Word]) -> np.ndarray:
        """The plain mean of the known words of a text or a list, as `sgspark.ml` gives it for a row."""
        return self.get_mean_vector(text, pre_normalize=False)

    def similarity(self, a: Query, b: Query) -> float:
        """The cosine of two words or vectors."""
        first, second = (unit(self._resolve(query)[1]) for query in (a, b))
        return float(np.clip(first @ second, -1, 1))

    @overload
    def most_similar(
        self, positive: Terms = None, negative: Terms = None, topn: int = 10, **among: Unpack[Filter]
    ) -> Ranking: ...

    @overload
    def most_similar(
        self, positive: Terms = None, negative: Terms = None, *, topn: None, **among: Unpack[Filter]
    ) -> np.ndarray: ...

    def most_similar(
        self, positive: Terms = None, negative: Terms = None, topn: int | None = 10, **among: Unpack[Filter]
    ) -> Ranking | np.ndarray:
        """The `topn` words of highest cosine with the `positive` words or vectors, less the `negative` ones.

        Each word counts at length 1, and each vector at its own length. The words asked about are left out, and ties
        go to the more frequent word. If `topn` is None, the result is the cosine of every word that passes the filter.
        """
        terms = [self._weighted(term, 1) for term in _as_list(positive)]
        terms += [self._weighted(term, -1) for term in _as_list(negative)]
        if not terms:
            raise InputError("most_similar needs a word or a vector")
        queries, weights = zip(*terms, strict=True)
        rows = self._rows_of_terms(queries, self.get_index)
        direction = self._mean(queries, rows, weights, unit_words=True)
        if topn is None:
            return self.search(**among).cosines(direction)
        if topn == 0:
            return []
        asked = rows[rows >= 0]
        return self._rankings(direction[None], asked[None], topn, among)[0]

    def most_similar_batch(self, queries: Iterable[Query], topn: int = 10, **among: Unpack[Filter]) -> list[Ranking]:
        """`most_similar` for each of many words, or for each row of a matrix, far faster than in a loop."""
        several: Iterable[Any] = queries if is_collection(queries) else [queries]
        resolved = [self._resolve(query) for query in several]
        if not resolved:
            return []
        rows, vectors = zip(*resolved, strict=True)
        return self._rankings(np.array(vectors), np.array(rows)[:, None], topn, among)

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
        rows = self.candidate_rows(**among)
        return self._whole_search if rows is None else Search(self.vectors, rows)

    def export(self, path: PathLike, format: str, *, overwrite: bool = False) -> None:
        """Write the vectors as `word2vec-text`, `word2vec-binary`, `parquet`, `mllib` or `projector`."""
        from sgspark.model.export import export

        export(self.vocabulary, self.vectors, path, format, overwrite)

    def to_torch(self, freeze: bool = True, **options: Any) -> "torch.nn.Embedding":
        """A layer with a copy of the vectors; `get_index` gives a word's row. `options` go to `from_pretrained`."""
        import torch

        return torch.nn.Embedding.from_pretrained(torch.tensor(self.vectors), freeze=freeze, **options)

    def to_gensim(self) -> "KeyedVectors":
        """A copy of the words, counts and vectors."""
        try:
            from gensim.models import KeyedVectors
        except ImportError as error:
            raise InputError(f"to_gensim needs gensim ({error}): pip install gensim") from None
        keyed = KeyedVectors(self.dim)
        keyed.index_to_key = list(self.words)
        keyed.key_to_index = dict(self._index)
        keyed.next_index = len(self)
        keyed.vectors = self.vectors.copy()
        keyed.expandos["count"] = self.counts.copy()
        return keyed

    @functools.cached_property
    def _whole_search(self) -> Search:
        return Search(self.vectors)

    def _resolve(self, query: Any) -> tuple[int, np.ndarray]:
        """A word's row and vector, or `UNKNOWN` and a checked vector."""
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

    def _rows_of_terms(self, terms: Sequence[Any], find: Callable[[Word], int]) -> np.ndarray:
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

    def _rankings(self, vectors: np.ndarray, asked: np.ndarray, topn: int, among: Filter) -> list[Ranking]:
        found = self.search(**among).nearest(vectors, topn, asked)
        column = self.vocabulary["word"]
        needs_many_words = found.rows.size > len(self) // SCANS  # then converting all to Python is the quicker way
        word = self.words.__getitem__ if needs_many_words else lambda row: column[row].as_py()
        return [
            [(word(row), cosine) for row, cosine in zip(rows, cosines, strict=True) if row >= 0]
            for rows, cosines in zip(found.rows.tolist(), found.cosines.tolist(), strict=True)
        ]
