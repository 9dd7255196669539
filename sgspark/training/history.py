"""The loss and the time as training goes, and the checks that stop a run which diverges."""

import contextlib
import math
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from sgspark.config import Config
from sgspark.errors import DivergenceError
from sgspark.machine import peak_bytes
from sgspark.model.training_summary import Setup, Training
from sgspark.option_names import option

LAST_RATE = 1e-4  # of the first
CURVE_POINTS = 100
_SAVED = ("rounds", "triples", "pairs", "traffic", "seconds", "loss", "_epochs", "_curve")
LARGEST_VALUE = 100  # in healthy vectors, none comes near 10


class History:
    """Fed with sums over all workers, so that all of them stop in the same round."""

    def __init__(self, config: Config, total: int, words: int) -> None:
        self._config, self.total = config, total
        self.rounds = self.triples = self.pairs = 0
        self.traffic = 0.0
        self.seconds = dict.fromkeys(("all", "kernel", "merge", "checkpoint"), 0.0)
        is_exact = config.training.objective == "softmax"
        self.loss = self._untrained = math.log(words) if is_exact else (1 + config.sampling.negatives) * math.log(2)
        self._epochs = np.zeros((config.sampling.epochs, 2))  # summed loss, pairs
        self._curve = np.zeros((CURVE_POINTS, 3))  # summed loss, pairs, triples done

    def state(self) -> dict[str, Any]:
        """All that a resumed run needs, as JSON's types."""
        return {name: np.asarray(getattr(self, name)).tolist() for name in _SAVED}

    def restore(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            setattr(self, name, np.array(value) if isinstance(value, list) else value)

    @contextlib.contextmanager
    def timing(self, part: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.seconds[part] += time.perf_counter() - started

    def rate(self, done: int) -> float:
        """The learning rate after the run's first `done` triples."""
        return self._config.training.learning_rate * max(LAST_RATE, 1 - done / self.total)

    def add_round(self, epoch: int, triples: int, pairs: int, loss: float) -> None:
        self.rounds += 1
        if not pairs:
            return
        point = self._curve[self.triples * CURVE_POINTS // self.total]
        self.triples, self.pairs, self.loss = self.triples + triples, self.pairs + pairs, loss / pairs
        point[:] = point[0] + loss, point[1] + pairs, self.triples
        self._epochs[epoch] += loss, pairs
        if not self.loss < 10 * self._untrained:
            self._diverged(f"the mean loss per pair is {self.loss:.3g}, from {self._untrained:.3g} at the start")

    def check_weights(self, largest: float) -> None:
        if not largest < LARGEST_VALUE:
            self._diverged(f"a weight has reached {largest:.3g}")

    def check_result(self) -> None:
        """Weights can stay bounded and yet bounce about, predicting worse than no training would."""
        loss, pairs = self._epochs[-1]
        if loss > 1.5 * self._untrained * pairs:
            self._diverged(f"the last epoch's loss is {loss / pairs:.3g}, from {self._untrained:.3g} at the start")

    def summary(self, setup: Setup, hot_rows: int) -> Training:
        return Training(
            **vars(setup),
            triples=self.triples,
            pairs=self.pairs,
            rounds=self.rounds,
            traffic=self.traffic,
            seconds=self.seconds["all"],
            kernel_seconds=self.seconds["kernel"],
            merge_seconds=self.seconds["merge"],
            checkpoint_seconds=self.seconds["checkpoint"],
            peak_memory=peak_bytes(),
            epoch_loss=self.epoch_loss,
            loss_curve=self.curve,
            hot_rows=hot_rows,
        )

    def _diverged(self, sign: str) -> None:
        rate = self._config.training.learning_rate
        raise DivergenceError(
            f"training diverged in round {self.rounds}: {sign}; lower {option('learning_rate')} from {rate:g}"
        )

    @property
    def epoch_loss(self) -> list[float | None]:
        return [loss / pairs if pairs else None for loss, pairs in self._epochs.tolist()]

    @property
    def curve(self) -> list[tuple[float, float]]:
        scale = len(self._epochs) / self.total
        return [(round(done * scale, 4), round(loss / pairs, 5)) for loss, pairs, done in self._curve.tolist() if pairs]
