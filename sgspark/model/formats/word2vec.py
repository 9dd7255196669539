"""word2vec's formats: a line `COUNT DIM`, then for each word its text, a space, its values and a newline.

fastText's .vec is the text form, and GloVe's is that without the first line. The readers raise ValueError on damage.
"""

import codecs
import io
import itertools
import re
import struct
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.lib.stride_tricks import sliding_window_view

from sgspark.io.mapped_files import row_blocks
from sgspark.model.formats import decimal_rows, write_lines
from sgspark.option_names import option

BLOCK_BYTES = 4 << 20
SHOWN_BYTES = 40  # of a line that an error quotes
OLD_FASTTEXT_START = struct.Struct("<12id3i")  # no magic: its settings, and then the sizes of its dictionary
WHITE_SPACE = r"^$|[\s\v\x85\pZ]"  # what no word in these files can hold
HEADER = re.compile(rb"\s*(?P<count>\d{1,12})[ \t]+(?P<dim>[1-9]\d{0,5})\s*")
OTHER_FORMATS = {  # how a file starts, and what to tell the user who gave it
    rb"\xff\xfe|\xfe\xff": "is UTF-16: save it as UTF-8",
    rb"\x80[\x02-\x05]": "is a pickle, as gensim's `save` writes: write it again with `save_word2vec_format`",
    rb"\x1f\x8b": "is compressed with gzip: end its name in .gz",
    rb"BZh\d1AY&SY": "is compressed with bzip2: end its name in .bz2",
    rb"\x28\xb5\x2f\xfd": "is compressed with zstd: end its name in .zst",
    rb"\x04\x22\x4d\x18": "is compressed with LZ4: end its name in .lz4",
    rb"\xfd7zXZ": "is compressed with xz: end its name in .xz",
    rb"PK\x03\x04|7z\xbc\xaf|[ -~]{1,99}\x00[\x00-\x7f]{150,255}ustar": "is an archive: unpack it first",
    rb"PAR1\x15": f"is Parquet: give {option('format', 'parquet')}",
    rb"\x93NUMPY": "is a NumPy array, which has no words: save both as Parquet, in the columns `word` and `vector`",
    rb"version https://git-lfs": "is a Git LFS pointer: fetch the file itself with `git lfs pull`",
    rb"(?i)\s*<(!doctype html|html[^>]*>\s*(<|$))": "is a web page, so its download failed: fetch it again",
}
Block = tuple[list[bytes], np.ndarray]


class OtherFormatError(Exception):
    """The file is sound, but of another kind. The message follows the file's name, and has the remedy."""


def write(stream: pa.NativeFile, words: pa.Array, vectors: np.ndarray, binary: bool) -> None:
    stream.write(b"%d %d\n" % vectors.shape)
    for rows in row_blocks(vectors):
        values = _packed(vectors[rows]) if binary else decimal_rows(vectors[rows], " ")
        write_lines(stream, words[rows], b" ", values)


def _packed(vectors: np.ndarray) -> pa.Array:
    data = pa.py_buffer(np.ascontiguousarray(vectors, "<f4"))
    return pa.FixedSizeBinaryArray.from_buffers(pa.binary(4 * vectors.shape[1]), len(vectors), [None, data])


def read(source: pa.NativeFile, binary: bool, header: bool | None) -> Iterator[Block]:
    """Blocks of words and their vectors. If `header` is None, a first line of two whole numbers is taken as one."""
    stream = io.BufferedReader(source)
    if _is_old_fasttext_model(stream.peek(OLD_FASTTEXT_START.size)):
        raise OtherFormatError("is a model of fastText's from before 2017: import the .vec that goes with it")
    first = stream.readline(BLOCK_BYTES).removeprefix(codecs.BOM_UTF8)
    number = 1  # of the line `first`
    while first.isspace():
        first = stream.readline(BLOCK_BYTES)
        number += 1
    for signature, what in OTHER_FORMATS.items():
        if re.match(signature, first):
            raise OtherFormatError(what)
    if not first:
        return
    shape = None if header is False else HEADER.fullmatch(first.split(b"\r")[0])
    if header and not shape:
        raise ValueError(f"its first line is {_shown(first)}, not `COUNT DIM`; a file without that line is `glove`")
    if not shape:
        yield from _text_blocks(stream, first, _count_values(first.splitlines()[0], number), number)
        return
    expected, dim = int(shape["count"]), int(shape["dim"])
    blocks = _binary_blocks(stream, dim) if binary else _text_blocks(stream, first[shape.end() :], dim, number)
    found = 0
    for block in blocks:
        found += len(block[0])
        yield block
    if found != expected:
        raise ValueError(f"its first line promises {expected:,} words, and it holds {found:,}")


