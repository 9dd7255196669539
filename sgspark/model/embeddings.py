"""Trained vectors, and queries on them. A method with gensim's name has gensim's meaning."""

import functools
import numbers
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypedDict, Unpack, overload

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sgspark.config import TokenizerConfig
from sgspark.errors import InputError, UnknownWordError
from sgspark.io.location import PathLike
from sgspark.model.card import ModelCard
from sgspark.model.spelling import suggestion
from sgspark.search.exact import LARGEST, Search, check_k, unit
from sgspark.text.keys import Word, as_text, is_collection, is_missing, plain
from sgspark.text.phrases import Phrases
from sgspark.text.tokenizer import Tokens, split_words

if TYPE_CHECKING:
    import torch
    from gensim.models import KeyedVectors

Query = Word | np.ndarray
Terms = Query | Iterable[Query | tuple[Query, float]]  # a pair gives a word or a vector its weight
Ranking = list[tuple[str, float]]
SCANS = 50  # look-ups that scan the vocabulary, and words that are read singly, before an index of it pays
VECTOR = -2  # in place of a row, for a term that is a vector; -1 is an unknown word
PROSE_RULES = (TokenizerConfig(), TokenizerConfig(lowercase=False))  # to tell a raw text from ready tokens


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


class Embeddings:
    """A model's words and their vectors, in order of falling count."""

    def __init__(
        self,
        vocabulary: pa.Table,
        vectors: np.ndarray,
        output_vectors: np.ndarray | None,
        card: ModelCard,
        phrases: Phrases | None = None,
    ) -> None:
        self.vocabulary = vocabulary  # columns `word` and `count`
        self.vectors = vectors  # float32 [words, dim], read-only
        self.output_vectors = output_vectors  # None if the model was imported
        self.card = card
        self.phrases = phrases  # None unless it was trained with some
        self._scans = 0

    @property
    def dim(self) -> int:
        return self.vectors.shape[1]

    @functools.cached_property
    def words(self) -> list[str]:
        return self.vocabulary["word"].to_pylist()

    @functools.cached_property
    def counts(self) -> np.ndarray:
        """All zero if the model was imported from a format that has none."""
        return np.from_dlpack(self.vocabulary["count"].combine_chunks())  # to_numpy would import pandas

    def __len__(self) -> int:
        return len(self.vectors)

    def __iter__(self) -> Iterator[str]:
        return iter(self.words)

    def __contains__(self, word: Word) -> bool:
        return self._find(word) >= 0

    def __getitem__(self, word: Word | Iterable[Word]) -> np.ndarray:
        """A word's vector, or a row for each of several words."""
        keys: Any = word
        return self.vectors[[self.get_index(key) for key in keys] if is_collection(keys) else self.get_index(keys)]

    def __repr__(self) -> str:
        return f"<Embeddings: {len(self):,} words, dimension {self.dim}>"

    def tokenize(self, text: Word) -> list[str]:
        """`text` as the corpus's tokenizer splits it. If the tokens came ready, it is one token, unchanged."""
        if (spelled := as_text(text)) is None:
            return []
        if not self.card.tokenizer or (
            spelled is not text and isinstance(plain(text), numbers.Number)
        ):  # the id -5 is not the word 5
            return [spelled]
        if self.card.tokenizer.split == "items" and self._row(spelled.strip()) >= 0:  # such as `whole milk`
            return [spelled.strip()]
        return self._joined(split_words(spelled, self.card.tokenizer))

    def with_phrases(self, block: Tokens) -> Tokens:
        return self.phrases.join(block) if self.phrases else block

    def _joined(self, words: list[str]) -> list[str]:
        return self.phrases.join_words(words) if self.phrases else words

    def get_index(self, word: Word, default: int | None = None) -> int:
        """The row of `word`, which goes through the model's tokenizer first. If it is unknown, any `default`."""
        if (row := self._find(word)) >= 0:
            return row
        if default is not None:
            return default
        if is_missing(word):
            raise UnknownWordError(f"{word!r} is a missing value, not a word: leave missing values out")
        tokens = self.tokenize(word)
        if len(tokens) > 1:
            raise UnknownWordError(f"{word!r} is {len(tokens)} words to this model's tokenizer: ask for one at a time")
        hint = suggestion("".join(tokens), self.vocabulary["word"])
        raise UnknownWordError(f"{word!r} is not in the model's vocabulary{hint}")

    def rows_of(self, tokens: Iterable[str]) -> np.ndarray:
        """The row of each of many `tokens`, taken exactly as they are, or -1."""
        rows = self._rows
        return np.array([rows.get(token, -1) for token in tokens], np.int32)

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
        terms = list(given) if (is_list := is_collection(given)) else self._words_of_text(given)
        if is_list and self.phrases and weights is None and ignore_missing and not any(map(_is_vector, terms)):
            terms = self._joined([token for token in map(self._one_token, terms) if token is not None])
        if not ignore_missing:
            rows = self._rows_of_terms(terms, self.get_index)
        elif is_list:
            rows = self._rows_of_terms(terms, self._find_item)
        else:
            rows = np.array([self._row(word) for word in terms], np.int64)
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
        return self._rankings(direction[None], rows[None, rows >= 0], topn, among)[0] if topn != 0 else []

    def most_similar_batch(self, queries: Iterable[Query], topn: int = 10, **among: Unpack[Filter]) -> list[Ranking]:
        """`most_similar` for each of many words, or for each row of a matrix, far faster than in a loop."""
        several: Iterable[Any] = queries if is_collection(queries) else [queries]
        if not (resolved := [self._resolve(query) for query in several]):
            return []
        rows, vectors = zip(*resolved, strict=True)
        return self._rankings(np.array(vectors), np.array(rows)[:, None], topn, among)

    def similar_by_word(
        self, word: Query, topn: int = 10, restrict_vocab: int | None = None, **among: Unpack[WordFilter]
    ) -> Ranking:
        query = np.asarray(word) if _is_vector(word) else word  # a list of two numbers is no word with its weight
        return self.most_similar([query], topn=topn, restrict_vocab=restrict_vocab, **among)

    def similar_by_vector(
        self, vector: Query, topn: int = 10, restrict_vocab: int | None = None, **among: Unpack[WordFilter]
    ) -> Ranking:
        return self.similar_by_word(vector, topn, restrict_vocab, **among)

    def analogy(self, a: Query, b: Query, c: Query, topn: int = 10, **among: Unpack[Filter]) -> Ranking:
        """`a` is to `b` as `c` is to what?"""
        check_k(topn)
        return self.most_similar([b, c], [a], topn, **among)

    def candidate_rows(
        self, candidates: Iterable[Word] | None = None, min_count: int | None = None, restrict_vocab: int | None = None
    ) -> np.ndarray | None:
        """The rising rows that pass a `Filter`, or None if there is no filter."""
        for name, limit in (("min_count", min_count), ("restrict_vocab", restrict_vocab)):
            if limit is not None and (is_missing(limit) or not isinstance(limit, numbers.Real)):
                raise InputError(f"{name} must be a number, or None for no limit, not {limit!r}")
        if candidates is None and not min_count and not restrict_vocab:
            return None
        if candidates is not None and not is_collection(candidates):
            kind = "string" if isinstance(candidates, (str, bytes)) else "value"
            raise InputError(f"candidates must be a collection of words, not the {kind} {candidates!r}")
        if min_count and not self.counts[0]:
            raise InputError("this model was imported without counts: filter by candidates, not by a minimum count")
        rows = np.arange(len(self)) if candidates is None else np.unique(np.fromiter(map(self._find, candidates), int))
        if not (rows := rows[rows >= 0]).size:
            raise InputError("none of the candidates is in the model's vocabulary: give its words or ids, one each")
        rows = rows[self.counts[rows] >= min_count] if min_count else rows
        rows = rows[rows < restrict_vocab] if restrict_vocab else rows
        if not rows.size:
            raise InputError(f"no word passes the filter (the highest count is {self.counts[0]:,}): loosen it")
        return rows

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
        peer = KeyedVectors(self.dim)
        peer.index_to_key, peer.key_to_index, peer.next_index = list(self.words), dict(self._rows), len(self)
        peer.vectors, peer.expandos["count"] = self.vectors.copy(), self.counts.copy()
        return peer

    @functools.cached_property
    def _rows(self) -> dict[str, int]:
        return dict(zip(self.words, range(len(self)), strict=True))

    @functools.cached_property
    def _whole_search(self) -> Search:
        return Search(self.vectors)

    @functools.cached_property
    def _has_words_with_spaces(self) -> bool:
        return bool(pc.any(pc.match_substring(self.vocabulary["word"], " ")).as_py())

    def _find(self, word: Word) -> int:
        return self._look_up(word)[0]

    def _look_up(self, word: Word) -> tuple[int, Sequence[str]]:
        """The row of `word` as it stands, or else as the tokenizer spells it, or -1; and any tokens that were tried."""
        if (text := word if isinstance(word, str) else as_text(word)) is None:
            return -1, ()
        if (row := self._row(text)) >= 0:
            return row, ()
        if isinstance(word, (float, np.floating)):  # the corpus may have had its ids as `500.0` too
            return self._row(str(word)), ()
        tokens = self.tokenize(word)
        return self._row(tokens[0]) if len(tokens) == 1 and tokens != [text] else -1, tokens

    def _words_of_text(self, text: Word) -> list[str]:
        """With no tokenizer's rules at hand, a text can only be split at white space, which suits only ready tokens."""
        if self.card.tokenizer and not self.card.tokenizer.function:
            return self.tokenize(text)
        if (spelled := as_text(text)) is None:
            return []
        if (row := self._find(text)) >= 0:
            return [self.vocabulary["word"][row].as_py()]
        words = self._joined(spelled.split())
        unknown = [word for word in words if self._row(word) < 0]
        respelled = [part for rules in PROSE_RULES for part in split_words(" ".join(unknown), rules)]
        is_mostly_unknown = len(words) / 2 < len(unknown) < len(words)
        if is_mostly_unknown or any(self._row(part) >= 0 for part in respelled):
            raise UnknownWordError(
                f"this model stores no tokenizer, and would ignore {unknown[:5]} of {spelled[:60]!r}: split and spell "
                "the text as its corpus was, and pass the list of tokens (to --text, known tokens between spaces)"
            )
        return words

    def _find_item(self, key: Word) -> int:
        """`_find` for an item of a list. An unknown word is passed over, but a text with known words in it is not."""
        row, parts = self._look_up(key)
        if row >= 0 or not parts:
            return row
        if not self.card.tokenizer and len(pieces := parts[0].split()) > 1 and not self._has_words_with_spaces:
            parts = pieces + split_words(parts[0], TokenizerConfig())
        if len(parts) > 1 and any(self._row(part) >= 0 for part in parts):
            raise UnknownWordError(
                f"{key!r:.60} is not one word, and would be ignored: pass one word in each item of a list, or a whole "
                "text as one string; for several texts, make a call for each"
            )
        return -1

    def _one_token(self, key: Word) -> str | None:
        """An item of a list as training would have spelled it, or None if training would have dropped it."""
        if (row := self._find_item(key)) >= 0:
            return self.vocabulary["word"][row].as_py()
        return " ".join(self.tokenize(key)) or None

    def _row(self, token: str) -> int:
        self._scans += 1
        if self._scans > SCANS:
            return self._rows.get(token, -1)
        # Built from its bytes, since pa.scalar would import pandas, which takes longer than the whole query.
        data = token.encode(errors="surrogatepass")
        buffers = [None, pa.py_buffer(np.array([0, len(data)], np.int32)), pa.py_buffer(data)]
        return pc.index(self.vocabulary["word"], pa.Array.from_buffers(pa.string(), 1, buffers)[0]).as_py()

    def _resolve(self, query: Any) -> tuple[int, np.ndarray]:
        """A word's row and vector, or -1 and a checked vector."""
        if not _is_vector(query):
            return (row := self.get_index(query)), self.vectors[row]
        vector = np.asarray(query)
        if vector.shape != (self.dim,) or vector.dtype.kind not in "fiu" or not (abs(vector) < LARGEST).all():
            raise InputError(f"a query vector must be {self.dim} finite numbers; this one has shape {vector.shape}")
        return -1, vector.astype(np.float32)

    def _weighted(self, term: Any, usual: float) -> tuple[Any, float]:
        """A term's word or vector, and its weight. In two dimensions, a pair of numbers is a vector."""
        is_pair = isinstance(term, (tuple, list)) and len(term) == 2
        if is_pair and (self.dim != 2 or not isinstance(term[0], numbers.Number)):
            return term[0], term[1]
        return term, usual

    def _rows_of_terms(self, terms: Sequence[Any], find: Callable[[Word], int]) -> np.ndarray:
        return np.array(
            [find(term) if isinstance(term, str) or not _is_vector(term) else VECTOR for term in terms], np.int64
        )

    def _mean(self, terms: Sequence[Any], rows: np.ndarray, weights: Any, unit_words: bool) -> np.ndarray:
        """The weighted mean of the vectors and the known words among `terms`."""
        if not (known := (rows != -1).nonzero()[0]).size:
            raise UnknownWordError(f"the model knows no word of {terms[:10]}, so they have no mean vector")
        vectors = self.vectors[np.maximum(rows[known], 0)]
        vectors = unit(vectors) if unit_words else vectors
        for place in (rows[known] == VECTOR).nonzero()[0].tolist():
            vectors[place] = self._resolve(terms[known[place]])[1]
        if weights is None:
            return (vectors.sum(axis=0, dtype=np.float64) / len(known)).astype(np.float32)
        shares = _checked_weights(weights, len(terms))[known]
        return (shares @ vectors / (abs(shares).sum() or 1)).astype(np.float32)

    def _rankings(self, vectors: np.ndarray, asked: np.ndarray, topn: int, among: Filter) -> list[Ranking]:
        found = self.search(**among).nearest(vectors, topn, asked)
        column = self.vocabulary["word"]
        word = self.words.__getitem__ if found.rows.size > len(self) // SCANS else lambda row: column[row].as_py()
        return [
            [(word(row), cosine) for row, cosine in zip(rows, cosines, strict=True) if row >= 0]
            for rows, cosines in zip(found.rows.tolist(), found.cosines.tolist(), strict=True)
        ]
