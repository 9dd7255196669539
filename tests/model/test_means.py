import numpy as np
import pytest

import sgspark


@pytest.mark.parametrize("rows", [1, 200], ids=["few words", "most of the vocabulary"])
def test_a_batch_of_token_lists_gets_the_means_that_each_gets_alone(topics_file, rows):
    model = sgspark.train(topics_file, dim=16, quiet=True)
    lines = topics_file.read_text().splitlines()[:rows]
    lists = [[first.upper(), "unheard", f"{second}!", *rest] for first, second, *rest in map(str.split, lines)]
    expected = [model[line.split()].mean(axis=0) for line in lines]
    np.testing.assert_allclose(model.embed_batch(lists), expected, atol=1e-6)
