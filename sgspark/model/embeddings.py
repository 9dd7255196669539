"""Trained vectors, and queries on them. A method with gensim's name has gensim's meaning."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sgspark.data.phrases import Phrases
from sgspark.data.tokenizer import Tokens, split_words
from sgspark.errors import InputError, UnknownWordError
from sgspark.model.card import ModelCard
from sgspark.model.search import LARGEST, Search, unit
from sgspark.model.spelling import suggestion
from sgspark.storage import PathLike

if TYPE_CHECKING:
    import torch
    from gensim.models import KeyedVectors

Word = str | int | np.integer  # an integer is an item's id, never a row number
Query = Word | np.ndarray
Ranking = list[tuple[str, float]]
SCANS = 50  # look-ups that scan the vocabulary, and words that are read singly, before an index of it pays


class Filter(TypedDict, total=False):
    """Which words may be answers. It applies before the cut, so a ranking is short only if too few words pass."""

    candidates: Iterable[Word] | None  # only these; any that the model lacks are passed over
    min_count: int | None  # only words seen at least this often
    restrict_vocab: int | None  # only this many of the most frequent words


def _as_list(queries: Query | Sequence[Query]) -> list[Query]:
    return [queries] if isinstance(queries, str) or not isinstance(queries, Sequence) else list(queries)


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

    def __getitem__(self, word: Word) -> np.ndarray:
        return self.vectors[self.get_index(word)]

    def __repr__(self) -> str:
        return f"<Embeddings: {len(self):,} words, dimension {self.dim}>"

    def tokenize(self, text: str) -> list[str]:
        """`text` as the corpus's tokenizer splits it. If the tokens came ready, it is one token, unchanged."""
        return self._joined(split_words(text, self.card.tokenizer)) if self.card.tokenizer else [text]

    def with_phrases(self, block: Tokens) -> Tokens:
        return self.phrases.join(block) if self.phrases else block

    def _joined(self, words: list[Any]) -> list[Any]:
        return self.phrases.join_words(list(map(str, words))) if self.phrases else words

    def get_index(self, word: Word) -> int:
        """The row of `word`, which goes through the model's tokenizer first."""
        if (row := self._find(word)) >= 0:
            return row
        tokens = self.tokenize(str(word))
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
        self, keys: str | Iterable[Word], *, pre_normalize: bool = True, post_normalize: bool = False
    ) -> np.ndarray:
        """The mean of the known words of a text or a list. As in gensim, each is brought to length 1 first."""
        if isinstance(keys, str) and (self.card.tokenizer or keys in self):
            words = self.tokenize(keys)
        else:
            words = self._joined(keys.split() if isinstance(keys, str) else list(keys))
        if not (rows := [row for row in map(self._find, words) if row >= 0]):
            raise UnknownWordError(f"the model knows no word of {words[:10]}, so they have no mean vector")
        vectors = unit(self.vectors[rows]) if pre_normalize else self.vectors[rows]
        mean = vectors.mean(axis=0, dtype=np.float64).astype(np.float32)
        return unit(mean) if post_normalize else mean

    def embed(self, text: str | Iterable[Word]) -> np.ndarray:
        """The plain mean of the known words of a text or a list, as `sgspark.ml` gives it for a row."""
        return self.get_mean_vector(text, pre_normalize=False)

    def similarity(self, a: Query, b: Query) -> float:
        """The cosine of two words or vectors."""
        first, second = (unit(self._resolve(query)[1]) for query in (a, b))
        return float(np.clip(first @ second, -1, 1))

    def most_similar(
        self,
        positive: Query | Sequence[Query] = (),
        negative: Query | Sequence[Query] = (),
        topn: int = 10,
        **among: Unpack[Filter],
    ) -> Ranking:
        """The `topn` words of highest cosine with the `positive` words or vectors, less the `negative` ones.

        The words asked about are left out, and ties go to the more frequent word.
        """
        added, taken = _as_list(positive), _as_list(negative)
        if not added and not taken:
            raise InputError("most_similar needs a word or a vector")
        rows, vectors = zip(*map(self._resolve, added + taken), strict=True)
        direction = np.array([[1] * len(added) + [-1] * len(taken)], np.float32) @ unit(np.array(vectors))
        return self._rankings(direction, np.array([rows]), topn, among)[0]

    def most_similar_batch(self, queries: Iterable[Query], topn: int = 10, **among: Unpack[Filter]) -> list[Ranking]:
        """`most_similar` for each of many words, or for each row of a matrix, far faster than in a loop."""
        if not (resolved := [self._resolve(query) for query in ([queries] if isinstance(queries, str) else queries)]):
            return []
        rows, vectors = zip(*resolved, strict=True)
        return self._rankings(np.array(vectors), np.array(rows)[:, None], topn, among)

    def similar_by_word(self, word: Query, topn: int = 10, **among: Unpack[Filter]) -> Ranking:
        return self.most_similar_batch([word], topn, **among)[0]

    similar_by_vector = similar_by_word

    def analogy(self, a: Query, b: Query, c: Query, topn: int = 10, **among: Unpack[Filter]) -> Ranking:
        """`a` is to `b` as `c` is to what?"""
        return self.most_similar([b, c], [a], topn, **among)

    def candidate_rows(
        self, candidates: Iterable[Word] | None = None, min_count: int | None = None, restrict_vocab: int | None = None
    ) -> np.ndarray | None:
        """The rising rows that pass a `Filter`, or None if there is no filter."""
        if candidates is None and not min_count and restrict_vocab is None:
            return None
        if isinstance(candidates, str):
            raise InputError(f"candidates must be a collection of words, not the string {candidates!r}")
        if min_count and not self.counts[0]:
            raise InputError("this model was imported without counts: filter by candidates, not by a minimum count")
        rows = np.arange(len(self)) if candidates is None else np.unique(np.fromiter(map(self._find, candidates), int))
        if not (rows := rows[rows >= 0]).size:
            raise InputError("none of the candidates is in the model's vocabulary: give its words or ids, one each")
        rows = rows[self.counts[rows] >= min_count] if min_count else rows
        rows = rows if restrict_vocab is None else rows[rows < restrict_vocab]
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

    def _find(self, word: Word) -> int:
        if (row := self._row(str(word))) >= 0 or not self.card.tokenizer:
            return row
        tokens = self.tokenize(str(word))
        return self._row(tokens[0]) if len(tokens) == 1 else -1

    def _row(self, token: str) -> int:
        self._scans += 1
        if self._scans > SCANS:
            return self._rows.get(token, -1)
        # Built from its bytes, since pa.scalar would import pandas, which takes longer than the whole query.
        data = token.encode(errors="surrogatepass")
        buffers = [None, pa.py_buffer(np.array([0, len(data)], np.int32)), pa.py_buffer(data)]
        return pc.index(self.vocabulary["word"], pa.Array.from_buffers(pa.string(), 1, buffers)[0]).as_py()

    def _resolve(self, query: Query) -> tuple[int, np.ndarray]:
        """A word's row and vector, or -1 and a checked vector."""
        if not isinstance(query, (np.ndarray, list, tuple)):
            return (row := self.get_index(query)), self.vectors[row]
        vector = np.asarray(query)
        if vector.shape != (self.dim,) or vector.dtype.kind not in "fiu" or not (abs(vector) < LARGEST).all():
            raise InputError(f"a query vector must be {self.dim} finite numbers; this one has shape {vector.shape}")
        return -1, vector.astype(np.float32)

    def _rankings(self, vectors: np.ndarray, asked: np.ndarray, topn: int, among: Filter) -> list[Ranking]:
        found = self.search(**among).nearest(vectors, topn, asked)
        column = self.vocabulary["word"]
        word = self.words.__getitem__ if found.rows.size > len(self) // SCANS else lambda row: column[row].as_py()
        return [
            [(word(row), cosine) for row, cosine in zip(rows, cosines, strict=True) if row >= 0]
            for rows, cosines in zip(found.rows.tolist(), found.cosines.tolist(), strict=True)
        ]
