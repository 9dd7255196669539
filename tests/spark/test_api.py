"""`sgspark.train` and `sgspark.prepare` inside a caller's own session."""

import collections
import gzip
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.sql import SparkSession
from sgspark.spark import events

import sgspark
from benchmarks import without_spark
from sgspark.cli.main import build_parser
from sgspark.config import Config
from sgspark.engines.local import ThreadJobs
from sgspark.engines.spark.jobs import Jobs
from sgspark.evaluate import held_out_loss
from sgspark.io.location import Location
from sgspark.ml import Word2VecModel
from sgspark.pipeline import counting, sharding, sources
from sgspark.pipeline import phrase_finding as phrasing
from sgspark.pipeline import train as pipeline
from sgspark.readers import lines as text
from tests.corpora import purity, read_pairs, read_shards, topic_lines

pytestmark = pytest.mark.filterwarnings("ignore:.*pandas:FutureWarning")
EXACT = {"min_count": 1, "sample": 0, "epochs": 1}


@pytest.fixture(scope="module", autouse=True)
def spark():
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.driver.maxResultSize": "1m",
        "spark.sql.execution.arrow.maxRecordsPerBatch": "100",
    }
    session = SparkSession.builder.master("local[3,2]").config(map=settings).getOrCreate()
    yield session
    session.stop()


def write(content, name="corpus.txt"):
    Path(name).write_text(content)
    return name


def test_training_on_two_workers_leaves_a_model_and_nothing_else(spark, topics_file, capsys):
    settings = spark.sparkContext.getConf().getAll()
    model = sgspark.train(topics_file, "model", workers=2, device="cpu")
    assert purity(model.words, model.vectors) > 0.98
    assert dict(zip(model.words, model.counts, strict=True)) == collections.Counter(topics_file.read_text().split())
    assert os.listdir() == ["model"]
    assert sorted(os.listdir("model")) == ["model.json", "vocab.parquet", "weights.safetensors"]
    assert "2 workers, device cpu, kernel numba" in capsys.readouterr().err
    assert spark.sparkContext.getConf().getAll() == settings
    assert spark.sparkContext.getLocalProperty("spark.jobGroup.id") is None
    assert not spark.sparkContext._jsc.getPersistentRDDs()


def test_a_vocabulary_larger_than_the_drivers_result_limit_trains():
    corpus = write("".join(f"first{i} second{i}\n" for i in range(50_000)))
    assert len(sgspark.train(corpus, "model", dim=8, **EXACT)) == 100_000


def test_triples_are_the_same_from_any_source_and_partitioning(spark, tmp_path, monkeypatch):
    lines = topic_lines(lines=500) + ["t1w1 t1w2"] * 200
    settings = {"epochs": 2, "max_vocab": 150}
    without_spark.prepare([write("\n".join(lines))], Location.of("plain"), Config().updated(settings))
    Path("parts").mkdir()
    for i in range(3):
        write("\ufeff" + "\r\n".join(lines[i::3]).upper(), f"parts/{i}.txt")
    frame = spark.createDataFrame([(i, line) for i, line in enumerate([*lines, None])], "id int, `the.text` string")
    monkeypatch.setattr(sharding, "shard_count", lambda tokens: 5)
    monkeypatch.setattr(counting, "TOKENS_PER_COUNTER", 1000)
    for name, corpus in {"files": "parts/*.txt", "frame": frame.repartition(7)}.items():
        sgspark.prepare(corpus, name, **settings)
        assert read_shards(tmp_path / name).equals(read_shards(tmp_path / "plain"))
        for table in ("vocab.parquet", "sampling.parquet"):
            assert pq.read_table(f"{name}/{table}").equals(pq.read_table(f"plain/{table}"))


