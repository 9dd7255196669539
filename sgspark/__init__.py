"""word2vec for corpora that live in Spark. `train` makes a model and `load` opens one."""

import importlib
from typing import TYPE_CHECKING, Any

from sgspark.errors import BusyError, DivergenceError, GateError, InputError, SgsparkError, UnknownWordError
from sgspark.process import collection_paused, settings_restored
from sgspark.version import VERSION as __version__

if TYPE_CHECKING:
    from sgspark import evaluate
    from sgspark.api import backtest, dry_run, extend, neighbors, prepare, recommend, retrain, train, tune
    from sgspark.model.embeddings import Embeddings
    from sgspark.model.files import load
    from sgspark.model.importing import import_vectors
    from sgspark.reporting.page import report
    from sgspark.reporting.wordmap import plot
    from sgspark.store.versions import Store

__all__ = [
    "BusyError",
    "DivergenceError",
    "Embeddings",
    "GateError",
    "InputError",
    "SgsparkError",
    "Store",
    "UnknownWordError",
    "__version__",
    "backtest",
    "dry_run",
    "evaluate",
    "extend",
    "import_vectors",
    "load",
    "neighbors",
    "plot",
    "prepare",
    "recommend",
    "report",
    "retrain",
    "train",
    "tune",
]

# Loaded on first use, so that a query never imports Spark and a worker never imports the driver's packages.
_MODULE_OF = {
    "train": "api",
    "prepare": "api",
    "retrain": "api",
    "neighbors": "api",
    "dry_run": "api",
    "recommend": "api",
    "extend": "api",
    "tune": "api",
    "backtest": "api",
    "Store": "store.versions",
    "load": "model.files",
    "Embeddings": "model.embeddings",
    "import_vectors": "model.importing",
    "plot": "reporting.wordmap",
    "report": "reporting.page",
}


@settings_restored()  # some libraries set environment variables as they are imported
@collection_paused()
def __getattr__(name: str) -> Any:
    if name in ("evaluate", "ml"):
        return importlib.import_module(f"sgspark.{name}")
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'sgspark' has no attribute {name!r}")
    return getattr(importlib.import_module(f"sgspark.{_MODULE_OF[name]}"), name)
