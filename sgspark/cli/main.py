"""The commands. Exit codes: 0 done, 2 bad usage, settings or input, 3 a gate refused, 1 a retry might cure it."""

import argparse
import logging
import os
import shlex
import signal
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from sgspark.cli import conversion, evaluate, queries, stores, training
from sgspark.cli.signals import REASONS, Stop
from sgspark.errors import FrozenError, InputError, SgsparkError, did_you_mean, one_line
from sgspark.option_names import Value, spelling_options
from sgspark.progress import Progress
from sgspark.version import VERSION


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see `{self.prog} --help`")

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        """An unknown option is refused by the command that was given it, which knows the right spellings."""
        parsed, unknown = super().parse_known_args(args, namespace)
        if unknown:
            name = unknown[0].partition("=")[0]
            self.error(f"unknown argument {name}{did_you_mean(name, self._option_string_actions)}")
        return parsed, unknown


def build_parser() -> Parser:
    parser = Parser(prog="sgspark", description="word2vec for corpora that live in Spark.")
    parser.add_argument("--version", action="version", version=f"sgspark {VERSION}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for family in (training, queries, evaluate, conversion, stores):
        family.add_commands(commands)
    return parser


def main(arguments: Sequence[str] | None = None) -> None:
    logging.basicConfig(handlers=[logging.NullHandler()])  # if the JVM dies, Py4J logs a traceback for every call
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    with Stop() as stop, spelling_options(as_flag):
        try:
            options = build_parser().parse_args(arguments)
            options.command(options)
            sys.stdout.flush()
        except BaseException as error:
            # After a signal, anything may fail on the way out, such as a call to a JVM that got the signal too.
            if stop.received or isinstance(error, KeyboardInterrupt):
                number = stop.received or signal.SIGINT
                _fail(REASONS[number], 128 + number)
            _report(error)
        finally:
            _drop_unread_output()


def as_flag(name: str, value: Value) -> str:
    """An option as it is typed on the command line."""
    if "." in name:
        text = str(value).lower() if isinstance(value, bool) else str(value)
        return name if value is None else f"--set {shlex.quote(f'{name}={text}')}"
    flag = name.replace("_", "-")
    if isinstance(value, bool):
        return f"--{flag}" if value else f"--no-{flag}"
    dashes = "-" if len(flag) == 1 else "--"
    return f"{dashes}{flag}" if value is None else f"{dashes}{flag} {shlex.quote(str(value))}"


def _report(error: BaseException) -> None:
    if isinstance(error, FrozenError):
        Progress().say(f"sgspark: error: {error}")
        os._exit(error.exit_code)  # an ordinary exit would wait for the frozen thread
    if isinstance(error, SgsparkError):
        _fail(str(error), error.exit_code)
    if not isinstance(error, OSError):
        raise error
    if not isinstance(error, BrokenPipeError):  # the results' reader, such as `head`, has all that it wants
        _fail(str(error), 1)


def _fail(message: str, code: int) -> NoReturn:
    Progress().say(f"sgspark: error: {one_line(message)}")
    raise SystemExit(code)


def _drop_unread_output() -> None:
    """Python would try to write it again as it exits, and change the exit code."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
