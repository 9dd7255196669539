"""The commands. Exit codes: 0 done, 2 bad usage, settings or input, 3 a gate refused, 1 a retry might cure it."""

import argparse
import logging
import os
import signal
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from sgspark.cli import exchange, queries, reviews, runs, stores
from sgspark.errors import InputError, SgsparkError, did_you_mean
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
    for family in (runs, queries, reviews, exchange, stores):
        family.add_commands(commands)
    return parser


def main(arguments: Sequence[str] | None = None) -> None:
    signal.signal(signal.SIGTERM, lambda number, frame: _fail("terminated", 128 + number))  # and clean up
    logging.basicConfig(handlers=[logging.NullHandler()])  # if the JVM dies, Py4J logs a traceback for every call
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        options = build_parser().parse_args(arguments)
        options.command(options)
        sys.stdout.flush()
    except SgsparkError as error:
        _fail(error, error.exit_code)
    except BrokenPipeError:  # the reader, such as `head`, has all that it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        _fail(error, 1)
    except KeyboardInterrupt:
        _fail("interrupted", 128 + signal.SIGINT)


def _fail(message: object, code: int) -> NoReturn:
    print("sgspark: error:", *str(message).splitlines(), file=sys.stderr)
    raise SystemExit(code)
