"""Errors whose one-line message, with its cause and remedy, is all that the user needs to see."""

import difflib
import re
from collections.abc import Iterable

from sgspark.option_names import spelled

# What a terminal would obey, or what would reorder the text around it.
CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_USER_AND_PASSWORD = re.compile(r"(?<=:/)(/?)\S*@")  # pathlib turns :// into :/
_QUERY = re.compile(r"(:/[^\s?;]*[?;])[^\s'\"]+")  # where signatures, tokens and JDBC's passwords go


class SgsparkError(Exception):
    """A failure that running again might cure."""

    exit_code = 1
    retryable = True  # whether a retry at once, within the run, is worth its time

    def __str__(self) -> str:
        """Messages quote names and values from the input. A subclass that is a KeyError would add quotes, too."""
        return one_line(spelled(Exception.__str__(self)))


class DamagedShardError(SgsparkError):
    """A shard could not be read."""


class DiskFullError(SgsparkError):
    retryable = False


class PeerLostError(SgsparkError):
    """A worker lost touch with the others. It is only a witness: the cause lies with another."""


class FrozenError(SgsparkError):
    """Training is stuck in a thread of this process, which nothing short of the process's end can stop."""

    retryable = False


class BusyError(SgsparkError):
    """Another command has the store, or changed it meanwhile."""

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


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A clause that offers the nearest of the `known` spellings, whatever their case, or nothing if none is near."""
    spellings = {spelling.lower(): spelling for spelling in reversed(list(known))}
    near = difflib.get_close_matches(name.lower(), spellings, n=3, cutoff=0.7)
    return f" (did you mean {' or '.join(printable(spellings[key]) for key in near)}?)" if near else ""


def escaped(text: str) -> str:
    """`text` with each control character written as Python writes it, so that it is safe to show on a terminal."""
    return CONTROL_CHARACTERS.sub(lambda found: ascii(found[0])[1:-1], text)


def one_line(message: str) -> str:
    """`escaped`, but a line feed, as libraries have in their messages, becomes a space."""
    return escaped(message.strip("\n").replace("\n", " "))


def printable(word: str) -> str:
    """A ready token can be empty, or hold a line break or a terminal's escape code, so those are shown quoted."""
    return word if word and word.replace("\u200c", "").replace("\u200d", "").isprintable() else repr(word)


def without_secrets(message: object) -> str:
    """For any message that echoes what the user gave, which may be a URL with credentials in it."""
    return _QUERY.sub(r"\1***", _USER_AND_PASSWORD.sub(r"\1***@", str(message)))
