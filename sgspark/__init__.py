"""word2vec for corpora that live in Spark. `train` makes a model and `load` opens one."""

import importlib
from typing import TYPE_CHECKING, Any

from sgspark.errors import DivergenceError, InputError, SgsparkError, UnknownWordError
from sgspark.version import VERSION as __version__

if TYPE_CHECKING:
    from sgspark.api import prepare, train
    from sgspark.model.embeddings import Embeddings
    from sgspark.model.files import load

__all__ = [
    "DivergenceError",
    "Embeddings",
    "InputError",
    "SgsparkError",
    "UnknownWordError",
    "__version__",
    "load",
    "prepare",
    "train",
]

# Loaded on first use, so that a query never imports Spark and a worker never imports the driver's packages.
_HOMES = {"train": "api", "prepare": "api", "load": "model.files", "Embeddings": "model.embeddings"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'sgspark' has no attribute {name!r}")
    return getattr(importlib.import_module(f"sgspark.{_HOMES[name]}"), name)
