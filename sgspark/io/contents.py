"""The names that sgspark writes in each kind of result folder. Any other name there is the user's."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Contents:
    """`files` and `folders` are regular expressions for whole paths, relative to the result folder."""

    description: str
    manifest: str  # written last, and holds "sgspark_version"
    files: str
    folders: str = ""

    def has_file(self, name: str) -> bool:
        return name == self.manifest or bool(re.fullmatch(self.files, name))

    def has_folder(self, name: str) -> bool:
        return bool(re.fullmatch(self.folders, name))


MODEL = Contents(
    "a model", "model.json", files=r"(vocab|phrases|companions|parts)\.parquet|(weights|parts|trained)\.safetensors"
)
PREPARED = Contents(
    "a prepared folder",
    "prepared.json",
    files=r"((vocab|phrases|companions|sampling)|(tokens|triples/epoch=\d+)/shard-\d{5,})\.parquet",
    folders=r"tokens|triples(/epoch=\d+)?",
)
# With the _, Spark and pyarrow read the folder as a table.
TABLE = Contents("a table of neighbours", "_neighbors.json", files=r"part-\d{5,}\.parquet")
RECOMMENDATIONS = Contents("a table of recommendations", "_recommendations.json", files=TABLE.files)
MLLIB = Contents("an MLlib export", "metadata/part-00000", files=r"data/part-00000\.parquet", folders="metadata|data")
PROJECTOR = Contents("a projector export", "projector_config.pbtxt", files=r"(tensors|metadata)\.tsv")
