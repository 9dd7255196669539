"""One suite for every engine: the protocol, and then the pipeline, which must give the same bits on each.

It is one file so that it starts one classic Spark and one Connect server. What only they can do, such as reading a
DataFrame, comes last.
"""

import collections
import contextlib
import errno
import functools
import gzip
import os
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.sql import SparkSession
from pyspark.sql.connect.session import SparkSession as ConnectSession

import sgspark
from benchmarks.connect import connect_server
from sgspark.config import Config, RunConfig
from sgspark.engines.connect.engine import ConnectEngine
from sgspark.engines.local import LocalEngine
from sgspark.engines.spark.engine import SparkEngine
from sgspark.errors import DiskFullError, EmptyInputError
from sgspark.evaluate import held_out_loss
from sgspark.io.location import Location
from sgspark.ml import Word2VecModel
from sgspark.option_names import option
from sgspark.pipeline import counting, phrase_finding, sharding, sources
from sgspark.progress import Progress
from sgspark.readers import sessions
from sgspark.readers.lines import BLOCK_BYTES
from tests.buckets import bucket  # noqa: F401
from tests.corpora import purity, read_pairs, read_shards, topic_lines
from tests.engines import work
from tests.graphs.edge_lists import communities, write_edges
from tests.pipeline.toys import EVERY_TOKEN, LEARNS_FROM_LITTLE, LOCAL, ONE_EPOCH, write
from tests.processes import ROOT

pytestmark = pytest.mark.filterwarnings("ignore:.*pandas:FutureWarning")
ENGINES = ("local", "spark", "connect")
SLOTS = 3
MASTER = f"local[{SLOTS},2]"
SMALL_LIMITS = {"spark.driver.maxResultSize": "1m", "spark.sql.execution.arrow.maxRecordsPerBatch": "100"}


@pytest.fixture(scope="module")
def spark():
    settings = SMALL_LIMITS | {
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.executorEnv.PYTHONPATH": str(ROOT),  # for tests.engines.work
    }
    session = SparkSession.builder.master(MASTER).config(map=settings).getOrCreate()
    session.sparkContext.pythonExec = sys.executable
    session.sql("select 1")  # the first query adds a setting
    yield session
    session.stop()


@pytest.fixture(scope="module")
def connect(tmp_path_factory):
    """A session that is not the active one, so that a run uses the classic Spark unless a test says otherwise."""
    with connect_server(MASTER, tmp_path_factory.mktemp("server"), SMALL_LIMITS) as address:
        session = ConnectSession(address)
        yield session
        session.stop()


@pytest.fixture
def on(connect):
    """`with on(engine) as config:` makes runs use that engine."""

    @contextlib.contextmanager
    def on(engine):
        with mock.patch.object(ConnectSession, "_default_session", connect if engine == "connect" else None):
            yield {"run.engine": "local" if engine == "local" else "spark", "run.threads": 1, "run.device": "cpu"}

    return on


@pytest.fixture(params=["spark", "connect"])
def session(request, on):
    with on(request.param):
        yield request.getfixturevalue(request.param)


@pytest.fixture(autouse=True)
def leaves_the_session_as_it_was(spark):
    context = spark.sparkContext
    settings = context.getConf().getAll()
    yield
    assert context.getConf().getAll() == settings
    assert context.getLocalProperty("spark.jobGroup.id") is None
    assert not context._jsc.getPersistentRDDs()


@pytest.fixture(params=ENGINES)
def engine(request, spark, connect, tmp_path_factory):
    folder = Location.of(tmp_path_factory.mktemp("work"))
    engine = {
        "local": lambda: LocalEngine(SLOTS),
        "spark": lambda: SparkEngine(spark.sparkContext, Progress(), folder),
        "connect": lambda: ConnectEngine(connect, Progress(), folder, timeout=60),
    }[request.param]()
    yield engine
    engine.release()
    assert not folder.entries()


