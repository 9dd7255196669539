"""Making a model of another tool's vectors."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sgspark.errors import InputError
from sgspark.model import IMPORTS
from sgspark.model.card import CONTENTS, ModelCard
from sgspark.model.embeddings import Embeddings
from sgspark.model.files import load, save
from sgspark.model.formats import parquet, word2vec
from sgspark.model.outputs import staging
from sgspark.model.search import LARGEST
from sgspark.records import FileDigest
from sgspark.storage import Location, PathLike


def import_vectors(
    source: PathLike,
    output: PathLike,
    format: str | None = None,
    *,
    encoding: str = "utf-8",
    keep_first: bool = False,
    overwrite: bool = False,
) -> Embeddings:
    """Save the vectors in `source` as a model in the folder `output`, and return it.

    With no `format`, the name decides. A word that comes twice is refused, unless told to `keep_first`.
    """
    with staging(output, CONTENTS, overwrite) as folder:
        save(read_vectors(Location.of(source, follow=False), format, encoding, keep_first), folder)
    return load(output)


def read_vectors(source: Location, format: str | None, encoding: str = "utf-8", keep_first: bool = False) -> Embeddings:
    """A model that is only in memory, so its card has no checksums yet."""
    if format not in (None, *IMPORTS):
        raise InputError(f"the import format must be {' or '.join(IMPORTS)}, not {format!r}")
    if not source.exists():
        raise InputError(f"{source} does not exist: check the path")
    format = format or _format_of(source)
    try:
        vocabulary, vectors = _joined(list(_blocks(source, format, encoding)))
    except UnicodeError as error:
        raise InputError(f"a word in {source} is not {encoding} ({error}): check --encoding and --format") from None
    except LookupError:
        raise InputError(f"--encoding must be the name of an encoding, such as cp1252, not {encoding!r}") from None
    except (ValueError, OSError, pa.ArrowException) as error:
        kind = "vectors as text" if format == "text" else format
        raise InputError(f"{source} is damaged or is not {kind}: {error}. Check the file and --format") from None
    if (rows := _rows_to_keep(source, vocabulary, keep_first)) is not None:
        vocabulary, vectors = vocabulary.take(rows), vectors[rows]
    vectors.flags.writeable = False
    created, unsaved = datetime.now(UTC).isoformat(timespec="seconds"), FileDigest(0, "")
    card = ModelCard(
        created, "", len(vectors), vectors.shape[1], None, None, None, None, 0, {}, unsaved, unsaved, format
    )
    return Embeddings(vocabulary, vectors, None, card)


def _format_of(source: Location) -> str:
    if source.is_folder():
        return "mllib" if (source / "metadata").exists() else "parquet"
    if re.search(r"\.bin(\.\w+)?$", source.name.lower()):
        return "word2vec-binary"
    return "parquet" if source.name.lower().endswith(".parquet") else "text"  # with a first line or without


def _blocks(source: Location, format: str, encoding: str) -> Iterator[tuple[pa.Table, np.ndarray]]:
    if format in ("parquet", "mllib"):
        yield from (parquet.read if format == "parquet" else parquet.read_mllib)(source)
        return
    header = None if format == "text" else format != "glove"
    with source.fs.open_input_stream(source.path) as stream:  # which decompresses, going by the name
        for words, vectors in word2vec.read(stream, format == "word2vec-binary", header):
            decoded = pa.array([word.decode(encoding) for word in words], pa.string())
            yield pa.table({"word": decoded, "count": np.zeros(len(words), np.int64)}), vectors


def _joined(blocks: list[tuple[pa.Table, np.ndarray]]) -> tuple[pa.Table, np.ndarray]:
    """One checked matrix. Each block is freed as it is copied."""
    if not (rows := sum(len(block) for _, block in blocks)):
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
    if len(distinct := pc.unique(words)) < len(words):
        rows = np.sort(pc.index_in(distinct, words).to_numpy())
        if not keep_first:
            again = pc.unique(words.take(np.delete(np.arange(len(words)), rows)))
            raise InputError(
                f"{source} has more than one vector for {len(again):,} of its words "
                f"({', '.join(map(repr, again[:5].to_pylist()))}): give --keep-first to drop the later ones"
            )
    elif (np.diff(counts) <= 0).all():
        return None
    return rows[np.argsort(-counts[rows], kind="stable")]
