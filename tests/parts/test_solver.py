import numpy as np
import pytest
from scipy.sparse import random_array

from sgspark.parts.solver import solve


@pytest.mark.parametrize("dim", [1, 16, 37])
def test_it_matches_a_dense_solve(dim):
    random = np.random.default_rng(dim)
    parts, diagonal = random_array((80, 50), density=0.1, rng=random).tocsc(), random.uniform(0.1, 2, 80)
    vectors = random.normal(size=(80, dim))
    vectors[:, 1:2] = 0
    expected = np.linalg.solve((parts @ parts.T).toarray() + np.diag(diagonal), vectors)
    assert np.linalg.norm(solve(parts, diagonal, vectors) - expected) < 0.02 * np.linalg.norm(expected)
