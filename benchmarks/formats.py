"""Time `sgspark prepare` on Spark, for one corpus in every format and in awkward shapes, against plain ASCII text.

    python -m benchmarks.formats corpus.txt [--only jsonl csv]

The corpus must be lower-case ASCII words and spaces. Each word is respelt in one of six scripts, and each line gets a
capital and a full stop, so every input has the same tokens. The command fails if a format takes over 1.5 times as long.
"""

import argparse
import gzip
import json
import string
import sys
import tempfile
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import orc

from benchmarks.measure import measure

TARGET = 1.5
ALPHABETS = (
    string.ascii_lowercase,
    "ábçdéfghíjklmñöpqrštüvwxýž",
    "абцдефгхийклмнопярстувшжыз",
    "αβψδεφγηιξκλμνοπϙρϲτυωάχέζ",
    "ابتثجحخدذرزسشصضطظعغفقكلمنه",
    "अबचदएफगहइजकलमनओपखरसतउवषणयझ",
)


def respelt(lines: list[str]) -> list[str]:
    tables = [str.maketrans(string.ascii_lowercase, alphabet) for alphabet in ALPHABETS]
    words = {word for line in lines for word in line.split()}
    spelling = {word: word.translate(tables[zlib.crc32(word.encode()) % len(tables)]) for word in words}
    return [f"{' '.join(spelling[word] for word in line.split()).capitalize()}." for line in lines]


def writers(plain: list[str]) -> dict[str, tuple[str, Callable[[Path], object]]]:
    """For each row of the result, its file's name and how to write it."""
    lines = respelt(plain)
    table = pa.table({"id": np.arange(len(lines)), "text": lines})

    def jsonl(escaped: bool) -> Callable[[Path], object]:
        records = (json.dumps({"id": i, "text": line}, ensure_ascii=escaped) for i, line in enumerate(lines))
        return lambda path: path.write_text("\n".join(records), "utf-8")

    def tiny_files(folder: Path) -> None:
        folder.mkdir()
        for i in range(50_000):
            (folder / f"{i}.txt").write_text("\n".join(plain[i::50_000]))

    return {
        "ascii": ("a.txt", lambda path: path.write_text("\n".join(plain))),
        "text": ("b.txt", lambda path: path.write_text("\n".join(lines), "utf-8")),
        "gzip": ("a.txt.gz", lambda path: path.write_bytes(gzip.compress("\n".join(lines).encode(), 1))),
        "jsonl": ("a.jsonl", jsonl(escaped=False)),
        "jsonl-escaped": ("b.jsonl", jsonl(escaped=True)),
        "csv": ("a.csv", lambda path: table.to_pandas().to_csv(path, index=False)),
        "tsv": ("a.tsv", lambda path: table.to_pandas().to_csv(path, index=False, sep="\t")),
        "parquet": ("a.parquet", lambda path: pq.write_table(table, path)),
        "orc": ("a.orc", lambda path: orc.write_table(table, path, compression="zstd")),
        "table": ("b.parquet", lambda path: pq.write_table(table, path, row_group_size=50_000)),
        "one-line": ("c.txt", lambda path: path.write_text(" ".join(lines), "utf-8")),
        "tiny-files": ("files", tiny_files),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--only", nargs="+", metavar="ROW", help="run these rows, and ascii")
    options = parser.parse_args()
    baseline, tokens, worst = 0.0, 0, 0.0
    print("| Input | Size | Prepare | | Until counted | Largest Python worker |\n|---|---|---|---|---|---|")
    for row, (name, write) in writers(options.corpus.read_text("ascii").splitlines()).items():
        if options.only and row not in ("ascii", *options.only):
            continue
        with tempfile.TemporaryDirectory() as scratch:
            write(path := Path(scratch, name))
            size = sum(file.stat().st_size for file in (path.iterdir() if path.is_dir() else [path]))
            source = [f"parquet.`{path}`", "--format", "table"] if row == "table" else [path]
            flags = ["-o", Path(scratch, "out"), "--master=local[*]"]
            run = measure([sys.executable, "-m", "sgspark", "prepare", *source, *flags])
            read = json.loads(Path(scratch, "out/prepared.json").read_text())["corpus"]["tokens"]
        baseline, tokens = baseline or run.seconds, tokens or read
        if read != tokens:
            sys.exit(f"{row} gave {read:,} tokens, and ascii {tokens:,}")
        counted = next(seconds for seconds, line in run.lines if line.startswith("Read "))
        worker = max(size for process, size in run.memory.items() if process.startswith("python"))
        worst = max(worst, run.seconds / baseline)
        cells = f"{size / 1e6:.0f} MB", f"{run.seconds:.1f} s", f"{run.seconds / baseline:.2f}x", f"{counted:.1f} s"
        print(f"| {row}", *cells, f"{worker / 1e6:.0f} MB |", sep=" | ", flush=True)
    sys.exit(worst > TARGET)


if __name__ == "__main__":
    main()