@pytest.fixture(params=ENGINES)
def config(request, on):
    with on(request.param) as config:
        yield config


# The protocol


def numbers(engine, count=7, parts=3):
    return engine.distribute(range(count), parts)


def partitions(engine, dataset):
    return engine.gather(engine.map(dataset, lambda items: [list(items)]))


def test_items_keep_their_order_and_a_task_knows_its_number(engine):
    squares = engine.map(numbers(engine), lambda items: (item**2 for item in items))
    assert engine.gather(squares) == [0, 1, 4, 9, 16, 25, 36]
    described = engine.map_tasks(squares, lambda task, items: [(task.number, task.gpus, list(items))])
    assert engine.gather(described) == [(0, None, [0, 1]), (1, None, [4, 9]), (2, None, [16, 25, 36])]
    assert (engine.slots, engine.driver_is_temporary) == (SLOTS, False)
    assert engine.is_local != isinstance(engine, ConnectEngine)


def test_a_shuffle_sends_each_row_to_its_range_of_keys(engine):
    keys = [2**64 - 1, 0, 2**62, 2**62 - 1, 0, 3 * 2**62]
    tables = engine.map(engine.distribute(keys, 2), lambda keys: [pa.table({"key": pa.array(keys, pa.uint64())})])
    shuffled = engine.shuffle(tables, lambda table: table["key"].to_numpy(), 4)
    received = [
        sorted(key for table in part for key in table["key"].to_pylist()) for part in partitions(engine, shuffled)
    ]
    assert received == [[0, 0, 2**62 - 1], [2**62], [], [3 * 2**62, 2**64 - 1]]


def test_the_steps_after_an_empty_shuffle_still_run(engine):
    nothing = engine.map(numbers(engine), lambda items: [])
    assert partitions(engine, engine.shuffle(nothing, len, 2)) == [[], []]


def test_the_items_of_one_task_are_spread_evenly(engine):
    large = engine.map(numbers(engine, 6, parts=1), lambda items: (bytes([item]) * 2**17 for item in items))
    parts = partitions(engine, engine.map(engine.spread(large, 3), lambda items: (item[0] for item in items)))
    assert sorted(item for part in parts for item in part) == list(range(6))
    assert [len(part) for part in parts] == [2, 2, 2]


def test_a_dataset_is_lazy_and_is_computed_at_each_use_unless_it_is_persisted(engine, tmp_path):
    def note(items):
        tempfile.NamedTemporaryFile(dir=tmp_path, delete=False).close()
        return items

    noted = engine.map(numbers(engine, parts=1), note)
    assert not os.listdir(tmp_path)
    assert engine.gather(noted) == engine.gather(noted) == list(range(7))
    assert len(os.listdir(tmp_path)) == 2
    kept, other = engine.persist(noted), engine.persist(numbers(engine))
    assert engine.gather(kept) == list(range(7))
    engine.release(other)
    assert engine.gather(kept) == list(range(7))
    assert len(os.listdir(tmp_path)) == 3


def test_a_shared_value_reaches_every_task(engine):
    shared, other = engine.share({"offset": 10}), engine.share(None)
    engine.release(other)
    shifted = engine.map(numbers(engine), lambda items: (item + shared.value["offset"] for item in items))
    assert engine.gather(shifted) == list(range(10, 17))


@pytest.mark.parametrize("in_a_bucket", [False, True])
def test_tasks_map_the_arrays_of_a_large_shared_value_and_copy_none(spark, tmp_path, request, in_a_bucket):
    folder = Location.of(f"s3://{request.getfixturevalue('bucket').name}" if in_a_bucket else tmp_path)
    context, size = spark.sparkContext, 3_000_001
    aws = {name: value for name, value in os.environ.items() if name.startswith("AWS_")}

    def read(items):
        os.environ.update(aws)
        flags, numbers, words = shared.value
        is_mapped = shared.file.name in Path("/proc/self/maps").read_text() and not numbers.flags.writeable
        yield is_mapped, flags.tolist(), int(numbers[-1]), words.to_pylist()

    engine = SparkEngine(context, Progress(), folder)
    shared = engine.share((np.ones(3, bool), np.arange(size), pa.array(["a", "bc"])))
    assert engine.gather(engine.map(numbers(engine), read)) == [(True, [True] * 3, size - 1, ["a", "bc"])] * 3
    engine.release()
    assert not shared.file.exists()


