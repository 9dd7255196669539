import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sgspark.config import SamplingConfig
from sgspark.data.count_classes import CountClasses
from sgspark.data.sampling import SamplingTables, keep_chances, noise_shares, per_pair_rates


def drawn_shares(counts, exponent=0.75):
    _, accept, alias = SamplingTables.of(np.asarray(counts), SamplingConfig(exponent=exponent))
    return (accept + np.bincount(alias, 1 - accept.astype(float), len(accept))) / len(accept)


@pytest.mark.parametrize(("exponent", "parts"), [(0.75, [27, 8, 1]), (0, [1, 1, 1]), (-0.25, [2, 3, 6])])
def test_negatives_follow_count_to_the_exponent(exponent, parts):
    assert drawn_shares([81, 16, 1], exponent) == pytest.approx(np.divide(parts, sum(parts)), rel=1e-6)


@given(st.lists(st.integers(1, 10**6), min_size=2, max_size=200), st.floats(-1, 1))
def test_the_alias_table_is_exact(counts, exponent):
    assert drawn_shares(counts, exponent) == pytest.approx(noise_shares(np.array(counts), exponent), rel=1e-5)


def test_every_one_of_20_million_words_can_be_drawn():
    counts = 10**9 // np.arange(1, 20_000_001)
    assert np.abs(drawn_shares(counts) / noise_shares(counts, 0.75) - 1).max() < 1e-4


def test_subsampling():
    counts = np.array([900, 99, 1])
    assert keep_chances(counts, 0.009) == pytest.approx([0.11, (1 / 11) ** 0.5 + 1 / 11, 1])
    assert keep_chances(counts, 0).tolist() == [1, 1, 1]


def test_huge_counts_give_finite_tables():
    counts = np.array([3 * 10**9, 2 * 10**9, 5])
    assert all(np.isfinite(table).all() for table in SamplingTables.of(counts, SamplingConfig()))
    assert (drawn_shares(counts) > 0).all()
    assert np.sum(per_pair_rates(CountClasses.of(counts), SamplingConfig()), axis=1) == pytest.approx([1, 5])
