"""One suite for the search in NumPy and the one in PyTorch, which GPUs run."""

import functools
from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from sgspark.search import exact, on_device

SEARCHES = [exact.Search, functools.partial(on_device.DeviceSearch, device=torch.device("cpu"))]


def by_sorting(vectors, queries, k, candidates, exclude):
    cosines = exact.unit(queries.astype(float)) @ exact.unit(vectors.astype(float)).T
    ranked = candidates[np.argsort(-cosines[:, candidates].round(6), axis=1, kind="stable")]
    return [[row for row in rows if row not in banned][:k] for rows, banned in zip(ranked, exclude, strict=True)]


@pytest.mark.parametrize("make", SEARCHES, ids=["numpy", "torch"])
@given(
    seed=st.integers(0, 999),
    words=st.integers(1, 120),
    k=st.integers(1, 20),
    tile=st.integers(1, 500),
    ties=st.booleans(),
)
def test_any_tiling_gives_what_a_stable_sort_gives(make, seed, words, k, tile, ties):
    random = np.random.default_rng(seed)
    if ties:  # along the axes or zero, so that equal cosines are equal to the bit
        vectors = np.eye(3)[random.integers(3, size=words)] * random.choice([-2, 0, 1, 4], (words, 1))
    else:
        vectors = random.normal(size=(words, 6))
    vectors, asked = vectors.astype(np.float32), random.integers(words, size=(17, 2))
    candidates = np.unique(random.integers(words, size=words)) if seed % 2 else np.arange(words)
    with mock.patch.object(exact, "TILE_SCORES", tile), mock.patch.object(on_device, "BLOCK_SCORES", tile):
        found = make(vectors, candidates, None).nearest(vectors[asked[:, 0]], k, asked)
    expected = by_sorting(vectors, vectors[asked[:, 0]], k, candidates, asked)
    assert [rows[rows >= 0].tolist() for rows in found.rows] == expected
    cosines = np.einsum("qd,qkd->qk", exact.unit(vectors[asked[:, 0]]), exact.unit(vectors[found.rows]))
    assert np.allclose(found.scores[found.rows >= 0], cosines[found.rows >= 0], atol=1e-6)
