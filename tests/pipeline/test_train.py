"""`sgspark.train` and `sgspark.prepare` on the local engine. tests/spark/test_engines.py compares the engines."""

import os
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sgspark
from sgspark.pipeline import preflight, sharding, train
from tests.corpora import read_pairs
from tests.pipeline.long_runs import WORK
from tests.pipeline.toys import LEARNS_FROM_LITTLE, LOCAL, ONE_EPOCH, write
from tests.processes import SGSPARK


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
    first = np.array(sgspark.train(corpus, "model", **LEARNS_FROM_LITTLE).vectors)
    written = Path("model/model.json").stat().st_mtime_ns
    sgspark.train(corpus, "model", **LEARNS_FROM_LITTLE)
    with pytest.raises(sgspark.InputError, match="--overwrite"):
        sgspark.train(corpus, "model", dim=8, **LEARNS_FROM_LITTLE)
    with pytest.raises(sgspark.InputError, match="--overwrite"):
        sgspark.train(write("d e f g\n"), "model", **LEARNS_FROM_LITTLE)
    with pytest.raises(sgspark.InputError, match="vocabulary is empty"):
        sgspark.train(corpus, "model", overwrite=True)
    assert Path("model/model.json").stat().st_mtime_ns == written
    assert np.array_equal(sgspark.load("model").vectors, first)
    assert sgspark.train(corpus, "model", overwrite=True, **LEARNS_FROM_LITTLE).words == list("defg")


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        ("\n \n\n", {}, "no words"),
        ("a b c\n", {}, "vocabulary is empty"),
        ("a a a a a a\n", {}, "one distinct word"),
        ("a\nb\n" * 9, {}, "no line has two words"),
        ("a b\n" * 9, {"sample": 1e-12}, "subsampling left no two words"),
        ("我喜欢吃苹果。他喜欢喝咖啡\n" * 9, {}, "no spaces between its words"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_each_cause_has_its_own_error_and_nothing_is_left(content, settings, message):
    with pytest.raises(sgspark.InputError, match=message):
        sgspark.train(write(content), "new/model", **settings)
    assert os.listdir() == ["corpus.txt"]


def test_divergence_leaves_no_model_and_its_shards_outlast_a_mistyped_setting(topics_file, capsys):
    with pytest.raises(sgspark.DivergenceError, match=r"diverged in round \d"):
        sgspark.train(topics_file, "model", workers=2, learning_rate=50, config=LOCAL)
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
        sgspark.train(topics_file, "model", shards="triples")
    monkeypatch.setattr(preflight, "host_bytes", lambda: 10**6)
    with pytest.raises(sgspark.InputError, match=r"need [\d,]+ bytes"):
        sgspark.train(topics_file, "model")


def test_64_bit_ids_survive_from_a_file_to_an_export():
    ids = [2**64 - 1, 2**53, 2**53 + 1]
    pq.write_table(pa.table({"items": pa.array([[*ids, None]], pa.list_(pa.uint64()))}), "a.parquet")
    model = sgspark.train("a.parquet", "model", dim=2, **LEARNS_FROM_LITTLE)
    model.export("vectors.txt", "word2vec-text")
    assert [int(line.split()[0]) for line in Path("vectors.txt").read_text().splitlines()[1:]] == ids
    assert (model.card.corpus.tokens, model.card.corpus.dropped_tokens) == (4, {"null": 1})


def test_the_lines_of_an_order_are_one_basket_and_a_lone_item_is_counted(tmp_path):
    corpus = write("Order;Product\n1;a\n2;z\n3;a\n1;b\n1;c\n1;d\n", "orders.csv")
    sgspark.prepare(corpus, "out", user="order", item="product", baskets=True, window=1, **ONE_EPOCH)
    assert sorted(read_pairs(tmp_path / "out")) == [(a, b) for a in "abcd" for b in "abcd" if a != b]
    model = sgspark.train(
        corpus, "model", user="order", item="product", baskets=True, negatives=5, **LEARNS_FROM_LITTLE
    )
    assert (model.card.corpus.lone_tokens, model.card.corpus.dropped_tokens) == (1, {"always_alone": 1})


def test_a_dry_run_prints_the_plan_and_writes_nothing(run, topics_file):
    options = "--workers=4", "--set=run.engine=local", "--dry-run", "--quiet"
    log = run([*SGSPARK, "train", topics_file, "-o", "model", *options])
    plan = {line[:20].strip(): line[20:] for line in log.splitlines()}
    assert (plan["words"], plan["merges"], plan["rows"]) == ("200", "320", "all on every worker")
    assert plan["traffic per worker"] == "115.2 MB (720.0 model sizes)"
    assert all(plan[row].endswith("MB") for row in ("shards to write", "memory per worker"))
    assert not os.listdir()


def interrupt_before_publishing(*arguments, **settings):
    with mock.patch.object(train, "publish", side_effect=KeyboardInterrupt), pytest.raises(KeyboardInterrupt):
        sgspark.train(*arguments, **settings)


def test_stale_checkpoints_make_room_before_new_shards_are_written(topics_file):
    interrupt_before_publishing(topics_file, "model")
    (stale := WORK / "checkpoints/of-other-settings").mkdir(parents=True)
    with mock.patch.object(sharding, "write_tables", side_effect=KeyboardInterrupt), pytest.raises(KeyboardInterrupt):
        sgspark.train(topics_file, "model", window=2)
    assert not stale.exists()


def test_the_shards_that_an_interrupted_run_left_can_be_named_as_the_input(topics_file):
    interrupt_before_publishing(topics_file, "model")
    assert len(sgspark.train(WORK / "prepared", "model", dim=16)) == 200


@pytest.mark.parametrize(("given", "written"), [({}, "tokens"), ({"shards": "triples"}, "triples")])
def test_unset_shards_become_tokens_past_a_size(topics_file, monkeypatch, capsys, given, written):
    monkeypatch.setattr("sgspark.pipeline.reuse.MOST_TRIPLE_BYTES", 1000)
    model = sgspark.train(topics_file, dim=8, epochs=5, config={"run.engine": "local"}, **given)
    assert model.card.settings.sampling.shards == written
    assert ("so the shards hold tokens" in capsys.readouterr().err) == (written == "tokens")
