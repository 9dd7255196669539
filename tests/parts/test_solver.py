import numpy as np
import pytest
from scipy.sparse import random_array

from sgspark.parts.solver import regress


@pytest.mark.parametrize(("dim", "part_count"), [(1, 50), (16, 500), (37, 20)])
def test_it_matches_a_dense_solve(dim, part_count):
    random = np.random.default_rng(dim)
    parts, variances = random_array((80, part_count), density=0.1, rng=random).tocsr(), random.uniform(0.1, 2, 80)
    vectors = random.normal(size=(80, dim))
    vectors[:, 1:2] = 0
    residuals = np.linalg.solve((parts @ parts.T).toarray() + np.diag(variances), vectors)
    expected = parts.T @ residuals
    assert np.linalg.norm(regress(parts, variances, vectors) - expected) < 0.06 * np.linalg.norm(expected)
