"""The settings as users meet them: by name, from flags, keywords and TOML files, checked against the schema."""

import dataclasses
import functools
import numbers
import os
import tomllib
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from sgspark.config import values
from sgspark.config.schema import Config
from sgspark.errors import InputError, did_you_mean, without_secrets
from sgspark.option_names import option

T = TypeVar("T")


@dataclass(frozen=True)
class Setting:
    """One field of `Config`, as the user meets it."""

    section: str
    key: str
    type: Any
    default: Any
    help: str
    low: float
    high: float
    flag: str | None
    form: tuple[Callable[[Any], Any], str] | None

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
        return typing.get_args(self.type) if typing.get_origin(self.type) is Literal else ()

    @property
    def kind(self) -> type:
        return str if self.choices or self.form else (*typing.get_args(self.type), self.type)[0]

    @property
    def allowed(self) -> str:
        if self.form:
            return self.form[1]
        if self.kind in (int, float):
            return f"a {'whole ' * (self.kind is int)}number from {self.low} to {self.high}"
        return "true or false" if self.kind is bool else " or ".join(self.choices) or "text"

    def of(self, config: object) -> Any:
        return getattr(getattr(config, self.section), self.key)

    def parse(self, value: Any) -> Any:
        """`value`, typed or still text from a command line, as this setting's type."""
        if value is None and self.default is None:
            return None
        try:
            return self._convert(value)
        except InputError:
            raise
        except (ValueError, LookupError, TypeError):
            raise InputError(without_secrets(f"{self.label} must be {self.allowed}, not {value!r}")) from None

    def _convert(self, value: Any) -> Any:
        if self.kind is bool:
            return {"true": True, "false": False}[str(value).lower()]
        if self.choices:
            return self.choices[self.choices.index(str(value).lower())]
        if self.form:
            return self.form[0](value)
        if self.kind is str:
            return os.fspath(value)
        exact = numbers.Integral if self.kind is int else numbers.Real
        if isinstance(value, bool) or not isinstance(value, (str, exact)):
            raise TypeError
        if not self.low <= self.kind(value) <= self.high:
            raise ValueError
        return self.kind(value)


def settings_of(sections: Any) -> tuple[Setting, ...]:
    return tuple(
        Setting(section.name, entry.name, entry.type, entry.default, **entry.metadata)
        for section in dataclasses.fields(sections)
        for entry in dataclasses.fields(typing.cast(Any, section.type))
        if entry.metadata
    )


SETTINGS = settings_of(Config)


@functools.cache
def _by_name(among: tuple[Setting, ...]) -> dict[str, Setting]:
    return {s.name: s for s in among} | {s.flag.replace("-", "_"): s for s in among if s.flag}


def find_setting(name: str, among: tuple[Setting, ...] = SETTINGS) -> Setting:
    if found := (known := _by_name(among)).get(name.replace("-", "_")):
        return found
    command = "train" if among is SETTINGS else "retrain"
    message = f"unknown setting {name!r}{did_you_mean(name, known)}; `sgspark {command} --help` lists them"
    raise InputError(without_secrets(message))


def with_settings(sections: T, settings: Mapping[str, Any], among: tuple[Setting, ...]) -> T:
    result: Any = sections
    for name, value in settings.items():
        found = find_setting(name, among)
        section = dataclasses.replace(getattr(result, found.section), **{found.key: found.parse(value)})
        result = dataclasses.replace(result, **{found.section: section})
    return result


def gather_settings(
    *layers: str | os.PathLike[str] | Mapping[str, Any] | None, among: tuple[Setting, ...] = SETTINGS
) -> dict[str, Any]:
    """Checked settings by their `section.key` names, from mappings and TOML files. Later `layers` win."""
    settings: dict[str, Any] = {}
    for layer in filter(None, layers):
        for name, value in (layer if isinstance(layer, Mapping) else _read_toml(layer)).items():
            section = {f"{name}.{key}": v for key, v in value.items()} if isinstance(value, Mapping) else {name: value}
            settings |= {(s := find_setting(key, among)).name: s.parse(inner) for key, inner in section.items()}
    return settings


def _read_toml(path: str | os.PathLike[str]) -> dict[str, Any]:
    try:
        return tomllib.loads(values.read_text(path, "the settings file"))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"the settings file {path} is not TOML ({error}): correct it") from None