@pytest.mark.parametrize(
    ("raised", "kind", "message"),
    [
        (EmptyInputError(f"lower {option('min_count')}"), EmptyInputError, "^lower --min-count$"),
        (OSError(errno.ENOSPC, "no space"), DiskFullError, "disk of the work folder is full"),
    ],
    ids=["ours", "full disk"],
)
def test_a_steps_error_is_delivered_as_it_was_raised_and_only_once(engine, raised, kind, message):
    def fail(task, items):
        if task.number == 1:
            raise raised
        return items

    with pytest.raises(kind, match=message):
        engine.gather(engine.spread(engine.map_tasks(numbers(engine), fail), 2))
    assert engine.gather(numbers(engine)) == list(range(7))


def run_workers(engine, workers, work, watch=None):
    return engine.run_workers(engine.place_workers(RunConfig(workers=workers)), work, watch)


@pytest.mark.parametrize("workers", [1, 2])
def test_workers_trade_messages_and_return_their_results_by_rank(engine, workers):
    ranks = range(workers)
    messages = [f"first {rank}" for rank in ranks] + [f"second {rank}" for rank in ranks]
    assert run_workers(engine, workers, work.trade_twice) == [(rank, workers, "127.0.0.1", messages) for rank in ranks]


@pytest.mark.parametrize("workers", [1, 2])
def test_a_failing_workers_error_wins_over_those_of_its_peers(engine, workers):
    with pytest.raises(sgspark.DivergenceError, match=r"^the cause$"):
        run_workers(engine, workers, work.last_one_fails)


def test_a_killed_worker_ends_its_waiting_peer_and_is_worth_a_retry(engine, tmp_path):
    with pytest.raises(sgspark.SgsparkError) as raised:
        run_workers(engine, 2, functools.partial(work.last_one_is_killed, tmp_path))
    assert raised.value.retryable
    work.wait_for_their_end(tmp_path)


def test_an_error_from_the_watch_stops_the_workers(engine, tmp_path):
    def watch():
        if len(os.listdir(tmp_path)) == 2:
            raise sgspark.SgsparkError("no progress")

    with pytest.raises(sgspark.SgsparkError, match="no progress"):
        run_workers(engine, 2, functools.partial(work.stall, tmp_path), watch)
    work.wait_for_their_end(tmp_path)


# The pipeline


def assert_same_bits(first, *others):
    for other in others:
        assert (first.words, first.counts.tolist()) == (other.words, other.counts.tolist())
        assert (first.card.weights, first.card.corpus) == (other.card.weights, other.card.corpus)
        assert first.vectors.tobytes() == other.vectors.tobytes()


def test_two_workers_leave_the_same_model_on_each_engine_and_nothing_else(topics_file, on, capsys):
    for name in ENGINES:
        with on(name) as config:
            sgspark.train(topics_file, name, workers=2, config=config)
    model, *others = models = [sgspark.load(name) for name in ENGINES]
    assert_same_bits(model, *others)
    starts = [[stage for stage in trained.card.stage_seconds if "Spark" in stage] for trained in models]
    assert starts == [[], ["Starting Spark"], ["Connecting to Spark"]]
    assert purity(model.words, model.vectors) > 0.98
    assert dict(zip(model.words, model.counts, strict=True)) == collections.Counter(topics_file.read_text().split())
    assert capsys.readouterr().err.count("2 workers, device cpu, kernel numba") == 3
    assert sorted(os.listdir()) == sorted(ENGINES)
    for name in ENGINES:
        assert sorted(os.listdir(name)) == ["model.json", "vocab.parquet", "weights.safetensors"]


