"""What every evaluation returns."""

from dataclasses import asdict, dataclass, field
from typing import Any


@dataclass(frozen=True)
class Score:
    name: str  # of the file, or of the section
    measure: str
    value: float | None  # None if too little is covered to give one
    covered: int  # the `units` that the model could be asked about
    total: int
    units: str
    beside: dict[str, float] = field(default_factory=dict)  # a baseline, or a second measure
    sections: tuple["Score", ...] = ()

    @property
    def coverage(self) -> float:
        return self.covered / self.total if self.total else 0.0

    def as_document(self) -> dict[str, Any]:
        return asdict(self) | {"coverage": self.coverage, "sections": [part.as_document() for part in self.sections]}

    def cells(self) -> tuple[str, str, str, str, str]:
        """Its row in a table: name, measure, value, what stands beside it, and coverage."""
        value = "-" if self.value is None else f"{self.value:.3f}"
        beside = ", ".join(f"{name} {other:.3f}" for name, other in self.beside.items())
        covered = f"{self.covered:,} of {self.total:,} {self.units} ({self.coverage:.1%})"
        return self.name, self.measure, value, beside, covered
