"""What a run's id says: whether it is usable, a name for its folder, and whether its data is older than another's."""

import contextlib
import re
import uuid
from collections.abc import Iterable
from datetime import UTC, date, datetime

from sgspark.errors import InputError
from sgspark.model.catalog import Version

LONGEST = 250  # as in Airflow
FOLDER = re.compile(r"(\d{6,})-[a-z0-9-]*[0-9a-f]{8}")
_DATE = re.compile(
    r"(?<!\d)((?:19|20)\d\d)([-_/.]?)(\d\d)\2(\d\d)"
    r"(?:(?:T|[_ -]?(?=\d\d[-:]?\d\d))(\d\d)(?:[-:]?(\d\d)(?:[-:]?(\d\d))?)?"  # a time: an hour alone needs the T
    r"(?:\.\d+)?(\+\d\d:?\d\d|-\d\d:\d\d)?)?(?!\d)"  # and its zone
)
_COUNTER = re.compile(r"(\D*)(\d{1,4})(\D*)")  # longer numbers are often random


def check_id(id: str) -> None:
    if not isinstance(id, str) or not id.strip() or id != id.strip() or len(id) > LONGEST or not id.isprintable():
        raise InputError(
            f"--run-id must be 1 to {LONGEST} printable characters with no space at either end, not {id!r:.80}"
        )
    if "{{" in id or "$(" in id:  # it would be the same every night, and every run but the first would do nothing
        raise InputError(f"--run-id {id!r} is a template that was not filled in: check the scheduler's quoting")


def new_folder(id: str, number: int) -> str:
    """Its number orders it, and its random end keeps two attempts apart. The id's part is only for people."""
    return "-".join([f"{number:06}", *re.findall(r"[a-z0-9]+", id.lower()[:48]), uuid.uuid4().hex[:8]])


def number_of(folder: str) -> int | None:
    return int(found[1]) if (found := FOLDER.fullmatch(folder)) else None


def as_of(id: str, given: str | date | None) -> str | None:
    """The date, or the time in UTC, that is `given`, or else the first that `id` holds."""
    if given is None:
        return next(filter(None, map(_moment, _DATE.finditer(id))), None)
    text = given.isoformat() if isinstance(given, date) else str(given)
    if (found := _DATE.fullmatch(text.removesuffix("Z"))) and (moment := _moment(found)):
        return moment
    raise InputError(f"--as-of must be a date or a time, such as 2027-01-02 or 2027-01-02T03:00+01:00, not {given!r}")


def _moment(found: re.Match[str]) -> str | None:
    year, _, month, day, hour, minute, second, zone = found.groups()
    with contextlib.suppress(ValueError):
        text = date(int(year), int(month), int(day)).isoformat()
        with contextlib.suppress(ValueError):  # what follows the date is no time
            time = datetime.fromisoformat(f"{text}T{hour}:{minute or '00'}:{second or '00'}{zone or 'Z'}")
            text = time.astimezone(UTC).isoformat().removesuffix("+00:00")
        return text
    return None


def newer_than(id: str, moment: str | None, versions: Iterable[Version]) -> Version | None:
    """The first of `versions` with later data: by their dates, or if ids differ only in a counter, by that."""
    mine = _COUNTER.fullmatch(id)
    for version in versions:
        other = _COUNTER.fullmatch(version.id)
        if moment and version.as_of:
            if version.as_of[: len(moment)] > moment:  # a date is neither before nor after a time on that day
                return version
        elif mine and other and other.group(1, 3) == mine.group(1, 3) and int(other[2]) > int(mine[2]):
            return version
    return None