def test_a_warm_start_gives_the_same_version_on_each_engine(topics_file, on):
    night = write("\n".join(topic_lines(topics=11, lines=3000, seed=1)))
    for name in ENGINES:
        with on(name) as config:
            sgspark.retrain(topics_file, name, "2027-01-01", dim=16, epochs=2, sample=0, config=config)
            assert len(sgspark.retrain(night, name, "2027-01-02", config=config)) == 220
    assert_same_bits(*map(sgspark.load, ENGINES))


def test_triples_are_the_same_from_any_engine_source_and_partitioning(spark, connect, on, tmp_path, monkeypatch):
    lines = topic_lines(lines=500) + ["t1w1 t1w2"] * 200
    settings = {"epochs": 2, "max_vocab": 150}
    sgspark.prepare(write("\n".join(lines)), "plain", config=LOCAL, **settings)
    Path("parts").mkdir()
    for i in range(3):
        write("\ufeff" + "\r\n".join(lines[i::3]).upper(), f"parts/{i}.txt")
    monkeypatch.setattr(sharding, "shard_count", lambda tokens: 5)
    monkeypatch.setattr(counting, "TOKENS_PER_COUNTER", 1000)
    for name in ENGINES:
        with on(name) as config:
            sgspark.prepare("parts/*.txt", name, config=config, **settings)
    for name, session in {"spark": spark, "connect": connect}.items():
        frame = session.createDataFrame(list(enumerate([*lines, None])), "id int, `the.text` string")
        with on(name):
            sgspark.prepare(frame.repartition(7), f"{name}-frame", **settings)
    for name in (*ENGINES, "spark-frame", "connect-frame"):
        assert read_shards(tmp_path / name).equals(read_shards(tmp_path / "plain"))
        for table in ("vocab.parquet", "sampling.parquet"):
            assert pq.read_table(f"{name}/{table}").equals(pq.read_table(f"plain/{table}"))


def test_one_compressed_file_is_tokenized_on_all_cores(engine):
    lines = 3 * BLOCK_BYTES // 1025
    Path("a.gz").write_bytes(gzip.compress((b"a" * 1022 + b" b\n") * lines))
    _, blocks = sources.read(engine, sources.open_source(["a.gz"], Config(), Location.of("out")))
    tokens = engine.gather(engine.map(blocks, lambda part: [sum(len(block.ids) for block in part)]))
    assert (len(tokens), sum(tokens)) == (SLOTS, 2 * lines)
    assert min(tokens) > 0


def test_a_users_function_tokenizes_and_the_model_holds_none_of_its_code(config):
    corpus = write("我喜欢吃苹果的 A\n")
    model = sgspark.train(
        corpus,
        "model",
        tokenizer=lambda line: [line[:6], *line[6:]],
        stop_words=["的"],
        config=config,
        **LEARNS_FROM_LITTLE,
    )
    assert model.words == ["A", "我喜欢吃苹果"]
    assert ("A" in model, "a" in model) == (True, False)
    assert (model.card.settings.run.tokenizer, model.card.corpus.dropped_tokens) == (None, {"stop_word": 1})
    with pytest.raises(sgspark.InputError, match="--overwrite"):  # the function may have changed
        sgspark.train(
            corpus, "model", tokenizer=lambda line: list(line), stop_words=["的"], config=config, **LEARNS_FROM_LITTLE
        )


