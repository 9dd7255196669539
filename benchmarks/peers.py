"""gensim, fastText and Spark MLlib, each trained in its fastest documented way. The suite starts one as a process:

    python benchmarks/peers.py NAME CORPUS OUTPUT SETTINGS_JSON

It imports nothing of sgspark's, and its last line gives the seconds of each stage as JSON.
"""

import json
import sys
import time
from collections.abc import Iterator
from types import SimpleNamespace


def gensim(corpus: str, output: str, s: SimpleNamespace) -> Iterator[str]:
    from gensim.models import Word2Vec

    model = Word2Vec(
        sg=s.architecture == "skipgram",
        workers=s.cores,
        vector_size=s.dim,
        alpha=s.learning_rate,
        min_count=s.min_count,
        window=s.window,
        negative=s.negatives,
        sample=s.sample,
    )
    yield "start"
    model.build_vocab(corpus_file=corpus)
    yield "count"
    model.train(corpus_file=corpus, total_words=model.corpus_total_words, epochs=s.epochs)
    yield "train"
    model.wv.save_word2vec_format(output, binary=True)


def fasttext(corpus: str, output: str, s: SimpleNamespace) -> Iterator[str]:
    from fasttext import train_unsupervised

    yield "start"
    model = train_unsupervised(
        corpus,
        model=s.architecture,
        maxn=0,  # no subwords
        thread=s.cores,
        dim=s.dim,
        lr=s.learning_rate,
        minCount=s.min_count,
        ws=s.window,
        neg=s.negatives,
        t=s.sample or 1,
        epoch=s.epochs,
        verbose=0,
    )
    yield "count and train"
    model.save_model(output)


def mllib(corpus: str, output: str, s: SimpleNamespace) -> Iterator[str]:
    """It has only hierarchical softmax and no subsampling, so it keeps its own learning rate."""
    from pyspark.ml.feature import Word2Vec
    from pyspark.sql import SparkSession

    settings = {"spark.driver.memory": "6g", "spark.driver.host": "127.0.0.1", "spark.ui.enabled": "false"}
    with SparkSession.builder.master(f"local[{s.cores}]").config(map=dict(settings)).getOrCreate() as spark:
        yield "start"
        estimator = Word2Vec(
            inputCol="words",
            numPartitions=s.cores,
            vectorSize=s.dim,
            minCount=s.min_count,
            windowSize=s.window,
            maxIter=s.epochs,
            seed=1,
        )
        model = estimator.fit(spark.read.text(corpus).selectExpr("split(value, ' ') AS words"))
        yield "count and train"
        model.save(output)


PEERS = {"gensim": gensim, "fasttext": fasttext, "mllib": mllib}

if __name__ == "__main__":
    name, corpus, output, settings = sys.argv[1:]
    seconds, last = {}, time.perf_counter()
    for stage in PEERS[name](corpus, output, SimpleNamespace(**json.loads(settings))):
        seconds[stage], last = time.perf_counter() - last, time.perf_counter()
    print(f"\n{json.dumps(seconds)}")
