"""The params of the estimator and its model, with their getters and setters, derived from the settings."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, Self

from pyspark.ml.param import Param, Params, TypeConverters
from pyspark.ml.param.shared import HasInputCol, HasOutputCol

from sgspark.config.settings import SETTINGS, Setting
from sgspark.errors import InputError, SgsparkError, did_you_mean
from sgspark.option_names import Value, in_python, spelling_options

MLLIB_NAMES = {"dim": "vectorSize", "window": "windowSize", "epochs": "maxIter", "learning-rate": "stepSize"}
MLLIB_ONLY = {
    "numPartitions": "At most this many workers train; unset: one per executor or GPU",
    "maxSentenceLength": "Cut longer arrays of tokens into pieces of this length; unset: as sgspark.train does",
}
# MLlib accepts a minimum count of 0 and any 64-bit seed.
LENIENT: dict[str, Callable[[int], int]] = {"minCount": lambda count: count or 1, "seed": lambda seed: seed % 2**63}


def _param_name(setting: Setting) -> str:
    """The flag in camel case, or else the section and key: `maxVocab`, `averagingRule`."""
    first, *rest = (setting.flag or setting.name).replace(".", "-").replace("_", "-").split("-")
    return MLLIB_NAMES.get(setting.flag or "", first + "".join(map(str.capitalize, rest)))


# The column and the session stand in for these, and a function could not be saved with a pipeline.
LEFT_OUT = {"input", "events", "run.engine", "run.master", "run.tokenizer"}
PARAM_SETTINGS = {_param_name(s): s for s in SETTINGS if not {s.section, s.name} & LEFT_OUT}


class Word2VecParams(HasInputCol, HasOutputCol):
    def __init__(self) -> None:
        super().__init__()
        defaults = {name: setting.default for name, setting in PARAM_SETTINGS.items()} | dict.fromkeys(MLLIB_ONLY)
        self._setDefault(**defaults | {"shards": "tokens"})  # nobody sees these shards, and tokens are smaller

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
        values |= {name: self.given(name) for name in ("split", "lowercase")}  # unset, baskets keep their ids whole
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
            error.args = (str(error),)
            raise


def _parse(name: str, value: Any) -> Any:
    setting = PARAM_SETTINGS[name]
    try:
        value = TypeConverters.toInt(value) if setting.kind is int else value
        return setting.parse(LENIENT[name](value) if name in LENIENT else value)
    except (InputError, TypeError):
        raise InputError(f"{name} must be {setting.allowed}, not {value!r}") from None


def _converter(name: str) -> Callable[[Any], Any]:
    def convert(value: Any) -> Any:
        if value is None:
            return None
        if name not in MLLIB_ONLY:
            parsed = _parse(name, value)
            return int(value) if name in LENIENT else parsed
        if TypeConverters.toInt(value) < 1:
            raise InputError(f"{name} must be 1 or more, not {value!r}")
        return int(value)

    return convert


def _add_accessors(name: str) -> None:
    title = name[0].upper() + name[1:]
    setattr(Word2VecParams, f"get{title}", lambda self: self.getOrDefault(name))
    setattr(Word2VecParams, f"set{title}", lambda self, value: self._set(**{name: value}))


for _name, _help in ({name: setting.help for name, setting in PARAM_SETTINGS.items()} | MLLIB_ONLY).items():
    setattr(Word2VecParams, _name, Param(Params._dummy(), _name, _help, _converter(_name)))
for _name in (*PARAM_SETTINGS, *MLLIB_ONLY, "inputCol", "outputCol"):
    _add_accessors(_name)