def test_phrases_are_gensims_and_every_use_of_the_model_applies_them(spark, config, monkeypatch):
    from gensim.models.phrases import Phrases

    lines = [f"{line} New York Times {line[:2]}" for line in topic_lines(lines=400, length=4)]
    lines += ["t1w1 new", "york t1w1"]  # a phrase does not cross lines
    tokens = [line.lower().split() for line in lines]
    for _ in range(2):
        tokens = list(Phrases(tokens, threshold=2)[tokens])
    monkeypatch.setattr(phrase_finding, "TOKENS_PER_COUNTER", 2000)
    model = sgspark.train(
        write("\n".join(lines)), "model", phrases=2, config=config | {"phrases.threshold": 2}, **EVERY_TOKEN
    )
    counts = collections.Counter(token for sentence in tokens for token in sentence)
    assert dict(zip(model.words, model.counts, strict=True)) == counts
    assert "new_york_times" in "".join(counts)
    assert model.card.corpus.dropped_tokens == {"joined": 3204 - counts.total()}
    assert [model.tokenize(line) for line in lines[:20]] == tokens[:20]
    assert held_out_loss(model, "corpus.txt").covered == counts.total()
    Word2VecModel(model, inputCol="words", outputCol="mean").save(saved := str(Path("saved").resolve()))
    frame = spark.createDataFrame([(lines[0].lower().split(),)], "words array<string>")
    expected = np.mean([model[token] for token in tokens[0]], axis=0)
    np.testing.assert_allclose(Word2VecModel.load(saved).transform(frame).first()["mean"], expected, atol=1e-6)
    sgspark.train("corpus.txt", "model", overwrite=True, config=LOCAL, **EVERY_TOKEN)
    assert "phrases.parquet" not in os.listdir("model")


# Spark alone, classic or Connect


def test_more_workers_than_cores_are_refused_and_nothing_is_left(session):
    with pytest.raises(sgspark.InputError, match=r"4 workers (need 4 cores.*local\[4\]|do not fit.* 3 cores)"):
        sgspark.train(write("a b\n" * 9), "new/model", workers=4)
    assert os.listdir() == ["corpus.txt"]


def test_the_local_engine_refuses_a_frame(spark):
    with pytest.raises(sgspark.InputError, match="only Spark can read a DataFrame"):
        sgspark.train(spark.sql("select 'a b' as text"), "model", config=LOCAL)
    assert not os.listdir()


def test_a_vocabulary_larger_than_the_drivers_result_limit_trains():
    rare = [f"first{i} second{i}" for i in range(50_000)]
    corpus = write("\n".join(rare + topic_lines(lines=20_000)))
    assert len(sgspark.train(corpus, "model", dim=8, epochs=2, **EVERY_TOKEN)) == 100_200


