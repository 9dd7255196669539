import itertools
import threading

import numpy as np
import pytest

from sgspark.data import shards
from sgspark.errors import DamagedShardError
from sgspark.io.location import Location
from sgspark.training.feed import Feeder
from tests.jobs import prepare_job


@pytest.fixture(params=["triples", "tokens"])
def prepared(topics_file, tmp_path, monkeypatch, request):
    monkeypatch.setattr(shards, "GROUP_IDS", 20_000)
    return prepare_job(topics_file, tmp_path, epochs=2, shards=request.param).prepared


@pytest.mark.parametrize(("threads", "groups"), [(0, 1), (3, 1), (3, 4)])
def test_batches_come_in_order_and_end_at_every_cut(prepared, tmp_path, threads, groups):
    reader, cuts = prepared.reader(Location.of(tmp_path)), [5, 5, 6, 4000, 4001, 15_000]
    feeder = Feeder(reader, lambda triples: (triples, threading.current_thread()), threads, groups)
    batches = list(feeder.batches([(prepared.epoch(0), cuts), (prepared.epoch(1), [9, 9])]))
    whole = np.concatenate([piece.read().negatives for piece in reader.pieces(prepared.epoch(0), 0, 10**9)])
    assert np.array_equal(np.concatenate([batch.staged[0].negatives for batch in batches]), whole[5:15_000])
    assert set(cuts) <= set(itertools.accumulate((batch.size for batch in batches), initial=5))
    assert {batch.staged[1] is threading.main_thread() for batch in batches} == {threads == 0}


def test_the_feeder_works_only_a_little_ahead_and_leaves_no_thread(prepared, tmp_path):
    staged, before = [], threading.active_count()
    batches = Feeder(prepared.reader(Location.of(tmp_path)), staged.append, 2, 1).batches(
        [(prepared.shards, [0, 10**9])]
    )
    next(batches)
    batches.close()
    assert len(staged) == 5
    assert threading.active_count() == before


def test_an_error_on_another_thread_reaches_the_trainer(prepared, tmp_path):
    with (tmp_path / prepared.shards[0].path).open("r+b") as file:
        file.seek(999)
        file.write(b"damage")
    with pytest.raises(DamagedShardError):
        list(Feeder(prepared.reader(Location.of(tmp_path)), id, 2, 1).batches([(prepared.shards, [0, 10**9])]))
