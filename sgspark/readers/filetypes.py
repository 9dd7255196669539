"""What a file's name says about its format."""

import posixpath

from sgspark.config import InputConfig
from sgspark.errors import InputError
from sgspark.io.compression import CODECS, codec_of
from sgspark.io.location import Location

FORMATS = {
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".csv", ".psv"), "csv"),
    **dict.fromkeys((".tsv", ".tab"), "tsv"),
    **dict.fromkeys((".parquet", ".parq", ".pq"), "parquet"),
    ".orc": "orc",
}
COLUMNAR = ("parquet", "orc")
_REMEDIES = {
    **dict.fromkeys((".xlsx", ".xls", ".ods"), "save it as CSV"),
    **dict.fromkeys((".zip", ".tar", ".tgz", ".7z", ".rar"), "unpack it"),
    **dict.fromkeys(
        (".avro", ".arrow", ".feather", ".snappy", ".deflate"), "read it with Spark and pass the DataFrame"
    ),
    **dict.fromkeys((".pdf", ".doc", ".docx"), "save its text"),
}


def format_of(file: Location, config: InputConfig) -> str:
    if config.format != "auto":
        return config.format
    stem, extension = posixpath.splitext(file.name.lower())
    if extension in CODECS or stem.endswith(".parquet"):  # a.parquet.snappy is a plain Parquet file
        extension = posixpath.splitext(stem)[1]
    if remedy := _REMEDIES.get(extension):
        raise InputError(f"{file} is a {extension} file, which sgspark does not read: {remedy}, or leave it out")
    return FORMATS.get(extension, "text")


def is_divisible(file: Location, config: InputConfig) -> bool:
    """Whether a task can start in the middle of the file. In CSV, it could not know if it was inside quotes."""
    format = format_of(file, config)
    return not codec_of(file) and (format in COLUMNAR or (format in ("text", "jsonl") and config.encoding == "utf-8"))
