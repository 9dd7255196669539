"""Which device the workers get, and what the user is told. The GPUs are stand-ins."""

import os
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import pytest
import torch

import sgspark
from sgspark.config import Config
from sgspark.errors import InputError
from sgspark.pipeline import preflight
from sgspark.training import gpu_driver
from sgspark.training.device import choose_device, prepare_triton_cache
from sgspark.training.trial import agree_on_device


def agree(device, *assigned):
    """Each worker's device and reason."""
    barrier, messages = threading.Barrier(len(assigned)), [""] * len(assigned)

    def work(rank):
        def gather(message):
            messages[rank] = message
            barrier.wait(30)
            return messages

        config = Config().updated({"device": device, "dim": 16})
        return agree_on_device(config, assigned[rank], rank, len(assigned), gather)

    with ThreadPoolExecutor(len(assigned)) as pool:
        return [(str(device), reason) for device, reason in pool.map(work, range(len(assigned)))]


def old_driver(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)


def no_compiler(monkeypatch):
    launch = mock.Mock(side_effect=RuntimeError("Failed to find C compiler"))
    monkeypatch.setattr("tests.training.stand_in.Launcher._launch", launch)


def idle_kernel(monkeypatch):
    monkeypatch.setattr("sgspark.kernels.cpu.train", lambda *arguments: 0.0)


@pytest.mark.parametrize(("assigned", "expected"), [([[1], [0]], [1, 0]), ([None, None], [0, 1])])
def test_each_worker_gets_its_own_gpu(gpu, assigned, expected):
    assert agree("auto", *assigned) == [(f"cuda:{index}", "") for index in expected]


@pytest.mark.parametrize(
    ("assigned", "fault", "reason"),
    [
        ([[0], [0]], None, "the same GPU"),
        ([[0], [5]], None, "assigned GPU 5, and the executor sees only 2"),
        ([[0], []], None, "spark.executor.resource.gpu.amount"),
        ([None] * 3, None, "3 workers need a GPU each"),
        ([None], old_driver, "the driver is new enough"),
        ([None], no_compiler, "Failed to find C compiler"),
        ([None], idle_kernel, "a wrong result"),
    ],
)
def test_an_unusable_gpu_moves_all_workers_to_cpus_with_a_reason(gpu, assigned, fault, reason):
    with pytest.MonkeyPatch.context() as patch:
        if fault:
            fault(patch)
        assert {(device, reason in said) for device, said in agree("auto", *assigned)} == {("cpu", True)}
        with pytest.raises(InputError, match=reason):
            agree("cuda", *assigned)


@pytest.mark.parametrize("has_driver", [False, True])
def test_a_cpu_build_of_pytorch_is_worth_a_word_only_beside_a_gpu(monkeypatch, has_driver):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    monkeypatch.setattr(gpu_driver, "DRIVER_FILES", [__file__] * has_driver)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    ((device, reason),) = agree("auto", None)
    assert (device, "CUDA build" in reason) == ("cpu", has_driver)


@pytest.mark.parametrize(("visible", "count", "address", "index"), [("4,6", 2, 6, 1), ("4,6", 2, 1, 1), ("", 1, 3, 0)])
def test_sparks_address_is_found_among_the_visible_gpus(gpu, monkeypatch, visible, count, address, index):
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    with mock.patch.object(torch.cuda, "device_count", return_value=count):
        assert choose_device("cuda", [address]).index == index


def test_a_broken_gpu_is_found_before_the_corpus_is_read(gpu, topics_file, tmp_path, monkeypatch, capsys):
    no_compiler(monkeypatch)
    settings = {"config": {"run.engine": "local"}, "dim": 16}
    with pytest.raises(InputError, match="C compiler"):
        sgspark.train(topics_file, tmp_path / "model", device="cuda", **settings)
    assert "Read " not in capsys.readouterr().err
    assert sgspark.train(topics_file, tmp_path / "model", **settings).card.training.kernel == "numba"
    before, _, after = capsys.readouterr().err.partition("Read ")
    assert after
    assert "Training on CPUs" in before
    assert "C compiler" in before


@pytest.mark.skipif(gpu_driver.has_gpu_driver(), reason="needs a machine without a GPU")
def test_one_machines_cpus_are_not_rehearsed_on(topics_file, tmp_path):
    with mock.patch.object(preflight, "rehearse") as rehearse:
        sgspark.train(topics_file, tmp_path / "model", config={"run.engine": "local"}, dim=16, quiet=True)
    rehearse.assert_not_called()


@pytest.mark.parametrize("is_writable", [True, False])
def test_triton_gets_a_private_cache_if_the_home_folder_cannot_hold_one(tmp_path, is_writable):
    (tmp_path / "file").touch()
    home = tmp_path if is_writable else tmp_path / "file"  # root may write to any folder
    with mock.patch.dict(os.environ, {"HOME": str(home), "SPARK_LOCAL_DIRS": str(tmp_path)}, clear=True):
        prepare_triton_cache()
        private = os.environ.get("TRITON_CACHE_DIR")
    assert (private is None) == is_writable
    assert is_writable or stat.S_IMODE(Path(private).stat().st_mode) == 0o700
