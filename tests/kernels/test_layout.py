import numpy as np
import pytest

from sgspark.kernels import layout


def first_weights(is_cbow, threads):
    vectors = np.ones((2, 1000, 25), np.float32)
    layout.draw_first_weights(vectors, np.copyto, 7, is_cbow, threads)
    return vectors


@pytest.mark.parametrize(("is_cbow", "bound"), [(False, 1 / 25), (True, 1 / 5)])
def test_first_weights_fill_their_range_alike_on_any_number_of_threads(monkeypatch, is_cbow, bound):
    monkeypatch.setattr(layout, "BLOCK_FLOATS", 800)
    inputs, outputs = vectors = first_weights(is_cbow, threads=1)
    assert np.array_equal(vectors, first_weights(is_cbow, threads=3))
    assert not outputs.any()
    assert abs(inputs).max() == pytest.approx(bound, rel=0.01)
    assert len(np.unique(inputs, axis=0)) == len(inputs)
