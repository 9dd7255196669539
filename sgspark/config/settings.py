"""The settings as users meet them: by name, from flags, keywords and TOML files, checked against the schema."""

import dataclasses
import functools
import numbers
import os
import tomllib
import typing
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar

import msgspec

from sgspark.config import values
from sgspark.config.schema import Config
from sgspark.config.sections import Syntax
from sgspark.errors import InputError, did_you_mean, without_secrets
from sgspark.option_names import option

T = TypeVar("T")

_BOOLEANS = {"true": True, "false": False}


@dataclass(frozen=True)
class Setting:
    """One field of a section, as the user meets it."""

    section: str
    key: str
    annotation: Any
    default: Any
    help: str
    limits: tuple[float, float] | None
    flag: str | None
    syntax: Syntax | None

    @property
    def name(self) -> str:
        return f"{self.section}.{self.key}"

    @property
    def keyword(self) -> str:
        """Its name in Python."""
        return self.flag.replace("-", "_") if self.flag else self.name

    @property
    def label(self) -> str:
        """Its name in a message."""
        return option(self.keyword)

    @property
    def choices(self) -> tuple[str, ...]:
        return typing.get_args(self.annotation) if typing.get_origin(self.annotation) is Literal else ()

    @property
    def value_type(self) -> type:
        """What a user gives: `bool`, `int`, `float` or `str`."""
        if self.choices or self.syntax:
            return str
        union_members = typing.get_args(self.annotation)  # as in `int | None`
        return union_members[0] if union_members else self.annotation

    @property
    def allowed(self) -> str:
        """Its valid values, in words that complete "... must be"."""
        if self.syntax:
            return self.syntax.description
        if self.choices:
            return " or ".join(self.choices)
        if self.limits:
            number = "a whole number" if self.value_type is int else "a number"
            return f"{number} from {self.limits[0]} to {self.limits[1]}"
        return "true or false" if self.value_type is bool else "text"

    def of(self, config: object) -> Any:
        """Its value in `config`."""
        return getattr(getattr(config, self.section), self.key)

    def parse(self, value: Any) -> Any:
        """Check `value`, which may still be text from a command line, and return it as this setting's type."""
        if value is None and self.default is None:
            return None
        try:
            if self.syntax:
                return self.syntax.parse(value)
            return msgspec.convert(self._as_builtin(value), self._constrained_type)
        except InputError:
            raise
        except (msgspec.ValidationError, ValueError, LookupError, TypeError, OverflowError):
            raise InputError(without_secrets(f"{self.label} must be {self.allowed}, not {value!r}")) from None

    @property
    def _constrained_type(self) -> Any:
        if self.limits:
            return Annotated[self.value_type, msgspec.Meta(ge=self.limits[0], le=self.limits[1])]
        return self.annotation if self.choices else self.value_type

    def _as_builtin(self, value: Any) -> Any:
        """Text, paths and NumPy's numbers as Python's own types, for msgspec to check.

        msgspec's lax mode would not do: it reads only JSON's numbers, and so refuses `.05` and `1_000`.
        """
        if self.choices:
            return str(value).lower()
        if self.value_type is bool:
            return _BOOLEANS.get(str(value).lower())
        if self.value_type is str:
            return str(os.fsdecode(value))
        if isinstance(value, bool):
            return value  # which msgspec refuses as a number
        if isinstance(value, (str, numbers.Integral)):
            return self.value_type(value)
        return float(value) if isinstance(value, numbers.Real) else None


def settings_of(config_class: Any) -> tuple[Setting, ...]:
    """The settings of a dataclass whose fields are sections."""
    return tuple(
        Setting(section=section.name, key=field.name, annotation=field.type, default=field.default, **field.metadata)
        for section in dataclasses.fields(config_class)
        for field in dataclasses.fields(typing.cast(Any, section.type))
        if field.metadata
    )


SETTINGS = settings_of(Config)


@functools.cache
def _by_name(among: tuple[Setting, ...]) -> dict[str, Setting]:
    return {setting.name: setting for setting in among} | {setting.keyword: setting for setting in among}


def find_setting(name: str, among: tuple[Setting, ...] = SETTINGS) -> Setting:
    """By its `section.key`, its keyword or its flag."""
    known = _by_name(among)
    if setting := known.get(name.replace("-", "_")):
        return setting
    command = "train" if among is SETTINGS else "retrain"
    message = f"unknown setting {name!r}{did_you_mean(name, known)}; `sgspark {command} --help` lists them"
    raise InputError(without_secrets(message))


def with_settings(config: T, settings: Mapping[str, Any], among: tuple[Setting, ...]) -> T:
    """A copy of `config`, a dataclass of sections, with checked `settings`."""
    result: Any = config
    for name, value in settings.items():
        setting = find_setting(name, among)
        section = dataclasses.replace(getattr(result, setting.section), **{setting.key: setting.parse(value)})
        result = dataclasses.replace(result, **{setting.section: section})
    return result


def gather_settings(
    *layers: str | os.PathLike[str] | Mapping[str, Any] | None, among: tuple[Setting, ...] = SETTINGS
) -> dict[str, Any]:
    """Checked settings by their `section.key` names, from mappings and TOML files. Later `layers` win."""
    settings: dict[str, Any] = {}
    for layer in filter(None, layers):
        given = layer if isinstance(layer, Mapping) else _read_toml(layer)
        for name, value in _flattened(given):
            setting = find_setting(name, among)
            settings[setting.name] = setting.parse(value)
    return settings


def _flattened(given: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """`{"sampling": {"window": 3}}` yields `("sampling.window", 3)`."""
    for name, value in given.items():
        if isinstance(value, Mapping):
            yield from ((f"{name}.{key}", inner) for key, inner in value.items())
        else:
            yield name, value


def _read_toml(path: str | os.PathLike[str]) -> dict[str, Any]:
    try:
        return tomllib.loads(values.read_text(path, "the settings file"))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"the settings file {path} is not TOML ({error}): correct it") from None
