"""The Python functions that run the pipeline. The commands and `sgspark.ml` call them too."""

import os
from collections.abc import Iterable, Mapping
from datetime import date
from typing import TYPE_CHECKING, Any, TypeAlias, Unpack

from sgspark.config import Config
from sgspark.config.retraining import RETRAIN_SETTINGS
from sgspark.config.settings import gather_settings
from sgspark.errors import InputError
from sgspark.io import contents
from sgspark.io.location import Location, PathLike
from sgspark.io.publishing import Output
from sgspark.model.embeddings import Embeddings, Filter
from sgspark.model.files import load, locate
from sgspark.model.word_lists import read_words
from sgspark.pipeline import neighbors as neighbors_pipeline
from sgspark.pipeline import prepare as prepare_pipeline
from sgspark.pipeline import retrain as retrain_pipeline
from sgspark.pipeline import train as train_pipeline
from sgspark.pipeline.run import Request
from sgspark.process import settings_restored
from sgspark.progress import Progress
from sgspark.search.exact import check_k
from sgspark.store.night import RetrainOptions
from sgspark.text.keys import texts_of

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
    used as it is; if there is none and one is needed, it is started and stopped.
    """
    train_pipeline.train(_request(corpus, output, gather_settings(config, settings), overwrite, quiet))
    return load(output)


@settings_restored()
def dry_run(
    corpus: Corpus,
    output: PathLike,
    *,
    config: Settings = None,
    overwrite: bool = False,
    quiet: bool = False,
    **settings: Any,
) -> str:
    """Count the corpus, make every check that `train` would make with the same arguments, and return its plan."""
    return train_pipeline.dry_run(_request(corpus, output, gather_settings(config, settings), overwrite, quiet))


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
    """Count and shard, into a folder that `train` takes as its corpus. The arguments are those of `train`."""
    prepare_pipeline.prepare(_request(corpus, output, gather_settings(config, settings), overwrite, quiet))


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
    request = _request(corpus, store, gather_settings(config, settings, among=RETRAIN_SETTINGS), overwrite, quiet)
    words = read_words(remove, may_be_empty=True) if isinstance(remove, (str, os.PathLike)) else texts_of(remove)
    options = RetrainOptions(
        run_id=run_id, from_scratch=from_scratch, as_of=as_of, remove=words, allow_empty=allow_empty
    )
    retrain_pipeline.retrain(request, options)
    return load(request.output)


@settings_restored()
def neighbors(
    model: PathLike,
    output: PathLike,
    k: int = 10,
    *,
    device: str = "auto",
    master: str | None = None,
    work_dir: PathLike | None = None,
    overwrite: bool = False,
    quiet: bool = False,
    **among: Unpack[Filter],
) -> None:
    """Write `word`, `rank`, `neighbor` and `similarity` into the folder `output`, for the model saved in `model`."""
    check_k(k)
    config = Config().updated(gather_settings({"device": device, "master": master, "work_dir": work_dir}))
    table = Output(Location.of(output), contents.TABLE, overwrite)
    neighbors_pipeline.neighbors(locate(model), table, int(k), among, config.run, Progress(quiet))


def _request(corpus: Corpus, output: PathLike, settings: Mapping[str, Any], overwrite: bool, quiet: bool) -> Request:
    return Request(
        inputs=_inputs(corpus),
        output=Location.of(output),
        settings=settings,
        overwrite=overwrite,
        progress=Progress(quiet),
    )


def _inputs(corpus: Any) -> Any:
    """A DataFrame, or a list of paths."""
    if hasattr(corpus, "mapInArrow"):
        return corpus
    is_collection = isinstance(corpus, Iterable) and not isinstance(corpus, str) and not hasattr(corpus, "dtypes")
    paths = list(corpus) if is_collection else [corpus]
    for path in paths:
        if not isinstance(path, (str, os.PathLike)):
            raise InputError(f"the corpus must be paths or a Spark DataFrame, and {type(path).__name__} is neither")
    return paths
