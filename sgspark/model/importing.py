"""Making a model of another tool's vectors."""

import io
import lzma
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sgspark.errors import InputError
from sgspark.io import contents
from sgspark.io.compression import open_decompressed
from sgspark.io.listing import check_not_a_pipe
from sgspark.io.location import Location, PathLike
from sgspark.io.outputs import staging
from sgspark.model import IMPORTS
from sgspark.model.card import PartsRecord, new_card
from sgspark.model.embeddings import Embeddings
from sgspark.model.files import load, save
from sgspark.model.formats import fasttext, parquet, word2vec
from sgspark.model.parts import Parts
from sgspark.option_names import option
from sgspark.progress import Progress
from sgspark.search.exact import LARGEST


def import_vectors(
    source: PathLike,
    output: PathLike,
    format: str | None = None,
    *,
    encoding: str = "utf-8",
    keep_first: bool = False,
    skip_bad_words: bool = False,
    overwrite: bool = False,
) -> Embeddings:
    """Save the vectors in `source` as a model in the folder `output`, and return it.

    With no `format`, the name decides. A word that comes twice is refused, unless told to `keep_first`. So is one
    that is not valid in the `encoding`, unless told to `skip_bad_words`: standard error then gets their count.
    """
    check_not_a_pipe(source)
    with staging(output, contents.MODEL, overwrite) as folder:
        file = Location.of(source, follow=False)
        model = read_vectors(file, format, encoding=encoding, keep_first=keep_first, skip_bad_words=skip_bad_words)
        save(model, folder)
        del model  # the copy that is returned is mapped from the disk
    return load(output)


def read_vectors(
    source: Location,
    format: str | None,
    *,
    encoding: str = "utf-8",
    keep_first: bool = False,
    skip_bad_words: bool = False,
) -> Embeddings:
    """A model that is only in memory, so its card has no checksums yet."""
    if format not in (None, *IMPORTS):
        raise InputError(f"the import format must be {' or '.join(IMPORTS)}, not {format!r}")
    if not source.exists():
        raise InputError(f"{source} does not exist: check the path")
    format = format or _format_of(source)
    decoder = _WordDecoder(encoding)
    try:
        if format not in ("parquet", "mllib") and _is_fasttext_model(source):
            format = "fasttext"
            blocks, parts = _read_fasttext(source, decoder, skip_bad_words)
        else:
            blocks, parts = list(_blocks(source, format, decoder, skip_bad_words)), None
        vocabulary, vectors = _concatenate(blocks)
    except _BadWordsError:
        remedy = f"give the right {option('encoding')}"
        if decoder.bad < decoder.words:
            remedy += f", or {option('skip_bad_words', True)} to leave such words out"
        raise InputError(f"{source} has {decoder.describe()}: {remedy}") from None
    except word2vec.OtherFormatError as error:
        raise InputError(f"{source} {error}") from None
    except LookupError:
        raise InputError(
            f"{option('encoding')} must be the name of an encoding, such as cp1252, not {encoding!r}"
        ) from None
    except (ValueError, OSError, EOFError, lzma.LZMAError, pa.ArrowException) as error:
        kind = "vectors as text" if format == "text" else format
        raise InputError(
            f"{source} is damaged or is not {kind}: {error}. Check the file and {option('format')}"
        ) from None
    if decoder.bad:
        Progress().say(f"Skipped {decoder.describe()}")
    if (rows := _rows_to_keep(source, vocabulary, keep_first)) is not None:
        vocabulary, vectors = vocabulary.take(rows), vectors[rows]
    vectors.flags.writeable = False
    card = new_card(words=len(vectors), dim=vectors.shape[1], imported_from=format)
    return Embeddings(vocabulary, vectors, None, replace(card, parts=parts.record if parts else None), parts=parts)


def _format_of(source: Location) -> str:
    if source.is_folder():
        return "mllib" if (source / "metadata").exists() else "parquet"
    if re.search(r"\.(bin|ftz)(\.\w+)?$", source.name.lower()):
        return "word2vec-binary"
    return "parquet" if source.name.lower().endswith(".parquet") else "text"  # with a first line or without


class _BadWordsError(Exception):
    pass


@dataclass
class _WordDecoder:
    """Decodes a file's words, and counts those that it cannot. word2vec.c cuts long words, even inside a character."""

    encoding: str
    words: int = 0
    bad: int = 0
    first_bad: str = ""

    def decode(self, words: list[bytes]) -> list[str | None]:
        decoded: list[str | None] = []
        for number, word in enumerate(words, self.words + 1):
            try:
                decoded.append(word.decode(self.encoding))
            except UnicodeError:
                decoded.append(None)
                self.bad += 1
                self.first_bad = self.first_bad or f"word {number:,}, {word[:100]!r}"
        self.words += len(words)
        return decoded

    def describe(self) -> str:
        what = "word that is" if self.bad == 1 else "words that are"
        return f"{self.bad:,} {what} not {self.encoding}, of {self.words:,} (the first is {self.first_bad})"


