"""One suite for all three kernels. Triton runs on a GPU if there is one, and otherwise in its interpreter."""

import functools
import math

import numpy as np
import pytest
import torch
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from sgspark.data.triples import Triples
from sgspark.kernels import cpu, load_kernel
from sgspark.kernels.curvature import Curvature
from sgspark.kernels.guard import Guard
from sgspark.kernels.weights import Weights

GPU = torch.cuda.is_available()
needs_gpu = pytest.mark.skipif(not GPU, reason="needs a GPU")


class Subject:
    def __init__(self, name):
        self.name, _, self.variant = name.partition("-")
        if self.name == "triton":
            pytest.importorskip("triton")
        self.device = torch.device("cuda" if GPU and (self.name == "triton" or self.variant == "cuda") else "cpu")
        self.tolerance = 5e-3 if self.name == "triton" and GPU else 1e-4  # tensor cores keep 10 bits

    def train(self, weights, triples, rate, in_flight=1, cbow=0):
        """The trained copy of `weights`, and the loss."""
        copy, words = Weights(weights.matrices.to(self.device, copy=True), weights.dim), weights.matrices.shape[1]
        shares = torch.full((2, words), 1 / words, device=self.device)
        kernel = load_kernel(self.name, Guard(shares, Curvature(shares), in_flight), cbow)
        options = {"lanes": int(self.variant)} if self.name == "numba" else {}
        loss = float(kernel.train(copy, kernel.stage(triples), rate, **options))
        return copy.matrices.cpu(), loss

    def assert_trains_like(self, weights, triples, rate, expected, expected_loss, **options):
        trained, loss = self.train(weights, triples, rate, **options)
        change = (expected - weights.matrices).abs().max()
        assert change > 0
        assert (trained - expected).abs().max() < self.tolerance * change
        assert loss == pytest.approx(expected_loss, rel=self.tolerance)
        assert not trained[:, :, weights.dim :].any()


@pytest.fixture(params=["reference", "numba-8", "numba-16", "triton", pytest.param("reference-cuda", marks=needs_gpu)])
def kernel(request):
    return Subject(request.param)


def make_triples(rows):
    centers, windows, negatives = zip(*rows, strict=True)
    arrays = centers, np.cumsum([0, *map(len, windows)]), np.concatenate(windows), negatives
    return Triples(*(np.array(array, np.int32) for array in arrays))


def random_triples(size, words, window, k):
    draw = functools.partial(np.random.default_rng(0).integers, words)
    return make_triples([(draw(), draw(size=2 * window - i % (2 * window)), draw(size=k)) for i in range(size)])


def random_weights(words, dim, scale=1.0):
    weights = Weights.zeros(words, dim, torch.device("cpu")).initialize(0)
    weights.vectors.normal_(0, scale * dim**-0.25, generator=torch.Generator().manual_seed(0))
    return weights


def autograd(weights, triples, rate, in_flight=1, cbow=0, exact=False):
    """Gradient descent in float64, with a step for each `in_flight` triples."""
    matrices, total = weights.matrices.double().requires_grad_(), 0
    for start in range(0, triples.size, in_flight):
        loss = 0
        for t in range(start, min(triples.size, start + in_flight)):
            window = triples.contexts[triples.offsets[t] : triples.offsets[t + 1]].tolist()
            targets = [int(triples.centers[t]), *(int(n) for n in triples.negatives[t] if n != triples.centers[t])]
            x = matrices[0, window]
            if cbow:  # the value of the mean, with the gradient of up to `cbow` times it
                x = x.mean(0, keepdim=True)
                x = x.detach() + (x - x.detach()) * min(cbow, len(window))
            if exact:
                own = cross_entropy(x @ matrices[1].T, torch.full((len(x),), targets[0]), reduction="sum")
            else:
                logits = x @ matrices[1, targets].T
                labels = (torch.arange(len(targets)) == 0).double().expand_as(logits)
                own = binary_cross_entropy_with_logits(logits, labels, reduction="sum")
            loss, total = loss + own, total + own.item() * len(window) / len(x)
        matrices = matrices - rate * torch.autograd.grad(loss, matrices)[0]
    return matrices.detach().float(), total


@pytest.mark.parametrize(
    ("dim", "window", "k"), [(100, 5, 5), (1, 1, 1), (17, 2, 2), (32, 3, 6), (128, 15, 20), (300, 40, 12)]
)
def test_steps_and_loss_match_autograd(kernel, dim, window, k):
    """With so few words, contexts and negatives repeat within a triple, and negatives hit the center."""
    weights, triples = random_weights(30, dim), random_triples(12, 30, window, k).slice(1, 12)
    kernel.assert_trains_like(weights, triples, 0.01, *autograd(weights, triples, 0.01))


