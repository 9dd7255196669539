import dataclasses

import numpy as np
import pyarrow.parquet as pq
import pytest

from benchmarks.without_spark import prepare
from sgspark.config import Config
from sgspark.data import drawing
from sgspark.data.shards import estimate_bytes, read_triples
from sgspark.errors import DamagedShardError, InputError
from sgspark.storage import Location
from tests.corpora import read_shards


@pytest.fixture
def prepared(topics_file, tmp_path, monkeypatch):
    monkeypatch.setattr(drawing, "BATCH_IDS", 50_000)
    return prepare([topics_file], Location.of(tmp_path), Config().updated({"epochs": 2, "negatives": 3}))[0]


def read(folder, prepared, start=0, stop=10**9):
    return list(read_triples(Location.of(folder), prepared.shards, start, stop, prepared.words, 3))


def test_shards_are_plain_parquet(prepared, tmp_path):
    table = pq.read_table(tmp_path / "triples")
    assert table.column_names == ["center", "contexts", "negatives", "epoch"]
    assert len(table) == sum(shard.triples for shard in prepared.shards)


def test_any_span_reads_back_across_row_groups_and_shards(prepared, tmp_path):
    start, stop = 777, prepared.shards[0].triples + 4321
    batches, expected = read(tmp_path, prepared, start, stop), read_shards(tmp_path)[start:stop].to_pydict()
    assert len(batches) > 4
    assert np.concatenate([b.centers for b in batches]).tolist() == expected["center"]
    assert np.concatenate([b.negatives for b in batches]).tolist() == expected["negatives"]
    windows = [np.split(b.contexts, b.offsets)[1:-1] for b in batches]
    assert [window.tolist() for batch in windows for window in batch] == expected["contexts"]


def test_the_estimate_is_a_little_high(prepared, tmp_path):
    estimate = estimate_bytes(prepared.read_counts(Location.of(tmp_path)), 4000, prepared.settings.sampling)
    assert 1 < estimate / sum(shard.bytes for shard in prepared.shards) < 2


@pytest.mark.parametrize("damage", [lambda b: b[:-100], lambda b: b[:999] + bytes([b[999] ^ 1]) + b[1000:]])
def test_a_damaged_shard_is_named(prepared, tmp_path, damage):
    file = tmp_path / prepared.shards[1].path
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(DamagedShardError, match=r"epoch=1/shard-00000\.parquet is damaged"):
        read(tmp_path, prepared)


def test_a_missing_shard_is_found_before_training(prepared, tmp_path):
    (tmp_path / prepared.shards[1].path).unlink()
    prepared.check_files(Location.of(tmp_path), epochs=1)
    with pytest.raises(InputError, match="missing"):
        prepared.check_files(Location.of(tmp_path), epochs=2)


def test_ids_outside_the_vocabulary_never_reach_a_kernel(prepared, tmp_path):
    with pytest.raises(DamagedShardError, match="outside the vocabulary"):
        read(tmp_path, dataclasses.replace(prepared, words=prepared.words - 1))
