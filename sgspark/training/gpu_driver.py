"""Whether this machine may have a GPU. The driver asks too, so nothing here loads PyTorch."""

import os
from pathlib import Path

DRIVER_FILES = ("/dev/nvidiactl", "/usr/lib/wsl/lib/nvidia-smi")


def has_gpu_driver() -> bool:
    """False too if the user has hidden every GPU."""
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return not is_hidden and any(Path(file).exists() for file in DRIVER_FILES)
