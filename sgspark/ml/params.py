"""The params of the estimator and its model, with their getters and setters, derived from the settings."""

import contextlib
import re
from collections.abc import Callable, Iterator
from typing import Any, Self

from pyspark.ml.param import Param, Params, TypeConverters
from pyspark.ml.param.shared import HasInputCol, HasOutputCol

from sgspark.config.settings import SETTINGS, Setting
from sgspark.errors import InputError, SgsparkError, did_you_mean
from sgspark.option_names import Value, in_python, spelling_options

MLLIB_NAMES = {"dim": "vectorSize", "window": "windowSize", "epochs": "maxIter", "learning_rate": "stepSize"}
MLLIB_ONLY = {
    "numPartitions": "Maximum number of training workers (default: one per executor or GPU)",
    "maxSentenceLength": "Cut longer arrays of tokens into pieces of this length (default: as sgspark.train does)",
}
# MLlib accepts a minimum count of 0 and any 64-bit seed. These bring such values into sgspark's ranges.
INTO_RANGE: dict[str, Callable[[int], int]] = {"minCount": lambda count: count or 1, "seed": lambda seed: seed % 2**63}
# Sections and settings with no param: the column and the session replace them, and a pipeline cannot save a function.
WITHOUT_PARAM = {"input", "events", "graph", "run.engine", "run.master", "run.tokenizer"}
# Baskets have their own defaults for these. Passing on a param's default would count as the user's choice.
FOLLOW_THE_INPUT = ("split", "lowercase", "minCount", "windowSize", "negatives", "exponent")


def _param_name(setting: Setting) -> str:
    """MLlib's name, or else the keyword in camel case: `maxVocab`, `averagingRule`."""
    if setting.keyword in MLLIB_NAMES:
        return MLLIB_NAMES[setting.keyword]
    first, *rest = re.split(r"[._]", setting.keyword)
    return first + "".join(word.capitalize() for word in rest)


PARAM_SETTINGS = {
    _param_name(setting): setting
    for setting in SETTINGS
    if setting.section not in WITHOUT_PARAM and setting.name not in WITHOUT_PARAM
}


class Word2VecParams(HasInputCol, HasOutputCol):
    def __init__(self) -> None:
        super().__init__()
        defaults = {name: setting.default for name, setting in PARAM_SETTINGS.items()} | dict.fromkeys(MLLIB_ONLY)
        defaults["shards"] = "tokens"  # these shards are only temporary, and tokens are smaller
        self._setDefault(**defaults)

    def setParams(self, **params: Any) -> Self:
        for name in params:
            if not isinstance(getattr(self, name, None), Param):
                known = [param.name for param in self.params]
                raise InputError(f"unknown param {name!r}{did_you_mean(name, known)}; explainParams() lists them")
        return self._set(**params)

    def given(self, name: str) -> Any:
        """The value that the user set, or None."""
        return self.getOrDefault(name) if self.isSet(name) else None

    def settings(self) -> dict[str, Any]:
        """The params as `sgspark.train` takes them."""
        values = {name: self.getOrDefault(name) for name in PARAM_SETTINGS}
        values |= {name: self.given(name) for name in FOLLOW_THE_INPUT}
        return {PARAM_SETTINGS[name].name: _parse(name, value) for name, value in values.items() if value is not None}


@contextlib.contextmanager
def naming_params() -> Iterator[None]:
    """An error that leaves this block names params, and not the keywords of `sgspark.train`."""
    params = {setting.keyword: name for name, setting in PARAM_SETTINGS.items()}

    def as_param(name: str, value: Value) -> str:
        if name not in params:
            return in_python(name, value)
        return params[name] if value is None else f"{params[name]}={value!r}"

    with spelling_options(as_param):
        try:
            yield
        except SgsparkError as error:
            error.args = (str(error),)  # spell the names now, since the error is shown outside this block
            raise


def _parse(name: str, value: Any) -> Any:
    setting = PARAM_SETTINGS[name]
    try:
        value = TypeConverters.toInt(value) if setting.value_type is int else value
        return setting.parse(INTO_RANGE[name](value) if name in INTO_RANGE else value)
    except (InputError, TypeError):
        raise InputError(f"{name} must be {setting.allowed}, not {value!r}") from None


def _converter(name: str) -> Callable[[Any], Any]:
    """What Spark calls to check a param as it is set."""

    def convert(value: Any) -> Any:
        if value is None:
            return None
        if name not in MLLIB_ONLY:
            parsed = _parse(name, value)
            return int(value) if name in INTO_RANGE else parsed  # as in MLlib, the getter returns what was set
        if TypeConverters.toInt(value) < 1:
            raise InputError(f"{name} must be 1 or more, not {value!r}")
        return int(value)

    return convert


def _add_accessors(name: str) -> None:
    title = name[0].upper() + name[1:]
    setattr(Word2VecParams, f"get{title}", lambda self: self.getOrDefault(name))
    setattr(Word2VecParams, f"set{title}", lambda self, value: self._set(**{name: value}))


def _declare_params() -> None:
    """Give `Word2VecParams` a `Param`, a getter and a setter for each name."""
    helps = {name: setting.help for name, setting in PARAM_SETTINGS.items()} | MLLIB_ONLY
    for name, help in helps.items():
        setattr(Word2VecParams, name, Param(Params._dummy(), name, help, _converter(name)))
    for name in (*helps, "inputCol", "outputCol"):
        _add_accessors(name)


_declare_params()