@pytest.mark.parametrize("partitions", [1, 2, 7])
def test_a_size_cap_breaks_ties_by_the_word(spark, partitions, monkeypatch):
    monkeypatch.setattr(counting, "TOKENS_PER_COUNTER", 15 // partitions + 1)
    rows = [(line,) for line in ("e d a", "d c a", "d c b", "c b a", "b a a")]
    sgspark.prepare(spark.createDataFrame(rows, "text string").repartition(partitions), "out", max_vocab=3, **EXACT)
    assert pq.read_table("out/vocab.parquet").to_pydict() == {"word": ["a", "b", "c"], "count": [5, 3, 3]}


def test_windows_do_not_cross_lines_and_spark_reads_the_shards(spark, tmp_path):
    sgspark.prepare(write("a b\nc\u00a0d\n"), "out", **EXACT)
    assert sorted(read_pairs(tmp_path / "out")) == [("a", "b"), ("b", "a"), ("c", "d"), ("d", "c")]
    rows = spark.read.parquet(str(tmp_path / "out/triples")).collect()
    assert sorted((row.center, *row.contexts, len(row.negatives)) for row in rows) == [
        (0, 1, 5),
        (1, 0, 5),
        (2, 3, 5),
        (3, 2, 5),
    ]


def test_array_columns_are_exact_tokens(spark):
    rows = [([9007199254740992, None, 9007199254740993], ["New York", "new_york", "a\nb"])]
    frame = spark.createDataFrame(rows, "Items array<long>, words array<string>")
    assert sgspark.train(frame, "items", column="items", **EXACT).words == ["9007199254740992", "9007199254740993"]
    assert sgspark.train(frame, "words", column="words", **EXACT).words == ["New York", "a\nb", "new_york"]
    with pytest.raises(sgspark.InputError, match=r"Items \(array<bigint>\), words"):
        sgspark.train(frame, "either")


def test_a_prepared_folder_stays_and_its_settings_apply(topics_file):
    sgspark.prepare(topics_file, "shards", window=3, epochs=3, dim=16)
    before = sorted(Path("shards").rglob("*"))
    model = sgspark.train("shards", "model", epochs=2, config={"averaging.rule": "mean"})
    assert (model.dim, model.card.settings.sampling.window, len(model.card.training.epoch_loss)) == (16, 3, 2)
    assert sorted(Path("shards").rglob("*")) == before
    for settings in ({"window": 4}, {"epochs": 4}):
        with pytest.raises(sgspark.InputError, match="is 3 in the prepared folder"):
            sgspark.train("shards", "other", **settings)


def test_a_prepared_folder_of_format_1_trains():
    shutil.copytree(Path(__file__).parents[1] / "formats/1/prepared", "shards")
    assert sgspark.train("shards", "model").words == ["the", "café", "cat", "sat"]


def test_the_same_command_again_changes_nothing_and_another_is_refused():
    corpus = write("a b c\n")
    first = np.array(sgspark.train(corpus, "model", **EXACT).vectors)
    written = Path("model/model.json").stat().st_mtime_ns
    sgspark.train(corpus, "model", **EXACT)
    with pytest.raises(sgspark.InputError, match="--overwrite"):
        sgspark.train(corpus, "model", dim=8, **EXACT)
    with pytest.raises(sgspark.InputError, match="--overwrite"):
        sgspark.train(write("d e f g\n"), "model", **EXACT)
    with pytest.raises(sgspark.InputError, match="vocabulary is empty"):
        sgspark.train(corpus, "model", overwrite=True)
    assert Path("model/model.json").stat().st_mtime_ns == written
    assert np.array_equal(sgspark.load("model").vectors, first)
    assert sgspark.train(corpus, "model", overwrite=True, **EXACT).words == list("defg")


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        ("\n \n\n", {}, "no words"),
        ("a b c\n", {}, "vocabulary is empty"),
        ("a a a a a a\n", {}, "one distinct word"),
        ("a\nb\n" * 9, {}, "no line has two words"),
        ("a b\n" * 9, {"sample": 1e-12}, "subsampling left no two words"),
        ("我喜欢吃苹果。他喜欢喝咖啡\n" * 9, {}, "no spaces between its words"),
        ("a b\n" * 9, {"workers": 4}, r"4 workers need 4 cores.*local\[4\]"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_each_cause_has_its_own_error_and_nothing_is_left(content, settings, message):
    with pytest.raises(sgspark.InputError, match=message):
        sgspark.train(write(content), "new/model", **settings)
    assert os.listdir() == ["corpus.txt"]


def test_divergence_leaves_no_model_and_its_shards_outlast_a_mistyped_setting(topics_file, capsys):
    with pytest.raises(sgspark.DivergenceError, match=r"diverged in round \d"):
        sgspark.train(topics_file, "model", workers=2, learning_rate=50)
    assert not Path("model").exists()
    with pytest.raises(sgspark.InputError, match="vocabulary is empty"):
        sgspark.train(topics_file, "model", min_count=500_000)
    sgspark.train(topics_file, "model")
    assert "Using the shards" in capsys.readouterr().err
    assert os.listdir() == ["model"]


def test_too_little_disk_or_memory_stops_the_run_before_any_shard(topics_file, monkeypatch):
    monkeypatch.setattr(sharding, "write_tables", None)
    monkeypatch.setattr(shutil, "disk_usage", lambda path, real=shutil.disk_usage: real(path)._replace(free=500_000))
    with pytest.raises(sgspark.InputError, match=r"needs about [\d.]+ MB, but its disk has 50\d\.\d kB"):
        sgspark.train(topics_file, "model")
    monkeypatch.setattr(pipeline, "check_executors", lambda *_: 10**6)
    with pytest.raises(sgspark.InputError, match=r"need [\d,]+ bytes"):
        sgspark.train(topics_file, "model")


def test_invalid_bytes_in_a_frame_are_refused(spark):
    with pytest.raises(sgspark.InputError, match="not UTF-8"):
        sgspark.train(spark.sql("select cast(X'6120FF' as string) as text"), "model")


def test_a_retried_task_writes_the_same_shards(topics_file, tmp_path, monkeypatch):
    sgspark.prepare(topics_file, "calm", epochs=2)
    real, marker = sharding.write_shards, tmp_path / "failed"

    def fail_once(*arguments):
        yield from real(*arguments)
        if not marker.exists():
            marker.touch()
            raise RuntimeError("a passing fault")

    monkeypatch.setattr(sharding, "write_shards", fail_once)
    sgspark.prepare(topics_file, "retried", epochs=2)
    assert marker.exists()
    assert read_shards(tmp_path / "retried").equals(read_shards(tmp_path / "calm"))


def command(line):
    options = build_parser().parse_args(line.split())
    options.command(options)


def test_files_that_spark_wrote_give_the_same_triples_and_accounts(spark, tmp_path):
    lines = [*topic_lines(lines=50), 'he said "t1w1, t1w2" \\']
    without_spark.prepare([write("\n".join(lines))], Location.of("plain"), Config().updated(EXACT))
    rows = [("", None), ("", "..."), *((str(i), line) for i, line in enumerate(lines))]
    frame = spark.createDataFrame([(i, *row) for i, row in enumerate(rows)], "id int, note string, Body string")
    for i, (format, codec) in enumerate({"json": "gzip", "csv": "bzip2", "parquet": "zstd", "orc": "snappy"}.items()):
        part = frame.where(f"id % 4 = {i}").coalesce(1)
        part.write.save(str(tmp_path / "in" / format), format, compression=codec, header=True)
    sgspark.prepare("in", "out", column="body", **EXACT)
    assert read_shards(tmp_path / "out").equals(read_shards(tmp_path / "plain"))
    corpus = sgspark.train("out", "model").card.corpus
    assert (corpus.files, corpus.rows, corpus.sentences, corpus.tokens) == (4, 53, 51, 504)
    assert (corpus.columns, corpus.dropped_rows) == (["Body"], {"empty": 1, "no_tokens": 1})


def test_events_in_a_catalog_table_become_the_same_sessions_in_any_partitioning(spark, tmp_path, monkeypatch, capsys):
    rows = [(1, 2, 20), (2, 9000, 50), (1, 1, 10), (None, 1, 10), (1, 3, 2**63 - 1), (1, 9000, 40), (2, 9001, 60)]
    frame = spark.createDataFrame(rows, "`User` int, at long, item long")
    frame.selectExpr("User", "timestamp_seconds(at) as at", "item").repartition(5).createOrReplaceTempView("clicks")
    monkeypatch.setattr(events, "EVENTS_PER_TASK", 2)
    command(
        "prepare clicks -o out --format table --user user --time at --item item --window 1 --min-count 1 --sample 0"
    )
    pairs = {("10", "20"), ("20", str(2**63 - 1)), ("50", "60")}
    assert set(read_pairs(tmp_path / "out")) == pairs | {(b, a) for a, b in pairs}
    said = "Read 6 tokens in 3 sentences from 7 rows (columns User, item, at)\nDropped 1 row: no user 1\n"
    assert said in capsys.readouterr().err
    assert not spark.sparkContext._jsc.getPersistentRDDs()
    for name in ("gone", "clicks where 1 = 1"):
        with pytest.raises(sgspark.InputError, match=f"cannot open the table {name}"):
            sgspark.prepare(name, "other", format="table")


def test_a_users_function_tokenizes_and_the_model_holds_none_of_its_code():
    corpus = write("我喜欢吃苹果的 A\n")
    model = sgspark.train(corpus, "model", tokenizer=lambda line: [line[:6], *line[6:]], stop_words=["的"], **EXACT)
    assert model.words == ["A", "我喜欢吃苹果"]
    assert ("A" in model, "a" in model) == (True, False)
    assert (model.card.settings.run.tokenizer, model.card.corpus.dropped_tokens) == (None, {"stop_word": 1})
    with pytest.raises(sgspark.InputError, match="--overwrite"):  # the function may have changed
        sgspark.train(corpus, "model", tokenizer=lambda line: list(line), stop_words=["的"], **EXACT)


@pytest.mark.parametrize("on_spark", [True, False])
def test_one_compressed_file_is_tokenized_on_all_cores(spark, on_spark, monkeypatch):
    monkeypatch.setattr(spark.sparkContext, "pythonExec", sys.executable)
    jobs = Jobs(spark.sparkContext) if on_spark else ThreadJobs(3)
    Path("a.gz").write_bytes(gzip.compress((b"a" * 1022 + b" b\n") * (3 * text.BLOCK_BYTES // 1025)))
    blocks = sources.open_source(["a.gz"], Config(), Location.of("out")).blocks(jobs)
    tokens = blocks.mapPartitions(lambda part: [sum(len(block.ids) for block in part)]).collect()
    assert (len(tokens), sum(tokens)) == (3, 2 * (3 * text.BLOCK_BYTES // 1025))
    assert min(tokens) > 0


def test_64_bit_ids_survive_from_a_file_to_an_export():
    ids = [2**64 - 1, 2**53, 2**53 + 1]
    pq.write_table(pa.table({"items": pa.array([[*ids, None]], pa.list_(pa.uint64()))}), "a.parquet")
    model = sgspark.train("a.parquet", "model", dim=2, **EXACT)
    model.export("vectors.txt", "word2vec-text")
    assert [int(line.split()[0]) for line in Path("vectors.txt").read_text().splitlines()[1:]] == ids
    assert (model.card.corpus.tokens, model.card.corpus.dropped_tokens) == (4, {"null": 1})


def test_the_lines_of_an_order_are_one_basket_and_a_lone_item_is_counted(tmp_path):
    corpus = write("Order;Product\n1;a\n2;z\n1;b\n1;c\n1;d\n", "orders.csv")
    sgspark.prepare(corpus, "out", user="order", item="product", baskets=True, window=1, **EXACT)
    assert sorted(read_pairs(tmp_path / "out")) == [(a, b) for a in "abcd" for b in "abcd" if a != b]
    assert sgspark.train("out", "model").card.corpus.lone_tokens == 1


def test_phrases_are_gensims_and_every_use_of_the_model_applies_them(spark, monkeypatch):
    from gensim.models.phrases import Phrases

    lines = [f"{line} New York Times {line[:2]}" for line in topic_lines(lines=400, length=4)] + ["new", "york"]
    tokens = [line.lower().split() for line in lines]
    for _ in range(2):
        tokens = list(Phrases(tokens, threshold=2)[tokens])
    monkeypatch.setattr(phrasing, "TOKENS_PER_COUNTER", 2000)
    model = sgspark.train(write("\n".join(lines)), "model", phrases=2, config={"phrases.threshold": 2}, **EXACT)
    counts = collections.Counter(token for sentence in tokens for token in sentence)
    assert dict(zip(model.words, model.counts, strict=True)) == counts
    assert "new_york_times" in "".join(counts)
    assert model.card.corpus.dropped_tokens == {"joined": 3202 - counts.total()}
    assert [model.tokenize(line) for line in lines[:20]] == tokens[:20]
    assert held_out_loss(model, "corpus.txt").covered == counts.total()
    Word2VecModel(model, inputCol="words", outputCol="mean").save(saved := str(Path("saved").resolve()))
    frame = spark.createDataFrame([(lines[0].lower().split(),)], "words array<string>")
    expected = np.mean([model[token] for token in tokens[0]], axis=0)
    np.testing.assert_allclose(Word2VecModel.load(saved).transform(frame).first()["mean"], expected, atol=1e-6)
    assert not spark.sparkContext._jsc.getPersistentRDDs()
    sgspark.train("corpus.txt", "model", overwrite=True, **EXACT)
    assert "phrases.parquet" not in os.listdir("model")
