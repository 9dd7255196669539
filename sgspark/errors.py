"""Errors whose one-line message, with its cause and remedy, is all that the user needs to see."""

import difflib
import re
from collections.abc import Iterable

from sgspark.option_names import spelled

# Terminal control codes, line separators and the marks that change the direction of text.
CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_USER_AND_PASSWORD = re.compile(r"(?<=:/)(/?)\S*@")  # pathlib turns :// into :/
_URL_QUERY = re.compile(r"(:/[^\s?;]*[?;])[^\s'\"]+")  # where signatures, tokens and JDBC's passwords go


class SgsparkError(Exception):
    """A failure that running again might cure."""

    exit_code = 1
    retryable = True  # whether a retry at once, within the run, is worth its time

    def __str__(self) -> str:
        """Escaped, since messages quote the input. `Exception.__str__` avoids the quotes that KeyError would add."""
        return one_line(spelled(Exception.__str__(self)))


class DamagedShardError(SgsparkError):
    """A shard could not be read."""


class DiskFullError(SgsparkError):
    retryable = False


class PeerLostError(SgsparkError):
    """A worker lost touch with the others. The cause is another worker's failure, so that one is reported."""


class FrozenError(SgsparkError):
    """Training is stuck in a thread of this process, and only ending the process can stop it."""

    retryable = False


class BusyError(SgsparkError):
    """Another command has locked the store, or changed it during this one."""

    retryable = False


class GateError(SgsparkError):
    """A gate refused a new version, so the current one stays."""

    exit_code = 3
    retryable = False


class InputError(SgsparkError, ValueError):
    """Bad usage, settings or input: running again cannot help."""

    exit_code = 2
    retryable = False


class EmptyInputError(InputError):
    """The input has no rows or no words at all."""


class DivergenceError(InputError):
    """The weights blew up, which a lower learning rate prevents."""


class UntrainedError(InputError):
    """Training ended with the vectors still at their random start."""


class UnknownWordError(InputError, KeyError):
    """A query named a word that the model lacks."""


def missing_package(error: ModuleNotFoundError) -> InputError:
    return InputError(
        f"this needs the package {error.name}, which is not installed: install sgspark with its dependencies"
    )


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A clause that offers the nearest of the `known` spellings, whatever their case, or nothing if none is near."""
    spellings = {spelling.lower(): spelling for spelling in reversed(list(known))}
    near = difflib.get_close_matches(name.lower(), spellings, n=3, cutoff=0.7)
    if not near:
        return ""
    suggestions = " or ".join(printable(spellings[key]) for key in near)
    return f" (did you mean {suggestions}?)"


def escaped(text: str) -> str:
    """`text` with each control character written as Python writes it, so that it is safe to show on a terminal."""
    return CONTROL_CHARACTERS.sub(lambda found: ascii(found[0])[1:-1], text)


def escaped_lines(text: str) -> str:
    """Like `escaped`, but line feeds stay."""
    return "\n".join(escaped(line) for line in text.split("\n"))


def one_line(message: str) -> str:
    """Like `escaped`, but line feeds, which libraries put in their messages, become spaces."""
    return escaped(message.strip("\n").replace("\n", " "))


def printable(word: str) -> str:
    """`word` itself, or quoted if it is empty or holds a line break or a control code, as a user's own tokens may."""
    without_joiners = word.replace("\u200c", "").replace("\u200d", "")  # ordinary in Persian and in emoji
    return word if word and without_joiners.isprintable() else repr(word)


def without_secrets(message: object) -> str:
    """Mask the credentials in any URL. For every message that echoes what the user gave."""
    return _URL_QUERY.sub(r"\1***", _USER_AND_PASSWORD.sub(r"\1***@", str(message)))
