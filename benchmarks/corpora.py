"""Make larger, smaller and differently shaped corpora from one whose tokens are parted by spaces.

python -m benchmarks.corpora corpus.txt large.txt --copies 10 --shared-words 10000
python -m benchmarks.corpora corpus.txt small.txt --tokens 100000
"""

import argparse
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sgspark.text.tokenizer import ready_tokens


def reshape(
    source: Path,
    target: Path,
    copies: int = 1,
    shared_words: int | None = None,
    tokens: int | None = None,
    sentence: int | None = None,
) -> None:
    """Write `copies` of the first `tokens`, in lines of `sentence` tokens if that is given.

    Each copy has its own suffix on all but the `shared_words` most frequent words. The first copy's is empty.
    """
    lines = pa.array(source.read_text(encoding="utf-8").splitlines(), pa.large_string())
    block = ready_tokens(pc.ascii_split_whitespace(lines))
    ids = block.ids[:tokens]
    starts = np.arange(0, len(ids), sentence) if sentence else block.offsets[block.offsets < len(ids)]
    is_own = np.argsort(np.argsort(-block.counts(), kind="stable")) >= (shared_words or len(block.words))
    with target.open("w", encoding="utf-8") as file:
        for copy in range(copies):
            suffixes = np.where(is_own & (copy > 0), f"_{copy}", "")
            words = pc.binary_join_element_wise(block.words.cast(pa.string()), suffixes, "")
            sentences = pa.LargeListArray.from_arrays(np.append(starts, len(ids)), words.take(ids))
            file.writelines(f"{line}\n" for line in pc.binary_join(sentences, " ").to_pylist())


def write_wide(file: Path, words: int) -> None:
    """Every one of so many `words` twice, among as many tokens again with Zipf's frequencies."""
    random = np.random.default_rng(0)
    frequent = (words ** random.random(2 * words)).astype(np.int64) - 1
    ids = random.permutation(np.concatenate([np.arange(words), np.arange(words), frequent]))
    sentences = pa.LargeListArray.from_arrays(np.arange(0, len(ids) + 1, 20), pa.array(ids).cast(pa.string()))
    file.write_text("".join(f"{line}\n" for line in pc.binary_join(sentences, " ").to_pylist()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", type=Path)
    parser.add_argument("target", type=Path)
    parser.add_argument("--copies", type=int, default=1)
    for name in ("--shared-words", "--tokens", "--sentence"):
        parser.add_argument(name, type=int)
    reshape(**vars(parser.parse_args()))


if __name__ == "__main__":
    main()
