"""The folder that TensorBoard's embedding projector opens."""

import numpy as np
import pyarrow as pa

from sgspark.io.contents import PROJECTOR
from sgspark.io.location import Location
from sgspark.io.mapped_files import row_blocks
from sgspark.model.formats import decimal_rows, write_lines
from sgspark.version import VERSION

CONFIG, TENSORS, LABELS = PROJECTOR.manifest, "tensors.tsv", "metadata.tsv"
BREAKS = r"[\t\r\n]"  # what no label can hold


def write(folder: Location, vocabulary: pa.Table, vectors: np.ndarray) -> None:
    with (folder / TENSORS).writing() as tensors, (folder / LABELS).writing() as labels:
        labels.write(b"word\tcount\n")
        for rows in row_blocks(vectors):
            words, counts = (column.combine_chunks().cast(pa.string()) for column in vocabulary[rows].columns)
            write_lines(tensors, decimal_rows(vectors[rows], "\t"))
            write_lines(labels, words, b"\t", counts)
    config = f'embeddings {{\n  tensor_name: "sgspark"\n  tensor_path: "{TENSORS}"\n  metadata_path: "{LABELS}"\n}}\n'
    (folder / CONFIG).write(f'# "sgspark_version": "{VERSION}"\n{config}'.encode())
