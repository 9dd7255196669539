"""About how much there is in files once they are unpacked, which decides how the work is spread."""

from collections.abc import Iterator, Sequence

from sgspark.config import InputConfig
from sgspark.io.listing import InputFile
from sgspark.readers.columns import ColumnRoles
from sgspark.readers.filetypes import COLUMNAR, codec_of, format_of
from sgspark.readers.lines import BLOCK_BYTES, Split, open_decompressed, reading
from sgspark.readers.tables import read_tables
from sgspark.text.ledger import Ledger

EXPANSION = 4  # what is usual
MEASURED_BYTES, MEASURED_FILES = 48 << 20, 100


def unpacked_sizes(files: Sequence[InputFile], config: InputConfig, wanted: ColumnRoles) -> list[int]:
    """Input that looks small is measured, up to a point, since text that repeats itself packs a thousandfold."""
    looks_small = sum(file.size for file in files) * EXPANSION <= MEASURED_BYTES and len(files) <= MEASURED_FILES
    sizes, left = [], MEASURED_BYTES * looks_small
    for file in files:
        size = file.size
        if size and (codec_of(file.location) or format_of(file.location, config) in COLUMNAR):
            measured = 0
            for piece in _pieces(file, config, wanted) if left > 0 else ():
                if (measured := measured + piece) >= left:
                    break
            left -= measured
            size = measured if left > 0 else EXPANSION * max(size, measured)
        sizes.append(size)
    return sizes


def _pieces(file: InputFile, config: InputConfig, wanted: ColumnRoles) -> Iterator[int]:
    if format_of(file.location, config) in COLUMNAR:
        yield from (table.nbytes for table in read_tables([Split(file.location)], config, wanted, Ledger()))
    else:
        with reading(file.location), open_decompressed(file.location) as stream:
            yield from iter(lambda: len(stream.read(BLOCK_BYTES)), 0)