def _is_old_fasttext_model(start: bytes) -> bool:
    if len(start) < OLD_FASTTEXT_START.size:
        return False
    _, _, _, _, _, _, loss, model, *_, entries, words, labels = OLD_FASTTEXT_START.unpack_from(start)
    return loss in (1, 2, 3) and model in (1, 2, 3) and entries == words + labels


def _binary_blocks(stream: io.BufferedReader, dim: int) -> Iterator[Block]:
    # word2vec.c ends a row with a newline and gensim does not. A row that the block cuts matches with no word.
    record = re.compile(rb"(\n?+[^ \n]++) .{%d}|.+" % (4 * dim), re.DOTALL)
    rest, rows = stream.read(BLOCK_BYTES), 0
    word, *values = rest.partition(b"\n")[0].split() or [b""]
    if len(values) == dim > 1 and all(map(_is_number, values)):
        raise ValueError(f"the values of {_shown(word)} are decimal, so its format is `word2vec-text`")
    while re.search(rb"[^\n]", rest):
        words = list(filter(None, record.findall(rest)))
        if not words:
            raise ValueError(f"row {rows + 1:,} is cut short, or is not a word, a space and {dim} float32 values")
        ends = np.cumsum(np.fromiter(map(len, words), np.int64) + 1 + 4 * dim)
        payloads = sliding_window_view(np.frombuffer(rest, np.uint8), 4 * dim)[ends - 4 * dim]
        yield b" ".join(words).replace(b"\n", b"").split(b" "), payloads.view("<f4")
        rest = rest[ends[-1] :] + stream.read(BLOCK_BYTES)
        rows += len(words)


def _text_blocks(stream: io.BufferedReader, start: bytes, dim: int, number: int) -> Iterator[Block]:
    """`start` is what has been read already, from some place in line `number` to its end."""
    if not start:
        number += 1
    while data := start + stream.read(BLOCK_BYTES) + stream.readline(BLOCK_BYTES):
        lines = data.splitlines()
        try:
            yield _parse_lines(lines, dim)
        except ValueError:  # slowly, to name the line at fault or to read words that hold spaces
            rows = [_parse_line(line, dim, number + i) for i, line in enumerate(lines) if line.strip()]
            yield [word for word, _ in rows], np.array([values for _, values in rows], np.float32)
        start = b""
        number += len(lines)


def _parse_lines(lines: list[bytes], dim: int) -> Block:
    text = pa.array([stripped for line in lines if (stripped := line.strip())], pa.binary()).view(pa.string())
    fields = pc.ascii_split_whitespace(text)
    if (np.diff(fields.offsets) != 1 + dim).any():
        raise ValueError("a line has too many fields, or too few")
    values = pc.list_slice(fields, 1).flatten().cast(pa.float32()).to_numpy()
    return pc.list_element(fields, 0).view(pa.binary()).to_pylist(), values.reshape(-1, dim)


def _parse_line(line: bytes, dim: int, number: int) -> tuple[bytes, list[float]]:
    """A few words of GloVe's own files hold spaces, as in `. . .`."""
    if (found := _count_values(line, number)) != dim:
        raise ValueError(f"line {number:,}, {_shown(line)}, ends in {found} numbers where {dim} were expected")
    word, *values = line.strip().rsplit(None, dim)
    return word, [*map(float, values)]


def _count_values(line: bytes, number: int) -> int:
    """How many numbers end `line`. Its first field is the word, even if it looks like a number."""
    from_the_end = reversed(line.split()[1:])
    count = len(list(itertools.takewhile(_is_number, from_the_end)))
    if count:
        return count
    raise ValueError(
        f"line {number:,}, {_shown(line)}, is not a word and then numbers such as 0.25, separated by spaces"
    )


def _is_number(field: bytes) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return True


def _shown(line: bytes) -> str:
    line = line.strip()
    start = repr(line[:SHOWN_BYTES].decode(errors="replace"))
    return f"{start}..." if len(line) > SHOWN_BYTES else start
