import dataclasses

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sgspark.data import shards
from sgspark.data.shards import estimate_bytes
from sgspark.errors import DamagedShardError, InputError
from sgspark.io.location import Location
from tests.corpora import read_shards
from tests.jobs import prepare_job


@pytest.fixture
def make(topics_file, monkeypatch):
    monkeypatch.setattr(shards, "GROUP_IDS", 50_000)
    settings = {"epochs": 2, "negatives": 3, "sample": 0.001}
    return lambda folder, layout: prepare_job(topics_file, folder, shards=layout, **settings).prepared


@pytest.fixture(params=["triples", "tokens"])
def prepared(make, tmp_path, request):
    return make(tmp_path, request.param)


def read(folder, prepared, start=0, stop=10**9, groups=1):
    return [piece.read() for piece in prepared.reader(Location.of(folder)).pieces(prepared.shards, start, stop, groups)]


def test_shards_are_plain_parquet(prepared, tmp_path):
    layout = prepared.settings.sampling.shards
    table = pq.read_table(tmp_path / layout)
    if layout == "triples":
        assert table.column_names == ["center", "contexts", "negatives", "epoch"]
        assert len(table) == sum(shard.triples for shard in prepared.shards)
    else:
        assert (table.column_names, len(table)) == (["key", "ids"], 4000)


@pytest.mark.parametrize("groups", [1, 3])
def test_any_span_of_either_layout_gives_the_same_triples(prepared, make, tmp_path, groups):
    start, stop = 777, prepared.shards[0].triples + 4321
    make(tmp_path / "other", "triples")
    batches, expected = read(tmp_path, prepared, start, stop, groups), read_shards(tmp_path / "other")[start:stop]
    assert len(batches) > 4 / groups
    assert np.concatenate([b.centers for b in batches]).tolist() == expected["center"].to_pylist()
    assert np.concatenate([b.negatives for b in batches]).tolist() == expected["negatives"].to_pylist()
    windows = [np.split(b.contexts, b.offsets)[1:-1] for b in batches]
    assert [window.tolist() for batch in windows for window in batch] == expected["contexts"].to_pylist()


def test_the_estimate_is_a_little_high(prepared, tmp_path):
    estimate = estimate_bytes(prepared.read_counts(Location.of(tmp_path)), 4000, prepared.settings.sampling)
    assert 1 < estimate / sum({shard.path: shard.bytes for shard in prepared.shards}.values()) < 2


@pytest.mark.parametrize("damage", [lambda b: b[:-100], lambda b: b[:999] + bytes([b[999] ^ 1]) + b[1000:]])
def test_a_damaged_shard_is_named(prepared, tmp_path, damage):
    file = tmp_path / prepared.shards[1].path
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(DamagedShardError, match=f"{prepared.shards[1].path} is damaged"):
        read(tmp_path, prepared)


def test_a_missing_shard_is_found_before_training(prepared, tmp_path):
    (tmp_path / prepared.shards[1].path).unlink()
    if prepared.shards[1].layout == "triples":
        prepared.check_files(Location.of(tmp_path), epochs=1)
    with pytest.raises(InputError, match="missing"):
        prepared.check_files(Location.of(tmp_path), epochs=2)


def test_ids_outside_the_vocabulary_never_reach_a_kernel(prepared, tmp_path):
    reader = dataclasses.replace(prepared.reader(Location.of(tmp_path)), words=prepared.words - 1)
    with pytest.raises(DamagedShardError, match="outside the vocabulary"):
        next(reader.pieces(prepared.shards, 0, 10**9, groups=99)).read()


@pytest.mark.parametrize(
    ("change", "message"),
    [({"alias": np.full(200, 200, np.int32)}, "sampling.parquet"), ({"keep": [1.0] * 200}, "counted")],
)
def test_tokens_are_never_drawn_from_other_tables(make, tmp_path, change, message):
    prepared, file = make(tmp_path, "tokens"), tmp_path / "sampling.parquet"
    table = pq.read_table(file)
    pq.write_table(pa.table({name: change.get(name, table[name]) for name in table.column_names}), file)
    with pytest.raises(DamagedShardError, match=message):
        read(tmp_path, prepared)
