"""Writing a model's vectors for other tools."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sgspark.errors import InputError
from sgspark.io import contents
from sgspark.io.location import PathLike
from sgspark.io.outputs import free_file, staging, writing
from sgspark.model import EXPORTS
from sgspark.model.formats import parquet, projector, word2vec


def export(vocabulary: pa.Table, vectors: np.ndarray, path: PathLike, format: str, overwrite: bool) -> None:
    words, vocabulary = vocabulary["word"].combine_chunks(), vocabulary.select(["word", "count"])
    match format:
        case "word2vec-text" | "word2vec-binary":
            _refuse_matching(words, word2vec.WHITE_SPACE, "word2vec files cannot hold empty words or white space")
            with writing(free_file(path, overwrite)) as stream:
                word2vec.write(stream, words, vectors, binary=format == "word2vec-binary")
        case "parquet":
            with writing(free_file(path, overwrite)) as stream:
                parquet.write(stream, vocabulary, vectors)
        case "mllib":
            if vectors.size >= 2**31:
                raise InputError(f"MLlib holds under 2^31 values, and this model has {vectors.size:,}: export parquet")
            with staging(path, contents.MLLIB, overwrite) as folder:
                parquet.write_mllib(folder, vocabulary, vectors)
        case "projector":
            _refuse_matching(words, projector.BREAKS, "the projector's labels cannot hold tabs or line breaks")
            with staging(path, contents.PROJECTOR, overwrite) as folder:
                projector.write(folder, vocabulary, vectors)
        case _:
            raise InputError(f"the export format must be {' or '.join(EXPORTS)}, not {format!r}")


def _refuse_matching(words: pa.Array, pattern: str, rule: str) -> None:
    unfit = words.filter(pc.match_substring_regex(words, pattern))
    if len(unfit):
        raise InputError(
            f"{rule}, as in {len(unfit):,} of this model's ({', '.join(map(repr, unfit[:5].to_pylist()))}): "
            "export parquet, or retrain with other tokens"
        )
