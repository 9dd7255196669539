"""The entry point: it parses the arguments, runs a command, and turns any error into one line and an exit code."""

import argparse
import atexit
import gc
import logging
import os
import shlex
import signal
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from sgspark.cli import conversion, evaluate, queries, recommend, stores, training
from sgspark.cli.signals import REASONS, StopOnSignal
from sgspark.errors import FrozenError, InputError, SgsparkError, did_you_mean, missing_package, one_line
from sgspark.option_names import Value, spelling_options
from sgspark.progress import Progress
from sgspark.version import VERSION


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see `{self.prog} --help`")

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        """Refuse an unknown option in the subcommand's own parser, which can suggest the right spelling."""
        parsed, unknown = super().parse_known_args(args, namespace)
        if unknown:
            name = unknown[0].partition("=")[0]
            self.error(f"unknown argument {name}{did_you_mean(name, self._option_string_actions)}")
        return parsed, unknown


def build_parser() -> Parser:
    parser = Parser(
        prog="sgspark",
        description="Train and query word2vec embeddings, on one machine or a Spark cluster.",
        epilog="Run `sgspark COMMAND --help` for a command's options. Exit codes: 0 done, 1 failed but worth retrying, "
        "2 bad usage, settings or input, 3 refused by a quality gate.",
    )
    parser.add_argument("--version", action="version", version=f"sgspark {VERSION}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (training, queries, recommend, evaluate, conversion, stores):
        module.add_commands(commands)
    return parser


def main(arguments: Sequence[str] | None = None) -> None:
    logging.basicConfig(handlers=[logging.NullHandler()])  # if the JVM dies, Py4J logs a traceback for every call
    atexit.register(gc.freeze)  # or Python spends half a second on the libraries' objects as it exits
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    with StopOnSignal() as stop, spelling_options(as_flag):
        try:
            options = build_parser().parse_args(arguments)
            options.command(options)
            sys.stdout.flush()
        except BaseException as error:
            # After a signal, anything may fail on the way out, such as a call to a JVM that got the signal too.
            if stop.signal_number or isinstance(error, KeyboardInterrupt):
                number = stop.signal_number or signal.SIGINT
                _fail(REASONS[number], 128 + number)
            _exit_for(error)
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
    dashes = "-" if flag == "k" else "--"
    return f"{dashes}{flag}" if value is None else f"{dashes}{flag} {shlex.quote(str(value))}"


def _exit_for(error: BaseException) -> None:
    if isinstance(error, FrozenError):
        Progress().say(f"sgspark: error: {error}")
        os._exit(error.exit_code)  # an ordinary exit would wait for the frozen thread
    if isinstance(error, ModuleNotFoundError):
        error = missing_package(error)
    if isinstance(error, SgsparkError):
        _fail(str(error), error.exit_code)
    if isinstance(error, BrokenPipeError):  # the output's reader, such as `head`, has all that it wants
        return
    if isinstance(error, OSError):
        _fail(str(error), 1)
    raise error


def _fail(message: str, code: int) -> NoReturn:
    Progress().say(f"sgspark: error: {one_line(message)}")
    raise SystemExit(code)


def _drop_unread_output() -> None:
    """Discard output for a closed pipe. Python would try to write it again as it exits, and change the exit code."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