@pytest.mark.parametrize(("dim", "window", "k"), [(100, 5, 5), (17, 20, 8)])
def test_cbow_matches_autograd(kernel, dim, window, k):
    weights, triples = random_weights(30, dim), random_triples(12, 30, window, k)
    kernel.assert_trains_like(weights, triples, 0.01, *autograd(weights, triples, 0.01, cbow=8), cbow=8)


@pytest.mark.parametrize("cbow", [0, 8])
@pytest.mark.parametrize("name", ["softmax", pytest.param("softmax-cuda", marks=needs_gpu)])
def test_the_exact_softmax_matches_autograd(name, cbow):
    weights, triples = random_weights(30, 20), random_triples(12, 30, 5, 1)
    expected = autograd(weights, triples, 0.01, 3, cbow, exact=True)
    Subject(name).assert_trains_like(weights, triples, 0.01, *expected, in_flight=3, cbow=cbow)


def test_the_softmax_does_not_overshoot_on_a_rare_word_that_a_whole_wave_favours():
    weights, triples = random_weights(1000, 8), random_triples(100, 1000, 5, 1)
    weights.vectors[0], weights.vectors[1], weights.vectors[1, 999] = 0.5, 0, 2.5  # its logit is always 10
    trained, _ = Subject("softmax").train(weights, triples, 0.05, in_flight=100)
    assert 5 < trained[1, 999].sum() * 0.5 < 10


def test_extreme_scores_stay_exact(kernel):
    weights, triples = random_weights(30, 100, scale=12), random_triples(4, 30, 5, 5)
    kernel.assert_trains_like(weights, triples, 1e-3, *autograd(weights, triples, 1e-3))


def test_repeats_accumulate(kernel):
    weights, triples = random_weights(4, 100), make_triples([(0, [1, 1, 1], [2, 2, 2, 0, 3])] * 3)
    kernel.assert_trains_like(weights, triples, 0.01, *autograd(weights, triples, 0.01))


def test_untrained_loss_is_ln_2_for_each_unmasked_target(kernel):
    triples = make_triples([(0, [1, 2], [3, 4, 5, 6, 7]), (1, [0], [1, 1, 5, 6, 7])])
    _, loss = kernel.train(Weights.zeros(8, 100, torch.device("cpu")).initialize(0), triples, 0.0)
    assert loss == pytest.approx((2 * 6 + 4) * math.log(2), rel=1e-4)


def test_no_triples_change_nothing(kernel):
    weights = random_weights(4, 100)
    trained, loss = kernel.train(weights, Triples.example(5).slice(0, 0), 0.05)
    assert loss == 0
    assert trained.equal(weights.matrices)


def test_one_hot_pair_does_not_blow_up(kernel):
    size = 256 if kernel.name == "triton" and not GPU else 4096  # the interpreter is slow
    triples = make_triples([(0, [1], [2, 2, 2, 2, 2])] * size)
    trained, _ = kernel.train(random_weights(3, 100, scale=0.5), triples, 0.05, in_flight=size)
    assert trained.abs().max() < 3
    assert trained[0, 1] @ trained[1, 0] > trained[0, 1] @ trained[1, 2]


def test_the_reference_takes_a_wave_as_one_step():
    weights, triples = random_weights(30, 8), random_triples(10, 30, 2, 3)
    Subject("reference").assert_trains_like(weights, triples, 0.01, *autograd(weights, triples, 0.01, 4), in_flight=4)


def test_triton_damps_as_the_reference_does():
    """No two triples share a row, so the order in which programs run cannot matter."""
    triples = make_triples([(4 * i, [4 * i + 1, 4 * i + 2], [4 * i + 2, 4 * i + 3]) for i in range(8)])
    weights = random_weights(32, 20, scale=3)
    weights.matrices[0] *= 2
    damped, loss = Subject("reference").train(weights, triples, 1.0, in_flight=8)
    free, _ = Subject("reference").train(weights, triples, 1.0)
    assert (damped - weights.matrices).norm() < (free - weights.matrices).norm() / 2
    Subject("triton").assert_trains_like(weights, triples, 1.0, damped, loss, in_flight=8)


def test_a_threads_private_rows_stand_in_for_the_shared_ones():
    weights, triples = random_weights(30, 100), random_triples(20, 30, 5, 5)
    before, (expected, _) = weights.matrices.clone(), Subject("numba-8").train(weights, triples, 0.01)
    replica = weights.with_private(10)
    cpu.train(replica, triples, 0.01, lanes=8)
    assert torch.cat([replica.private, weights.matrices[:, 10:]], dim=1).equal(expected)
    assert weights.matrices[:, :10].equal(before[:, :10])