def _blocks(
    source: Location, format: str, decoder: _WordDecoder, skip_bad_words: bool
) -> Iterator[tuple[pa.Table, np.ndarray]]:
    if format in ("parquet", "mllib"):
        yield from (parquet.read if format == "parquet" else parquet.read_mllib)(source)
        return
    header = None if format == "text" else format != "glove"  # None: it may have a first line `COUNT DIM`, or not
    with open_decompressed(source) as stream:
        for words, vectors in word2vec.read(stream, binary=format == "word2vec-binary", header=header):
            decoded = pa.array(decoder.decode(words), pa.string())
            if decoded.null_count:
                decoded, vectors = decoded.drop_null(), vectors[decoded.is_valid().to_numpy(zero_copy_only=False)]
            if len(decoded):
                yield pa.table({"word": decoded, "count": np.zeros(len(decoded), np.int64)}), vectors
    if decoder.bad and (not skip_bad_words or decoder.bad == decoder.words):
        raise _BadWordsError


def _is_fasttext_model(source: Location) -> bool:
    with open_decompressed(source) as stream:
        return bool(stream.read(len(fasttext.MAGIC)) == fasttext.MAGIC)


def _read_fasttext(
    source: Location, decoder: _WordDecoder, skip_bad_words: bool
) -> tuple[list[tuple[pa.Table, np.ndarray]], Parts | None]:
    with open_decompressed(source) as stream:
        model = fasttext.read(io.BufferedReader(stream))
    decoded = pa.array(decoder.decode(model.words), pa.string())
    if decoder.bad and (not skip_bad_words or decoder.bad == decoder.words):
        raise _BadWordsError
    rows, words = np.flatnonzero(decoded.is_valid().to_numpy(zero_copy_only=False)), decoded.drop_null()
    block = (
        pa.table({"word": words, "count": model.counts[rows]}),
        fasttext.word_vectors(model, words.to_pylist(), rows),
    )
    if not model.buckets:
        return [block], None
    record = PartsRecord(trained_words=len(words), lengths=model.lengths, buckets=model.buckets)
    return [block], Parts(record, np.arange(model.buckets, dtype=np.uint64), [model.rows[len(model.words) :]], [])


def _concatenate(blocks: list[tuple[pa.Table, np.ndarray]]) -> tuple[pa.Table, np.ndarray]:
    """The blocks as one table and one checked matrix. `blocks` is emptied, so that each is freed once copied."""
    rows = sum(len(block) for _, block in blocks)
    if not rows:
        raise ValueError("it holds no vectors")
    vocabulary = pa.concat_tables(words for words, _ in blocks).combine_chunks()
    vectors = np.empty((rows, blocks[0][1].shape[1]), np.float32)
    while blocks:
        words, block = blocks.pop()
        if block.shape[1] != vectors.shape[1]:
            raise ValueError(f"it has vectors of {vectors.shape[1]} values and of {block.shape[1]}")
        if not -LARGEST < block.min() <= block.max() < LARGEST:
            word = words["word"][(abs(block) < LARGEST).all(axis=1).argmin()].as_py()
            raise ValueError(f"the vector of {word!r} is NaN or huge")
        vectors[rows - len(block) : rows] = block
        rows -= len(block)
    return vocabulary, vectors


def _rows_to_keep(source: Location, vocabulary: pa.Table, keep_first: bool) -> np.ndarray | None:
    """Each word's first row, by falling count and otherwise in the file's order. None if that is all, unchanged."""
    words, counts = vocabulary["word"], vocabulary["count"].to_numpy()
    rows = np.arange(len(words))
    distinct = pc.unique(words)
    if len(distinct) < len(words):
        rows = np.sort(pc.index_in(distinct, words).to_numpy())
        if not keep_first:
            repeated = pc.unique(words.take(np.delete(np.arange(len(words)), rows)))
            raise InputError(
                f"{source} has more than one vector for {len(repeated):,} of its words "
                f"({', '.join(map(repr, repeated[:5].to_pylist()))}): "
                f"give {option('keep_first', True)} to drop the later ones"
            )
    elif (np.diff(counts) <= 0).all():
        return None
    return rows[np.argsort(-counts[rows], kind="stable")]
