"""Trained vectors, and queries on them."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from sgspark.data.tokenizer import split_words
from sgspark.errors import InputError, UnknownWordError, did_you_mean
from sgspark.model.card import ModelCard
from sgspark.model.export import export
from sgspark.storage import PathLike

Word = str | int | np.integer  # an integer is an item's id, never a row number
Query = Word | np.ndarray
SUGGEST_AMONG = 50_000


def _as_list(queries: Query | Sequence[Query]) -> list[Query]:
    return [queries] if isinstance(queries, str) or not isinstance(queries, Sequence) else list(queries)


class Embeddings:
    """A model's words and their vectors, in order of falling count."""

    def __init__(self, vocabulary: pa.Table, vectors: np.ndarray, output_vectors: np.ndarray, card: ModelCard) -> None:
        self.vocabulary = vocabulary  # columns `word` and `count`
        self.vectors = vectors  # float32 [words, dim], read-only
        self.output_vectors = output_vectors
        self.card = card

    @property
    def dim(self) -> int:
        return self.vectors.shape[1]

    @functools.cached_property
    def words(self) -> list[str]:
        return self.vocabulary["word"].to_pylist()

    @property
    def counts(self) -> np.ndarray:
        return self.vocabulary["count"].to_numpy()

    def __len__(self) -> int:
        return len(self.vectors)

    def __iter__(self) -> Iterator[str]:
        return iter(self.words)

    def __contains__(self, word: Word) -> bool:
        return self._find(word) is not None

    def __getitem__(self, word: Word) -> np.ndarray:
        return self.vectors[self.get_index(word)]

    def __repr__(self) -> str:
        return f"<Embeddings: {len(self):,} words, dimension {self.dim}>"

    def tokenize(self, text: str) -> list[str]:
        """`text` as the corpus's tokenizer splits it. If the tokens came ready, it is one token, unchanged."""
        return split_words(text, self.card.tokenizer) if self.card.tokenizer else [text]

    def get_index(self, word: Word) -> int:
        """The row of `word`, which goes through the model's tokenizer first."""
        if (row := self._find(word)) is not None:
            return row
        tokens = self.tokenize(str(word))
        if len(tokens) > 1:
            raise UnknownWordError(f"{word!r} is {len(tokens)} words to this model's tokenizer: ask for one at a time")
        hint = did_you_mean("".join(tokens), self.words[:SUGGEST_AMONG])
        raise UnknownWordError(f"{word!r} is not in the model's vocabulary{hint}")

    def similarity(self, a: Query, b: Query) -> float:
        """The cosine of two words or vectors."""
        return float(self._unit(a) @ self._unit(b))

    def most_similar(
        self, positive: Query | Sequence[Query], negative: Query | Sequence[Query] = (), topn: int = 10
    ) -> list[tuple[str, float]]:
        """The `topn` words of highest cosine with the `positive` words or vectors, less the `negative` ones.

        The words asked about are left out, and ties go to the more frequent word.
        """
        if topn < 1:
            raise InputError(f"the number of neighbours must be 1 or more, not {topn}")
        added, taken = _as_list(positive), _as_list(negative)
        if not added and not taken:
            raise InputError("most_similar needs a word or a vector")
        direction = np.sum([*map(self._unit, added), *(-self._unit(query) for query in taken)], axis=0)
        cosines = self.vectors @ self._unit(direction) / self._norms
        asked = {self.get_index(query) for query in added + taken if not isinstance(query, np.ndarray)}
        wanted = min(topn + len(asked), len(self))
        candidates = np.flatnonzero(cosines >= np.partition(cosines, -wanted)[-wanted])
        ranked = candidates[np.argsort(-cosines[candidates], kind="stable")[:wanted]]
        return [(self.words[row], float(cosines[row].clip(-1, 1))) for row in ranked if row not in asked][:topn]

    def export(self, path: PathLike, format: str, *, overwrite: bool = False) -> None:
        """Write the vectors as `word2vec-text` or `word2vec-binary`."""
        export(self.vocabulary["word"].combine_chunks(), self.vectors, path, format, overwrite)

    @functools.cached_property
    def _rows(self) -> dict[str, int]:
        return dict(zip(self.words, range(len(self)), strict=True))

    @functools.cached_property
    def _norms(self) -> np.ndarray:
        return np.sqrt(np.einsum("ij,ij->i", self.vectors, self.vectors)).clip(min=1e-30)

    def _find(self, word: Word) -> int | None:
        tokens = [str(word)] if str(word) in self._rows else self.tokenize(str(word))
        return self._rows.get(tokens[0]) if len(tokens) == 1 else None

    def _unit(self, query: Query) -> np.ndarray:
        vector = query.astype(np.float32) if isinstance(query, np.ndarray) else self[query]
        if vector.shape != (self.dim,) or not np.isfinite(vector).all():
            raise InputError(f"a query vector must be {self.dim} finite numbers; this one has shape {vector.shape}")
        return vector / max(float(np.linalg.norm(vector)), 1e-30)