@pytest.mark.parametrize("partitions", [1, 2, 7])
def test_a_size_cap_breaks_ties_by_the_word(spark, partitions, monkeypatch):
    monkeypatch.setattr(counting, "TOKENS_PER_COUNTER", 15 // partitions + 1)
    rows = [(line,) for line in ("e d a", "d c a", "d c b", "c b a", "b a a")]
    sgspark.prepare(spark.createDataFrame(rows, "text string").repartition(partitions), "out", max_vocab=3, **ONE_EPOCH)
    assert pq.read_table("out/vocab.parquet").to_pydict() == {"word": ["a", "b", "c"], "count": [5, 3, 3]}


def test_windows_do_not_cross_lines_and_spark_reads_the_shards(spark, tmp_path):
    sgspark.prepare(write("a b\nc\u00a0d\n"), "out", **ONE_EPOCH)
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
    assert sgspark.train(frame, "items", column="items", **LEARNS_FROM_LITTLE).words == [
        "9007199254740992",
        "9007199254740993",
    ]
    assert sgspark.train(frame, "words", column="words", **LEARNS_FROM_LITTLE).words == ["New York", "a\nb", "new_york"]
    with pytest.raises(sgspark.InputError, match=r"Items \(array<bigint>\), words"):
        sgspark.train(frame, "either")


def test_invalid_bytes_in_a_frame_are_refused(session):
    with pytest.raises(sgspark.InputError, match="not UTF-8"):
        sgspark.train(session.sql("select cast(X'6120FF' as string) as text"), "model")


def test_an_empty_frame_is_refused(session):
    with pytest.raises(EmptyInputError):
        sgspark.prepare(session.sql("select 'a b' as text where false"), "out")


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


def test_files_that_spark_wrote_give_the_same_triples_and_accounts(spark, tmp_path):
    lines = [*topic_lines(lines=50), 'he said "t1w1, t1w2" \\']
    sgspark.prepare(write("\n".join(lines)), "plain", config=LOCAL, epochs=10, **EVERY_TOKEN)
    rows = [("", None), ("", "..."), *((str(i), line) for i, line in enumerate(lines))]
    frame = spark.createDataFrame([(i, *row) for i, row in enumerate(rows)], "id int, note string, Body string")
    for i, (format, codec) in enumerate({"json": "gzip", "csv": "bzip2", "parquet": "zstd", "orc": "snappy"}.items()):
        part = frame.where(f"id % 4 = {i}").coalesce(1)
        part.write.save(str(tmp_path / "in" / format), format, compression=codec, header=True)
    sgspark.prepare("in", "out", column="body", epochs=10, **EVERY_TOKEN)
    assert read_shards(tmp_path / "out").equals(read_shards(tmp_path / "plain"))
    corpus = sgspark.train("out", "model", config=LOCAL).card.corpus
    assert (corpus.files, corpus.rows, corpus.sentences, corpus.tokens) == (4, 53, 51, 504)
    assert (corpus.columns, corpus.dropped_rows) == (["Body"], {"empty": 1, "no_tokens": 1})


def test_events_in_a_catalog_table_become_the_same_sessions_in_any_partitioning(session, tmp_path, monkeypatch, capsys):
    rows = [(1, 2, 20), (2, 9000, 50), (1, 1, 10), (None, 1, 10), (1, 3, 2**63 - 1), (1, 9000, 40), (2, 9001, 60)]
    frame = session.createDataFrame(rows, "`User` int, at long, item long")
    frame.selectExpr("User", "timestamp_seconds(at) as at", "item").repartition(5).createOrReplaceTempView("clicks")
    monkeypatch.setattr(sessions, "EVENTS_PER_TASK", 2)
    sgspark.prepare("clicks", "out", format="table", user="user", time="at", item="item", window=1, **ONE_EPOCH)
    pairs = {("10", "20"), ("20", str(2**63 - 1)), ("50", "60")}
    assert set(read_pairs(tmp_path / "out")) == pairs | {(b, a) for a, b in pairs}
    said = "Read 6 tokens in 3 sentences from 7 rows (columns User, item, at)\nDropped 1 row: no user 1\n"
    assert said in capsys.readouterr().err
    for name in ("gone", "clicks where 1 = 1"):
        with pytest.raises(sgspark.InputError, match=f"cannot open the table {name}"):
            sgspark.prepare(name, "other", format="table")


def test_a_dataframe_of_edges_gives_the_same_walks_as_a_file(spark, tmp_path, monkeypatch):
    edges = [(*edge, 0.1 * (number % 7)) for number, edge in enumerate(communities(0, edges=300))]
    options = {"directed": True, "q": 2, "walks": 2, "walk_length": 5, "epochs": 1, "shards": "triples"}
    sgspark.prepare(write_edges(edges), "plain", source="1", target="2", weight="3", config=LOCAL, **options)
    monkeypatch.setattr("sgspark.graphs.corpus.EDGES_PER_TASK", 100)
    monkeypatch.setattr("sgspark.engines.spark.sharing.LEAST_BYTES", 1000)  # so that the graph is mapped
    frame = spark.createDataFrame(edges, "a long, b int, w double").repartition(3)
    sgspark.prepare(frame, "out", source="a", target="b", weight="w", **options)
    assert read_shards(tmp_path / "out").equals(read_shards(tmp_path / "plain"))
