"""The limits of the input gates, learnt from a store's earlier nights.

A limit is a multiple of "the usual", the median of the last week of nights. It starts at its setting's default and
tightens as nights are accepted. It is then widened by the store's own spread: by how far the second most extreme recent
night lay from what was usual then. So one odd night changes nothing, and a dip that recurs is allowed for.
"""

import statistics
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sgspark.config.retraining import GatesConfig
from sgspark.model.catalog import Catalog, Version

WEEK = 7  # nights
SPREAD_NIGHTS = 4 * WEEK
MAJORITY = 3  # the fewest nights that can outvote an odd one
ALIKE = 2.0  # the factor within which two nights are of one kind


class Tightened(NamedTuple):
    after_nights: int
    multiple: float


# The limits for a history with no spread. Fitted on a year of a gift shop's and a grocer's orders, with
# benchmarks/shop_nights.py. Volume waits until every day of the week has been seen.
TIGHTENING = {
    "min_volume": [Tightened(WEEK, 0.45)],
    "max_volume": [Tightened(WEEK, 5.0)],
    "min_coverage": [Tightened(1, 0.6), Tightened(2, 0.75), Tightened(MAJORITY, 0.85)],
    "min_variety": [Tightened(MAJORITY, 0.5)],
    "min_structure": [Tightened(MAJORITY, 0.6)],
}


class Limit(NamedTuple):
    usual: float | None  # None if no night has the measure yet
    multiple: float  # of the usual
    explanation: str  # the clause that ends the gate's finding


def refused_by(version: Version, gate: str) -> bool:
    """Whether that gate failed it. It may have been promoted since."""
    return f"the gate {gate} (" in (version.refusal or "")


def _only_volume_refused(version: Version) -> bool:
    return not version.accepted and refused_by(version, "volume") and " and by the gate " not in str(version.refusal)


def _are_alike(a: float, b: float) -> bool:
    return a <= ALIKE * b and b <= ALIKE * a


@dataclass(frozen=True)
class Limits:
    catalog: Catalog
    gates: GatesConfig
    given: Collection[str]  # the names of the settings that the user gave

    def is_fixed(self, setting: str) -> bool:
        return f"gates.{setting}" in self.given

    def untightened(self, setting: str) -> Limit:
        multiple = getattr(self.gates, setting)
        return Limit(None, multiple, f"gates.{setting} is {multiple:g}")

    def limit(self, setting: str, least_usual: float = 0) -> Limit:
        """The limit for a setting such as `min_volume`. The spread ignores nights whose usual was <= `least_usual`."""
        side, measure = setting.split("_")
        _, multiple, explanation = self.untightened(setting)
        if self.is_fixed(setting):
            accepted = [night.measures[measure] for night in self._accepted(measure)]
            return Limit(statistics.median(accepted[-WEEK:]) if accepted else None, multiple, explanation)
        if not (values := self.values(measure)):
            return Limit(None, multiple, explanation)

        ratios = [
            max(0, values[night]) / usual
            for night in range(max(1, len(values) - SPREAD_NIGHTS), len(values))
            if (usual := _usual(values[:night], side)) > least_usual
        ]
        extreme = sorted([1.0, 1.0, *ratios], reverse=side == "max")[1]  # the second most extreme, or 1
        steps = [step.multiple for step in TIGHTENING[setting] if len(values) >= step.after_nights]
        if steps or extreme != 1:
            multiple = (steps[-1] if steps else multiple) * extreme
            explanation = f"this store's history sets the limit at {multiple:.0%}, unless gates.{setting} is given"
        return Limit(_usual(values, side), multiple, explanation)

    def values(self, measure: str) -> list[float]:
        """The measure on each night that counts as history, the oldest first."""
        accepted = self._accepted(measure)[-SPREAD_NIGHTS - WEEK :]
        promoted = [night for night in accepted if refused_by(night, measure)]
        counted = {night.id for night in accepted if not refused_by(night, measure)}
        for night in promoted:
            like_it = self._refused_beside(night, measure)
            if 1 + len(like_it) >= MAJORITY:  # promoting one night of a lasting shift vouches for the others
                counted |= {night.id, *like_it}
            elif len(promoted) > 1:
                counted.add(night.id)
        if measure == "volume" and accepted:
            counted |= self._mild_volume_refusals(accepted)
        return [version.measures[measure] for version in self.catalog.versions if version.id in counted]

    def volume_is_confirmed(self, tokens: int) -> bool:
        """Whether the last runs were all refused for a volume like this, against one accepted night or none."""
        last = self.catalog.versions[-MAJORITY:]
        agree = [
            night for night in last if _only_volume_refused(night) and _are_alike(night.measures["volume"], tokens)
        ]
        return len(agree) == MAJORITY and len(self.values("volume")) <= 1

    def _accepted(self, measure: str) -> list[Version]:
        """The warm starts that the current version builds on, the oldest first."""
        return [night for night in self.catalog.line() if night.kind == "warm" and measure in night.measures][::-1]

    def _refused_beside(self, promoted: Version, measure: str) -> list[str]:
        return [
            night.id
            for night in self.catalog.versions
            if night.parent == promoted.parent
            and not night.accepted
            and refused_by(night, measure)
            and measure in night.measures
            and _are_alike(night.measures[measure], promoted.measures[measure])
        ]

    def _mild_volume_refusals(self, accepted: Sequence[Version]) -> set[str]:
        """Nights that only the tightened limit refused. They count after a week, so a lasting shift gets accepted."""
        usual = statistics.median(night.measures["volume"] for night in accepted[-WEEK:])
        return {
            night.id
            for night in self.catalog.versions[-SPREAD_NIGHTS : 1 - WEEK]
            if _only_volume_refused(night)
            and self.gates.min_volume <= night.measures["volume"] / usual <= self.gates.max_volume
        }


def _usual(values: Sequence[float], side: str) -> float:
    """The median of the last week. Of only two nights either may be an outlier, so the more lenient is taken."""
    if len(values) >= MAJORITY:
        return statistics.median(values[-WEEK:])
    return min(values) if side == "min" else max(values)
