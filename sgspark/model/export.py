"""word2vec's own formats: a line `COUNT DIM`, then for each word its text, a space, its values and a newline."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sgspark.errors import InputError
from sgspark.storage import Location, PathLike

BLOCK_VALUES = 1 << 20


def _decimal(vectors: np.ndarray) -> pa.Array:
    """The shortest digits that read back as the same float32."""
    digits = pa.array(vectors.ravel()).cast(pa.string())
    return pc.binary_join(pa.ListArray.from_arrays(np.arange(0, vectors.size + 1, vectors.shape[1]), digits), " ")


def _packed(vectors: np.ndarray) -> pa.Array:
    data = pa.py_buffer(np.ascontiguousarray(vectors, "<f4"))
    return pa.FixedSizeBinaryArray.from_buffers(pa.binary(4 * vectors.shape[1]), len(vectors), [None, data])


FORMATS = {"word2vec-text": _decimal, "word2vec-binary": _packed}


def export(words: pa.Array, vectors: np.ndarray, path: PathLike, format: str, overwrite: bool) -> None:
    file = Location.of(path)
    if format not in FORMATS:
        raise InputError(f"the export format must be {' or '.join(FORMATS)}, not {format!r}")
    if file.exists() and not file.info().is_file:
        raise InputError(f"{file} is a folder, a pipe or a device: name a file to export to")
    if file.exists() and not overwrite:
        raise InputError(f"{file} already exists: choose another path, or give --overwrite")
    if unfit := words.filter(pc.match_substring_regex(words, r"^$|[\s\v\x85\pZ]")):
        raise InputError(
            f"word2vec files cannot hold empty words or white space, as in {len(unfit):,} of this model's "
            f"({', '.join(map(repr, unfit[:5].to_pylist()))}): use the model's own files, or retrain with other tokens"
        )
    rows = max(1, BLOCK_VALUES // vectors.shape[1])
    try:
        file.parent.make_folder()
        with file.writing() as stream:
            stream.write(b"%d %d\n" % vectors.shape)
            for start in range(0, len(vectors), rows):
                word, values = words[start : start + rows], FORMATS[format](vectors[start : start + rows])
                lines = pc.binary_join_element_wise(word.cast("binary"), b" ", values.cast("binary"), b"\n", b"")
                stream.write(lines.buffers()[2][: lines.total_values_length])
    except OSError as error:
        raise InputError(f"cannot write {file} ({error}): choose another path") from None
