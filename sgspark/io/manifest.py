"""The JSON file that completes a folder, and the fingerprints that say what it was made from."""

from typing import Any, TypeVar

import msgspec
import xxhash

from sgspark.errors import InputError
from sgspark.io.location import Location
from sgspark.version import VERSION

FORMAT_VERSION = 3
T = TypeVar("T")


def as_document(record: Any) -> dict[str, Any]:
    return msgspec.to_builtins(record)


def write_manifest(file: Location, record: Any) -> None:
    document = {"format_version": FORMAT_VERSION, "sgspark_version": VERSION, **as_document(record)}
    file.write(msgspec.json.format(msgspec.json.encode(document)) + b"\n")


def read_manifest(file: Location, kind: type[T]) -> T:
    try:
        content = file.read()
    except OSError as error:
        raise InputError(f"cannot read {file} ({error}): check the storage, or restore it from a copy") from None
    return parse_manifest(content, file, kind)


def parse_manifest(content: Any, file: Location, kind: type[T]) -> T:
    try:
        document = msgspec.json.decode(content, type=dict[str, Any])
        version = msgspec.convert(document.get("format_version"), int)
        if version <= FORMAT_VERSION:
            return msgspec.convert(document, kind)
    except msgspec.DecodeError as error:
        raise InputError(f"{file} is damaged, or is not sgspark's ({error}): restore it from a copy") from None
    raise InputError(
        f"{file} has format {version}, and sgspark {VERSION} reads up to {FORMAT_VERSION}: upgrade sgspark"
    )


def fingerprint(*parts: Any) -> str:
    return xxhash.xxh3_128_hexdigest(msgspec.json.encode([VERSION, *parts]))
