"""`tune`: search for the settings with the best recall on a held-out period, and write them as a config file."""

import contextlib
import json
import math
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from sgspark.config import Config
from sgspark.config.settings import find_setting
from sgspark.config.values import duration, seconds
from sgspark.errors import DivergenceError, InputError, UntrainedError
from sgspark.evaluate.items import Questions, recall_on
from sgspark.evaluate.scores import Score
from sgspark.io.outputs import free_file, writing
from sgspark.model.embeddings import Embeddings
from sgspark.model.ranking import Ranker, check_scoring
from sgspark.option_names import option
from sgspark.pipeline.parts import IN_MEMORY, PartsSource
from sgspark.pipeline.run import Request
from sgspark.pipeline.sources import open_source
from sgspark.pipeline.trials import Trials, open_trials

BLENDS = (0.0, 0.3, 0.6)  # each trial's model is scored with all of them, which needs no more training
RANDOM_TRIALS = 4  # before the search starts to learn from its results
MOST_BUDGET_SHARE = 0.25  # that a trial may take, unless the defaults take more
MOST_SKIPS = 200  # settings in a row that would take too long


@dataclass(frozen=True)
class Tuned:
    settings: dict[str, Any]  # those that were given, and the best that were found
    score: Score  # of the best settings
    default_recall: float
    trials: int


def tune(request: Request, holdout: str, budget: Any, k: int, score: str, most_trials: int | None) -> Tuned:
    """A setting that the user gives is not searched."""
    import optuna

    check_scoring(score)
    deadline, say = time.monotonic() + (allowed := _budget_seconds(budget)), request.progress.say
    file, config = free_file(request.output, request.overwrite), Config.of(request.settings)
    parts = PartsSource.open(config, request.attributes)
    trials = open_trials(open_source(request.inputs, config, file), parts, holdout, request.progress)
    space = {name: values for name, values in _space(config).items() if name not in request.settings}
    blends = BLENDS if score == "predict" and "prediction.blend" not in request.settings else [config.prediction.blend]

    started = time.monotonic()
    model = trials.train({})
    recalls = _recalls(trials, model, k, score, blends)
    default_recall = recalls[0]
    first_seconds, first = time.monotonic() - started, model.card.settings
    first_settings = {name: find_setting(name).of(first) for name in space}
    best, best_settings, best_model = max(recalls), first_settings | _blend(recalls, blends), model
    say(f"Trial 1: recall@{k} {recalls[0]:.4f} with the defaults, and {best:.4f} at best with {_text(best_settings)}")

    with _quiet(optuna):
        sampler = optuna.samplers.TPESampler(seed=config.sampling.seed % 2**32, n_startup_trials=RANDOM_TRIALS)
        study = optuna.create_study(direction="maximize", sampler=sampler)
        space = {name: _including(values, first_settings[name]) for name, values in space.items()}
        places: Any = {name: optuna.distributions.IntDistribution(0, len(values) - 1) for name, values in space.items()}
        start = {name: space[name].index(value) for name, value in first_settings.items()}
        study.add_trial(optuna.trial.create_trial(params=start, distributions=places, value=best))
        tried, skips = {tuple(start.values())}, 0
        while skips < MOST_SKIPS and len(tried) < (most_trials or math.inf):
            trial = study.ask(places)
            settings = {name: space[name][place] for name, place in trial.params.items()}
            expected = first_seconds * max(1, _cost(first.updated(settings)) / _cost(first))
            room = min(deadline - time.monotonic(), max(MOST_BUDGET_SHARE * allowed, first_seconds))
            if room < first_seconds:
                break
            if expected > room or tuple(trial.params.values()) in tried:
                study.tell(trial, state=optuna.trial.TrialState.PRUNED)
                skips += 1
                continue
            tried.add(tuple(trial.params.values()))
            skips, recalls = 0, [0.0]
            with contextlib.suppress(DivergenceError, UntrainedError):
                recalls = _recalls(trials, model := trials.train(settings), k, score, blends)
            study.tell(trial, max(recalls))
            settings |= _blend(recalls, blends)
            say(f"Trial {len(tried)}: recall@{k} {max(recalls):.4f} with {_text(settings)}")
            if max(recalls) > best:
                best, best_settings, best_model = max(recalls), settings, model

    best_model = _with_settings(best_model, best_settings)
    found = recall_on(best_model, trials.held_out(best_model), k, score)
    settings = {name: value for name, value in request.settings.items() if _can_be_written(name, value)} | best_settings
    with writing(file) as stream:
        stream.write(_toml(settings, found).encode())
    say(f"Saved the best of {len(tried)} trials in {file}: {found.measure} {best:.4f}; {found.cells()[3]}")
    return Tuned(settings=settings, score=found, default_recall=default_recall, trials=len(tried))


def _space(config: Config) -> dict[str, list[Any]]:
    """Each setting's values, in order, so that the search can tell which are near."""
    space: dict[str, list[Any]] = {
        "sampling.exponent": [0.0, 0.25, 0.5, 0.75, 1.0],
        "sampling.epochs": [3, 5, 8, 12, 20, 30, 50],
        "training.dim": [32, 64, 100, 160, 256],
        "sampling.sample": [1e-4, 1e-3, 1e-2, 1.0],
        "sampling.negatives": [5, 10, 17, 29, 47],
    }
    if not config.sampling.baskets:
        space["sampling.window"] = [1, 2, 3, 5, 8]
    return space


def _including(values: list[Any], value: Any) -> list[Any]:
    return sorted({*values, value})


def _cost(config: Config) -> float:
    sampling = config.sampling
    return sampling.epochs * (sampling.mean_contexts + 2) * (sampling.negatives + 1) * (config.training.dim + 32)


def _recalls(trials: Trials, model: Embeddings, k: int, score: str, blends: Any) -> list[float]:
    questions = Questions.of(model, trials.held_out(model))
    if not questions.covered:
        raise InputError(f"{trials.name} has no two known items together: give a longer {option('holdout')}")
    return [questions.recall_of(Ranker(model, score, blend=blend), k) for blend in blends]


def _blend(recalls: list[float], blends: Any) -> dict[str, float]:
    return {"prediction.blend": blends[recalls.index(max(recalls))]} if len(blends) > 1 else {}


def _with_settings(model: Embeddings, settings: Mapping[str, Any]) -> Embeddings:
    model.card = replace(model.card, settings=model.card.settings.updated(settings))
    return model


def _budget_seconds(budget: Any) -> float:
    with contextlib.suppress(ValueError):
        if allowed := seconds(duration(budget)):
            return allowed
    raise InputError(f"{option('budget')} must be a time such as 90s, 10m or 2h, not {budget!r}")


@contextlib.contextmanager
def _quiet(optuna: Any) -> Iterator[None]:
    before = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(before)


def _text(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{name.partition('.')[2]} {value:g}" for name, value in settings.items())


def _can_be_written(name: str, value: Any) -> bool:
    """The `run` section belongs to one cluster, and its addresses may hold secrets."""
    return not name.startswith("run.") and value not in (None, IN_MEMORY)


def _toml(settings: Mapping[str, Any], score: Score) -> str:
    lines = [f"# Found by `sgspark tune`. On {score.name}, {score.measure} is {score.value:.3f}; {score.cells()[3]}."]
    lines += [f"{name} = {json.dumps(value, ensure_ascii=False)}" for name, value in sorted(settings.items())]
    return "\n".join([*lines, ""])
