"""The refusal of a run that has learnt nothing.

Vectors start near zero, and grow slowly at first. The loss first falls to what the words' frequencies alone explain,
and the vectors take their shape on the way. On planted topics, a run that had come half of that way had 60% of its
neighbours right or more, and one that had not had under 30%. With more negatives, the loss gets all the way
there before the vectors take any shape: at 17, runs with 3% to 30% right ended at it, and those with 90% or more below.
"""

import math
from collections.abc import Sequence

import numpy as np

from sgspark.config import Config
from sgspark.data.count_classes import CountClasses
from sgspark.data.sampling import per_pair_rates
from sgspark.errors import UntrainedError
from sgspark.option_names import option

LEAST_FALL = 0.01  # of the untrained loss, where frequencies explain nothing
FEW_NEGATIVES = 5
LEAST_GAIN = 0.003  # on the loss that frequencies explain, with more negatives than that


def check_learnt(loss_curve: Sequence[tuple[float, float]], classes: CountClasses, config: Config) -> None:
    untrained, by_frequency = baseline_losses(classes, config)
    last_fifth = loss_curve[len(loss_curve) * 4 // 5 :]
    loss = float(np.mean([loss for _, loss in last_fifth]))
    needed = (untrained + by_frequency) / 2
    if config.training.objective == "negatives" and config.sampling.negatives > FEW_NEGATIVES:
        needed = (1 - LEAST_GAIN) * by_frequency
    if loss > min(needed, (1 - LEAST_FALL) * untrained):
        epochs = option("epochs")
        remedy = f"leave out {epochs}, or raise it"
        if "epochs" in config.sampling.automatic:
            remedy = f"add data, or raise {epochs}"
        raise UntrainedError(
            f"the model learnt nothing with {option('epochs', config.sampling.epochs)} and "
            f"{option('learning_rate', config.training.learning_rate)}, so it was not saved: its loss is {loss:.3f}, "
            f"an untrained model's is {untrained:.3f}, and word counts alone give {by_frequency:.3f}; {remedy}"
        )


def baseline_losses(classes: CountClasses, config: Config) -> tuple[float, float]:
    """The loss per pair of an untrained model, and of the best one that knows only how frequent each word is."""
    positives, negatives = per_pair_rates(classes, config.sampling)
    if config.training.objective == "softmax":
        return math.log(classes.words), float(-classes.sizes @ (positives * np.log(positives)))
    negatives = negatives * (1 - positives)  # a negative that equals the center is masked
    by_frequency = positives * np.log1p(negatives / positives) + negatives * np.log1p(positives / negatives)
    return float(1 + classes.sizes @ negatives) * math.log(2), float(classes.sizes @ by_frequency)
