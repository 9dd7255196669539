"""The Python functions that run the pipeline. The commands and `sgspark.ml` call them too."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import date, timedelta
from typing import TYPE_CHECKING, Any, TypeAlias, Unpack

from sgspark.config import Config
from sgspark.config.retraining import RETRAIN_SETTINGS
from sgspark.config.settings import SETTINGS, Setting, gather_settings
from sgspark.errors import InputError
from sgspark.evaluate.items import recall_on
from sgspark.evaluate.scores import Score
from sgspark.io import contents
from sgspark.io.folders import scratch_folder
from sgspark.io.location import Location, PathLike
from sgspark.io.publishing import Output
from sgspark.model import DECAY
from sgspark.model.embeddings import Embeddings, Filter
from sgspark.model.files import load, locate
from sgspark.model.ranking import check_scoring
from sgspark.model.word_lists import read_words
from sgspark.option_names import option
from sgspark.pipeline import neighbors as neighbors_pipeline
from sgspark.pipeline import parts as parts_pipeline
from sgspark.pipeline import prepare as prepare_pipeline
from sgspark.pipeline import recommend as recommend_pipeline
from sgspark.pipeline import retrain as retrain_pipeline
from sgspark.pipeline import train as train_pipeline
from sgspark.pipeline import tune as tune_pipeline
from sgspark.pipeline.indexing import USUAL_RECALL, check_recall
from sgspark.pipeline.run import Request
from sgspark.pipeline.sources import open_source
from sgspark.pipeline.trials import USUAL_HOLDOUT, open_trials
from sgspark.process import settings_restored
from sgspark.progress import Progress
from sgspark.readers.in_memory import paths_or_tables, write_corpus
from sgspark.search.exact import check_k
from sgspark.store.night import RetrainOptions
from sgspark.text.keys import Word, texts_of

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

Corpus: TypeAlias = "PathLike | Iterable[Any] | DataFrame"
Settings: TypeAlias = PathLike | Mapping[str, Any] | None
GENSIM_KEYWORDS = {
    **dict.fromkeys(("vector_size", "size"), "dim"),
    **dict.fromkeys(("max_final_vocab", "max_vocab_size"), "max_vocab"),
    **dict.fromkeys(("min_n", "max_n"), 'subwords="3-6"'),
    **dict.fromkeys(("alpha", "min_alpha"), "learning_rate, which falls linearly to zero"),
    "negative": "negatives",
    "ns_exponent": "exponent",
    "iter": "epochs",
    "sg": 'architecture="skipgram" or "cbow"',
    "hs": 'objective="negatives" or "softmax"; there is no hierarchical softmax',
    "compute_loss": "nothing: the loss is always in model.card.training",
}


@settings_restored()
def train(
    corpus: Corpus,
    output: PathLike | None = None,
    *,
    config: Settings = None,
    overwrite: bool = False,
    quiet: bool = False,
    **settings: Any,
) -> Embeddings:
    """Train a model, save it in the folder `output` if one is given, and return it.

    `corpus` is files, folders or globs, a prepared folder, a Spark, pandas, Polars or Arrow table or column, texts or
    lists of tokens in a list or a generator, or with `format="table"` a catalog table's name.

    `settings` are the command's flags as keywords, such as `dim=300, min_count=2`. They win over
    `config`, which is a TOML file's path or a mapping such as `{"averaging.rule": "mean"}`. A running Spark session is
    used as it is; if there is none and one is needed, it is started and stopped.
    """
    with _requesting(corpus, output, config, settings, overwrite, quiet) as request:
        train_pipeline.train(request)
        return load(request.output)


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
    with _requesting(corpus, output, config, settings, overwrite, quiet) as request:
        return train_pipeline.dry_run(request)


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
    with _requesting(corpus, output, config, settings, overwrite, quiet) as request:
        prepare_pipeline.prepare(request)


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
    words = read_words(remove, may_be_empty=True) if isinstance(remove, (str, os.PathLike)) else texts_of(remove)
    options = RetrainOptions(
        run_id=run_id, from_scratch=from_scratch, as_of=as_of, remove=words, allow_empty=allow_empty
    )
    with _requesting(corpus, store, config, settings, overwrite, quiet, RETRAIN_SETTINGS) as request:
        retrain_pipeline.retrain(request, options)
    return load(request.output)


@settings_restored()
def neighbors(
    model: PathLike,
    output: PathLike,
    k: int = 10,
    *,
    score: str = "cosine",
    approximate: bool = False,
    recall: float | None = None,
    device: str = "auto",
    master: str | None = None,
    work_dir: PathLike | None = None,
    config: Settings = None,
    overwrite: bool = False,
    quiet: bool = False,
    **among: Unpack[Filter],
) -> None:
    """Write `word`, `rank`, `neighbor` and `similarity` into the folder `output`, for the model saved in `model`.

    An `approximate` search is made harder until it finds that share of the exact neighbours: a `recall` of 0.95.
    """
    check_k(k)
    if recall is not None and not approximate:
        raise InputError(
            f"an exact search misses nothing: leave out {option('recall')}, or give {option('approximate', True)}"
        )
    if approximate:
        check_recall(recall := USUAL_RECALL if recall is None else recall)
    given = {"device": device, "master": master, "work_dir": work_dir}
    run = Config().updated(gather_settings(given, config)).run
    table = Output(Location.of(output), contents.TABLE, overwrite)
    neighbors_pipeline.neighbors(locate(model), table, int(k), score, recall, among, run, Progress(quiet))


@settings_restored()
def recommend(
    model: PathLike,
    histories: Corpus,
    output: PathLike,
    k: int = 10,
    *,
    decay: float = DECAY,
    repeats: bool = False,
    candidates: Iterable[Word] | None = None,
    min_count: int | None = None,
    config: Settings = None,
    overwrite: bool = False,
    quiet: bool = False,
    **settings: Any,
) -> None:
    """Write each user's next `k` items into the folder `output`, as `user`, `rank`, `item`, `score` and `fallback`.

    `histories` is a table of events, as `train` takes one. `settings` say how to read it, and its columns default to
    the model's. The other arguments are those of `Embeddings.recommend`.
    """
    check_k(k)
    options = recommend_pipeline.RecommendOptions(k=int(k), decay=decay, repeats=repeats)
    among: Filter = {"candidates": candidates, "min_count": min_count}
    with _requesting(histories, output, config, settings, overwrite, quiet) as request:
        recommend_pipeline.recommend_for_all(request, locate(model), options, among)


@settings_restored()
def extend(
    model: PathLike,
    output: PathLike,
    *,
    config: Settings = None,
    overwrite: bool = False,
    quiet: bool = False,
    **settings: Any,
) -> Embeddings:
    """Fit a finished or imported model to `subwords` or to `attributes`, save that in `output` and return it.

    A model that was fitted to attributes keeps its vectors, and gains the table's new items.
    """
    with _requesting((), output, config, settings, overwrite, quiet) as request:
        parts_pipeline.extend(load(model), request)
    return load(output)


@settings_restored()
def tune(
    corpus: Corpus,
    output: PathLike,
    *,
    holdout: str = USUAL_HOLDOUT,
    budget: str | timedelta = "10m",
    trials: int | None = None,
    k: int = 20,
    score: str = "predict",
    config: Settings = None,
    overwrite: bool = False,
    quiet: bool = False,
    **settings: Any,
) -> tune_pipeline.Tuned:
    """Search for the settings with the best recall among `k` on the corpus's last period, and save them in `output`.

    That is a TOML file for `train`'s `config`. `holdout` is a time, such as `30d`, or a share. The search ends after
    the time `budget`, or so many `trials`. The other arguments are those of `train`, and a given setting stays fixed.
    """
    check_k(k)
    with _requesting(corpus, output, config, settings, overwrite, quiet) as request:
        return tune_pipeline.tune(request, holdout, budget, k, score, trials)


@settings_restored()
def backtest(
    model: Embeddings,
    corpus: Corpus,
    holdout: str = USUAL_HOLDOUT,
    k: int = 10,
    *,
    score: str = "predict",
    quiet: bool = False,
    **settings: Any,
) -> Score:
    """The recall on the last period of `corpus`, of a model that is trained as `model` was, on the time before it.

    `model` itself may have seen that period, and so is not the one that is scored. `settings` override its own.
    """
    check_k(k)
    check_scoring(score)
    if not (trained := model.card.settings):
        raise InputError(f"an imported model has no settings to train with: leave out {option('holdout')}")
    with _requesting(corpus, None, None, settings, False, quiet) as request:
        config = replace(trained, sampling=trained.sampling.as_given()).updated(request.settings)
        parts = parts_pipeline.PartsSource.open(config, request.attributes)
        trials = open_trials(open_source(request.inputs, config, request.output), parts, holdout, request.progress)
    earlier = trials.train({})
    return recall_on(earlier, trials.held_out(earlier), k, score)


@contextlib.contextmanager
def _requesting(
    corpus: Corpus,
    output: PathLike | None,
    config: Settings,
    keywords: Mapping[str, Any],
    overwrite: bool,
    quiet: bool,
    among: tuple[Setting, ...] = SETTINGS,
) -> Iterator[Request]:
    """A corpus in memory is a temporary file while the block lasts, and so is an `output` of None."""
    _refuse_gensims_keywords(keywords)
    table = keywords.get("attributes")
    if is_in_memory := table is not None and not isinstance(table, (str, os.PathLike)):
        keywords = {**keywords, "attributes": parts_pipeline.IN_MEMORY}
    settings = gather_settings(config, keywords, among=among)
    work_dir = settings.get("run.work_dir")
    with contextlib.ExitStack() as stack:
        place = stack.enter_context(scratch_folder(work_dir)) / "model" if output is None else Location.of(output)
        inputs = corpus if hasattr(corpus, "mapInArrow") else paths_or_tables(corpus)
        if isinstance(inputs, Iterator):
            file = stack.enter_context(scratch_folder(work_dir or place.parent)) / "corpus-in-memory.parquet"
            write_corpus(inputs, file)
            inputs, settings = [str(file)], settings | {"input.format": "auto"}
        yield Request(
            inputs=inputs,
            output=place,
            settings=settings,
            overwrite=overwrite,
            progress=Progress(quiet),
            attributes=table if is_in_memory else None,
        )


def _refuse_gensims_keywords(keywords: Iterable[str]) -> None:
    for name in keywords:
        if name in GENSIM_KEYWORDS:
            raise InputError(f"{name} is gensim's keyword: here, give {GENSIM_KEYWORDS[name]}")
