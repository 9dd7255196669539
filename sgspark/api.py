"""Training from Python."""

import os
from collections.abc import Iterable, Mapping
from datetime import date
from typing import TYPE_CHECKING, Any, TypeAlias

from sgspark.config import gather_settings
from sgspark.errors import InputError
from sgspark.model.embeddings import Embeddings
from sgspark.model.files import load
from sgspark.model.keys import texts_of
from sgspark.model.lists import read_words
from sgspark.policy import RETRAIN_SETTINGS
from sgspark.process import settings_restored
from sgspark.progress import Progress
from sgspark.spark import pipeline
from sgspark.spark import retrain as retraining
from sgspark.spark.sources import Inputs
from sgspark.storage import Location, PathLike

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

Corpus: TypeAlias = "PathLike | Iterable[PathLike] | DataFrame"
Settings: TypeAlias = PathLike | Mapping[str, Any] | None


@settings_restored()
def train(
    corpus: Corpus,
    output: PathLike,
    *,
    config: Settings = None,
    overwrite: bool = False,
    quiet: bool = False,
    **settings: Any,
) -> Embeddings:
    """Train a model, save it in the folder `output` and return it.

    `corpus` is files, folders or globs, a prepared folder, a Spark DataFrame, or with `format="table"` a catalog
    table's name. `settings` are the command's flags as keywords, such as `dim=300, min_count=2`. They win over
    `config`, which is a TOML file's path or a mapping such as `{"averaging.rule": "mean"}`. A running Spark session is
    used as it is; if there is none, one is started and stopped.
    """
    request = pipeline.Request(
        _inputs(corpus), Location.of(output), gather_settings(config, settings), overwrite, Progress(quiet)
    )
    pipeline.TrainRun(request).train()
    return load(output)


@settings_restored()
def prepare(
    corpus: Corpus,
    output: PathLike,
    *,
    config: Settings = None,
    overwrite: bool = False,
    quiet: bool = False,
    **settings: Any,
) -> None:
    """Run only the Spark jobs, into a folder that `train` takes as its corpus. The arguments are those of `train`."""
    request = pipeline.Request(
        _inputs(corpus), Location.of(output), gather_settings(config, settings), overwrite, Progress(quiet)
    )
    pipeline.prepare(request)


@settings_restored()
def retrain(
    corpus: Corpus,
    store: PathLike,
    run_id: str,
    *,
    from_scratch: bool = False,
    as_of: str | date | None = None,
    remove: PathLike | Iterable[str | int] = (),
    allow_empty: bool = False,
    config: Settings = None,
    overwrite: bool = False,
    quiet: bool = False,
    **settings: Any,
) -> Embeddings:
    """Train the next version of `store` on the new `corpus`, and return the version that is then current.

    It raises `GateError` if a gate refuses the version. `remove` is words to drop for good, or a file of them, and
    `overwrite` tries a refused `run_id` again. With `allow_empty`, a corpus with no rows changes nothing and is no
    error. The other arguments are those of `train`.
    """
    given = gather_settings(config, settings, among=RETRAIN_SETTINGS)
    words = read_words(remove, may_be_empty=True) if isinstance(remove, (str, os.PathLike)) else texts_of(remove)
    request = pipeline.Request(_inputs(corpus), Location.of(store), given, overwrite, Progress(quiet))
    order = retraining.Order(run_id, from_scratch=from_scratch, as_of=as_of, remove=words, allow_empty=allow_empty)
    retraining.retrain(request, order)
    return load(request.output)


def _inputs(corpus: Any) -> Inputs:
    if hasattr(corpus, "mapInArrow"):
        if ".connect." in type(corpus).__module__:
            raise InputError("Spark Connect cannot start the workers: use a classic session, or spark-submit")
        return corpus
    is_collection = isinstance(corpus, Iterable) and not isinstance(corpus, str) and not hasattr(corpus, "dtypes")
    paths = list(corpus) if is_collection else [corpus]
    for path in paths:
        if not isinstance(path, (str, os.PathLike)):
            raise InputError(f"the corpus must be paths or a Spark DataFrame, and {type(path).__name__} is neither")
    return paths
