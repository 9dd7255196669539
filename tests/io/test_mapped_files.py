import numpy as np
import psutil
import pytest

from sgspark.io import mapped_files
from sgspark.io.location import Location
from sgspark.io.mapped_files import map_file, row_blocks, take_rows
from tests.buckets import bucket  # noqa: F401

MATRIX = np.arange(1 << 20, dtype=np.float32).reshape(-1, 64)


def mapped(folder):
    (file := Location.of(folder) / "matrix").write(MATRIX.tobytes())
    return np.frombuffer(map_file(file), np.float32).reshape(MATRIX.shape)


@pytest.fixture(autouse=True)
def every_file_is_large(monkeypatch):
    monkeypatch.setattr(mapped_files, "LARGE_BYTES", 1)
    monkeypatch.setattr(mapped_files, "BLOCK_BYTES", 100_000)


def test_a_pass_over_a_map_leaves_none_of_it_in_memory(tmp_path):
    def resident():
        return sum(part.rss for part in psutil.Process().memory_maps() if part.path.startswith(str(tmp_path)))

    matrix, rows = mapped(tmp_path), np.random.default_rng(0).integers(len(MATRIX), size=(1000, 5))
    assert np.array_equal(matrix, MATRIX)
    assert resident() == MATRIX.nbytes
    assert np.array_equal(np.concatenate([matrix[block].copy() for block in row_blocks(matrix)]), MATRIX)
    assert not resident()
    assert np.array_equal(take_rows(matrix, rows), MATRIX[rows])
    assert not resident()


def test_a_file_in_an_object_store_is_mapped_too(bucket):  # noqa: F811
    assert np.array_equal(take_rows(mapped(f"s3://{bucket.name}"), np.array([5, -1])), MATRIX[[5, -1]])
