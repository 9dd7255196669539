"""What a run's id says: whether it is usable, a name for its folder, and whether its data is older than another's."""

import contextlib
import itertools
import re
import uuid
from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta

from sgspark.errors import InputError
from sgspark.model.catalog import Catalog, Version
from sgspark.option_names import option
from sgspark.store.limits import WEEK, refused_by

MAX_ID_LENGTH = 250  # as in Airflow
FOLDER = re.compile(r"(\d{6,})-[a-z0-9-]*[0-9a-f]{8}")
_DATE = re.compile(
    r"(?<!\d)((?:19|20)\d\d)([-_/.]?)(\d\d)\2(\d\d)"
    r"(?:(?:T|[_ -]?(?=\d\d[-:]?\d\d))(\d\d)(?:[-:]?(\d\d)(?:[-:]?(\d\d))?)?"  # a time: an hour alone needs the T
    r"(?:\.\d+)?(\+\d\d:?\d\d|-\d\d:\d\d)?)?(?!\d)"  # and its zone
)
_COUNTER = re.compile(r"(\D*)(\d{1,4})(\D*)")  # longer numbers are often random

# How far a run may lie ahead of the one before it, in days or in steps of a counter.
USUAL_STEPS = 3  # times the longest recent step, or else the limit below that applies
STEADY_LEAP = 21  # on a schedule whose steps are known: less than a mistyped month
UNKNOWN_LEAP = 100  # on one whose steps are not: more than a quarter
YEAR_LEAP = 300  # for a date that has passed, which may follow a pause: less than a mistyped year
FIRST_LEAP = 3650  # from today, for a store's first date


def check_id(id: str) -> None:
    if not isinstance(id, str) or not id.strip() or id != id.strip() or len(id) > MAX_ID_LENGTH or not id.isprintable():
        raise InputError(
            f"{option('run_id')} must be 1 to {MAX_ID_LENGTH} printable characters with no space at either end, "
            f"not {id!r:.80}"
        )
    if "{{" in id or "$(" in id:  # it would be the same every night, and every run but the first would do nothing
        raise InputError(
            f"{option('run_id')} {id!r} is a template that was not filled in: check the scheduler's quoting"
        )


def new_folder(id: str, number: int) -> str:
    """A folder name: a number to sort by, the id for people to read, and a random end to keep two attempts apart."""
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
    raise InputError(
        f"{option('as_of')} must be a date or a time, such as 2027-01-02 or 2027-01-02T03:00+01:00, not {given!r}"
    )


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
    for version in versions:
        if refused_by(version, "order"):  # it was promoted for its vectors, and its id is still out of order
            continue
        if moment and version.as_of:
            # A date is neither before nor after a time on that day.
            if version.as_of[: len(moment)] > moment and not _is_misdated(version.as_of, version.created, moment):
                return version
        elif (_counted_since(version.id, id) or 0) < 0:
            return version
    return None


def leap(id: str, moment: str | None, catalog: Catalog) -> str | None:
    """If the run's date or counter is implausibly far ahead of the store's other runs, a clause that says so."""
    days_from_now = _days(datetime.now(UTC).isoformat(), moment) if moment else 0
    if moment and abs(days_from_now) <= WEEK:
        return None

    def distances(versions: Iterable[Version]) -> list[tuple[float, str]]:
        """How far the run is ahead of each version that it follows, the nearest first."""
        if moment:
            found = [(_days(version.as_of, moment), version.id) for version in versions if version.as_of]
        else:
            found = [(steps, v.id) for v in versions if (steps := _counted_since(v.id, id)) is not None]
        return sorted((distance, other) for distance, other in found if distance > -1)

    accepted = distances(version for version in catalog.line() if not refused_by(version, "order"))
    if not accepted:
        return f"its date, {moment}, is {days_from_now:,.0f} days from now" if days_from_now > FIRST_LEAP else None
    steps = [far - near for (near, _), (far, _) in itertools.pairwise(accepted[: 1 + WEEK])]
    if days_from_now < 0:
        least = YEAR_LEAP
    elif steps:
        least = STEADY_LEAP
    else:
        least = UNKNOWN_LEAP
    most = max(least, USUAL_STEPS * max(steps, default=0))
    distance, nearest = accepted[0]
    if distance <= most:
        return None
    # A typo is made once, so a second run in step with a refused one shows that the schedule has really moved on.
    refused = distances(version for version in catalog.versions[-1:] if refused_by(version, "order"))
    if refused and 0 < refused[0][0] <= most and days_from_now <= YEAR_LEAP:
        return None
    if moment:
        return f"its date, {moment}, is {distance:,.0f} days after that of {nearest!r}"
    return f"its number is {distance:,.0f} more than that of {nearest!r}"


def _is_misdated(moment: str, created: str, next_moment: str) -> bool:
    """Whether a version's date lay far in the future when it was made, and lies as far beyond the next run's."""
    return _days(next_moment, moment) > YEAR_LEAP and _days(created, moment) > YEAR_LEAP


def _days(start: str, end: str) -> float:
    first, last = (datetime.fromisoformat(moment).replace(tzinfo=UTC) for moment in (start, end))
    return (last - first) / timedelta(days=1)


def _counted_since(earlier: str, id: str) -> int | None:
    """By how much the counter in `id` exceeds that in `earlier`. None unless they differ only in a counter."""
    old, new = _COUNTER.fullmatch(earlier), _COUNTER.fullmatch(id)
    return int(new[2]) - int(old[2]) if old and new and old.group(1, 3) == new.group(1, 3) else None
