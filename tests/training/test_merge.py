import pytest
import torch

from sgspark.kernels.curvature import Curvature
from sgspark.kernels.guard import Guard
from sgspark.kernels.layout import INPUT, OUTPUT
from sgspark.kernels.weights import Weights
from sgspark.training.chunks import Chunker
from sgspark.training.group import Group
from sgspark.training.hot_rows import HotRows
from sgspark.training.merge import Merger
from sgspark.training.replica import Work

SHARES = torch.tensor([[0.9, 0.09, 0.01 - 1e-9, 1e-9]] * 2)
CURVATURE = torch.tensor([4.0, 0.0])  # every output row is (2, 0)


class FourClasses:
    updates = settling = SHARES
    curvature = Curvature(SHARES)


def setup(count, rule="curvature", tier_ends=(4,), guard=None, chunk_rows=100):
    """A function that merges `count` replicas, whose rows are all private, and a view of each one's input vectors."""
    weights = Weights.zeros(4, 2, torch.device("cpu"))
    weights.vectors[OUTPUT] = CURVATURE.sqrt()
    replicas = [weights, *(weights.with_private(4) for _ in range(1, count))]
    inputs = [weights.vectors[INPUT], *(replica.private[INPUT, :, :2] for replica in replicas[1:])]
    hot = HotRows(replicas, torch.arange(4), tier_ends, Group(), Chunker(chunk_rows, None))
    merger = Merger(weights, hot, None, FourClasses, guard, Group(), rule)
    return lambda rows, efforts: merger.end_round([Work(1, 1, 1, e, 0) for e in efforts], rows, None), inputs


def descent(rate_pairs, shares=SHARES):
    """Where gradient flow on the quadratic loss takes the input rows, from 0 towards 1."""
    return -torch.expm1(-rate_pairs * shares[INPUT, :, None] * CURVATURE)


@pytest.mark.parametrize("chunk_rows", [1, 100])
def test_on_a_quadratic_loss_eight_replicas_land_where_one_would(chunk_rows):
    merge, inputs = setup(8, chunk_rows=chunk_rows)
    for view in inputs:
        view += descent(0.5)
    merge(4, [0.5] * 8)
    for view in inputs:
        torch.testing.assert_close(view, descent(4))


@pytest.mark.parametrize(("rule", "moved"), [("curvature", 1), ("mean", 1 / 8)])
def test_a_rare_row_that_one_replica_moved_is_not_diluted(rule, moved):
    merge, inputs = setup(8, rule)
    inputs[5][3] += 1
    merge(4, [100] * 8)
    assert inputs[0][3].tolist() == pytest.approx([moved, moved], rel=1e-4)


def test_a_frequent_row_is_averaged_along_sharp_directions_and_summed_along_flat_ones():
    merge, inputs = setup(8)
    for view in inputs:
        view[0] += 1
    merge(4, [100] * 8)
    assert inputs[0][0].tolist() == pytest.approx([1, 8], rel=1e-3)


@pytest.mark.parametrize("rule", ["curvature", "mean"])
def test_idle_replicas_do_not_dilute(rule):
    merge, inputs = setup(8, rule)
    inputs[2] += descent(3)
    merge(4, [0, 0, 3, 0, 0, 0, 0, 0])
    merge(4, [0] * 8)
    torch.testing.assert_close(inputs[0], descent(3))


def test_rows_that_wait_for_a_later_merge_keep_their_exposure():
    merge, inputs = setup(2, tier_ends=(1, 4))
    for view in inputs:
        view[1:] += descent(6)[1:]
    merge(1, [3, 3])
    torch.testing.assert_close(inputs[0][1:], descent(6)[1:])
    merge(4, [3, 3])
    torch.testing.assert_close(inputs[0][1:], descent(12)[1:])


def test_the_rule_knows_of_the_guards_damping():
    guard = Guard(SHARES, Curvature(SHARES), 4096)
    guard.load += 100
    merge, inputs = setup(4, guard=guard)
    damped = SHARES.clamp(max=1 / 100)
    for view in inputs:
        view += descent(5, damped)
    merge(4, [5] * 4)
    torch.testing.assert_close(inputs[0], descent(20, damped))
