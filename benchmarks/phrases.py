"""Time one pass of phrases beside gensim's `Phrases`, and check that both find the same ones.

    python -m benchmarks.phrases corpus.txt

Each is a whole process that reads the text, finds the phrases and joins them in the corpus. sgspark's also tokenizes,
counts the vocabulary and writes its shards. gensim is given tokenized text, and writes nothing but its phrases.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks.measure import measure
from benchmarks.suite import write_tokenized
from sgspark.config import Config
from sgspark.text.phrases import PHRASES

GENSIM = """
import sys, time
from gensim.models.phrases import Phrases
corpus, output, scoring, threshold = sys.argv[1:]
started = time.perf_counter()
frozen = Phrases(map(str.split, open(corpus)), threshold=float(threshold), scoring=scoring).freeze()
found = time.perf_counter()
tokens = sum(len(frozen[line.split()]) for line in open(corpus))
print(f"finding {found - started:.1f} s, joining {time.perf_counter() - found:.1f} s, {tokens:,} tokens left")
open(output, "w").write("\\n".join(frozen.phrasegrams))
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("inputs", nargs="+")
    parser.add_argument("--score", choices=["word2vec", "npmi"], default="word2vec")
    options = parser.parse_args()
    config = Config().updated({"phrases.score": options.score})
    with tempfile.TemporaryDirectory() as scratch:
        tokenized, listed, prepared = (Path(scratch, name) for name in ("corpus.txt", "phrases.txt", "prepared"))
        write_tokenized(options.inputs, config, tokenized)
        scoring = options.score.replace("word2vec", "default"), config.phrases.effective_threshold
        peer = measure([sys.executable, "-c", GENSIM, tokenized, listed, *scoring], PYTHONUTF8="1")
        flags = ["--phrases=1", "--shards=tokens", f"--set=phrases.score={options.score}"]
        own = measure([sys.executable, "-m", "sgspark", "prepare", *options.inputs, "-o", prepared, *flags])
        found = {f"{row['first']}_{row['second']}" for row in pq.read_table(prepared / PHRASES).to_pylist()}
        expected = set(listed.read_text(encoding="utf-8").splitlines())
    print(f"gensim: {peer.seconds:.1f} s ({peer.lines[-1][1].strip()}), {len(expected):,} phrases")
    print(f"sgspark: {own.seconds:.1f} s, {peer.seconds / own.seconds:.1f}x, {len(found):,} phrases")
    print(*(f"    {when:5.1f} s  {line}" for when, line in own.lines), sep="", end="")
    print(f"found by only one of them: {len(found ^ expected):,}")
    sys.exit(found != expected)


if __name__ == "__main__":
    main()
