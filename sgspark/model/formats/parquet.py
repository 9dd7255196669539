"""Vectors as a Parquet table, and as the folder in which Spark MLlib saves such a table. Damage raises ValueError."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from sgspark.io.contents import MLLIB
from sgspark.io.listing import find_files
from sgspark.io.location import Location
from sgspark.io.mapped_files import row_blocks
from sgspark.io.publishing import current
from sgspark.model.formats import as_lists
from sgspark.text.keys import as_text
from sgspark.version import VERSION

BATCH_ROWS = 1 << 14
MLLIB_CLASS = "org.apache.spark.ml.feature.Word2VecModel"


def write(stream: pa.NativeFile, columns: pa.Table, vectors: np.ndarray) -> None:
    """Write a table of `columns` and then the column `vector`."""
    schema = columns.schema.append(pa.field("vector", pa.list_(pa.float32())))
    with pq.ParquetWriter(stream, schema, compression="none", use_dictionary=False, write_page_checksum=True) as writer:
        for rows in row_blocks(vectors):
            writer.write_table(pa.table([*columns[rows].columns, as_lists(vectors[rows])], schema=schema))


def write_mllib(folder: Location, vocabulary: pa.Table, vectors: np.ndarray) -> None:
    metadata, data = folder / MLLIB.manifest, folder / "data/part-00000.parquet"
    data.parent.make_folder()
    with data.writing() as stream:
        write(stream, vocabulary.select(["word"]), vectors)
    document = {
        "class": MLLIB_CLASS,
        "timestamp": 0,
        "sparkVersion": "3.5.0",  # MLlib chooses its reader by this
        "uid": "Word2Vec_sgspark",
        "paramMap": {"vectorSize": vectors.shape[1]},
        "defaultParamMap": {},
        "sgspark_version": VERSION,
    }
    metadata.parent.make_folder()
    metadata.write(json.dumps(document).encode() + b"\n")


def read(source: Location) -> Iterator[tuple[pa.Table, np.ndarray]]:
    """Blocks of a file's rows, or of a folder's: the columns `word` and `count`, and the vectors."""
    for file in (found.location for found in find_files([str(current(source))])):
        try:
            with pq.ParquetFile(file.open(), page_checksum_verification=True) as table:
                names = table.schema_arrow.names
                if missing := {"word", "vector"} - set(names):
                    raise ValueError(f"it has no column `{min(missing)}`, only {', '.join(names)}")
                yield from map(_block, table.iter_batches(BATCH_ROWS))
        except (ValueError, OSError, pa.ArrowException) as error:
            raise ValueError(f"in {file.name}, {error}") from None


def _block(batch: pa.RecordBatch) -> tuple[pa.Table, np.ndarray]:
    words, vectors = batch["word"], batch["vector"]
    if pa.types.is_floating(words.type):  # Arrow would spell a long id as 1e+10, and NaN as a word
        words = pa.array(map(as_text, words.to_numpy(zero_copy_only=False)))
    words = words.cast(pa.string())
    if pa.types.is_struct(vectors.type) and vectors.type.get_field_index("values") >= 0:  # Spark's own vector type
        vectors = vectors.field("values")
    counts = batch["count"].cast(pa.int64()) if "count" in batch.schema.names else pa.nulls(len(batch), pa.int64())
    lengths = pc.list_value_length(vectors).fill_null(0).to_numpy()
    if words.null_count or not lengths[0] or (lengths != lengths[0]).any():
        raise ValueError("a word is null, or the vectors are not all of one length")
    values = vectors.flatten().cast(pa.float32(), safe=False).to_numpy(zero_copy_only=False)
    return pa.table({"word": words, "count": counts.fill_null(0)}), values.reshape(len(batch), -1)


def read_mllib(folder: Location) -> Iterator[tuple[pa.Table, np.ndarray]]:
    """The model of `pyspark.ml` or of the older `pyspark.mllib`, which also records its size."""
    folder = current(folder)
    metadata = _mllib_metadata(folder)
    found = 0
    for block in read(folder / "data"):
        found += len(block[1])
        yield block
    if found != metadata.get("numWords", found):
        raise ValueError(f"its metadata promises {metadata['numWords']:,} words, and its data holds {found:,}")


def _mllib_metadata(folder: Location) -> dict[str, Any]:
    if not (folder / "metadata").is_folder():
        raise ValueError("it has no folder `metadata`, as Word2VecModel.save writes")
    text = b"".join(file.location.read().to_pybytes() for file in find_files([str(folder / "metadata")]))
    try:
        metadata = json.loads(text)
        kind = metadata["class"]
    except (ValueError, LookupError, TypeError):
        raise ValueError("its `metadata` is not MLlib's line of JSON") from None
    if kind not in (MLLIB_CLASS, MLLIB_CLASS.replace(".ml.", ".mllib.")):
        raise ValueError(f"it holds a {kind}, not MLlib's Word2VecModel; a pipeline keeps that under `stages`")
    return metadata
