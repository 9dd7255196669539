from unittest import mock

import pytest

import tests.kernels.conftest  # noqa: F401


@pytest.fixture(scope="module")
def few_loans():
    """A tiny vocabulary's cold words are all frequent, and would otherwise be lent in hundreds of rounds."""
    with mock.patch.multiple("sgspark.training.schedule", USES_PER_LOAN=10**6, USES_PER_LOAN_OF_TWO=10**6):
        yield


@pytest.fixture
def gpu(tmp_path, monkeypatch):
    """The first of two stand-ins."""
    pytest.importorskip("triton")
    from tests.training.stand_in import stand_in_gpus

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "triton"))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    with stand_in_gpus(2) as stand_in:
        yield stand_in
