"""The parts of a checklist, and how far a set of answers has got."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, ConfigDict

from runner.results.ladder import Rung

ANSWERS = {"yes": "Yes", "no": "No", "n/a": "Not applicable"}
MAX_NOTE = 1000


class Point(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    key: str
    text: str
    rungs: tuple[Rung, ...] = ()
    """Where the evidence on it is."""
    shows: str = ""
    """A fact of the submission or the target that bears on it, by its name in `facts.py`."""
    article: str = ""
    """A slug, perhaps with #section."""
    scope: str = ""
    """The operator or hardware that brought it in."""
    may_not_apply: bool = False
    """Whether "not applicable" needs no note."""


class Question(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    key: str
    text: str
    points: tuple[Point, ...]


@dataclass(frozen=True)
class Standing:
    total: int
    unanswered: list[Point]
    objections: list[Point]
    unexplained: list[Point]
    """Called not applicable, with no note on why."""

    @property
    def state(self) -> Literal["begun", "objects", "complete"]:
        return "objects" if self.objections else "begun" if self.unanswered or self.unexplained else "complete"

    @property
    def is_complete(self) -> bool:
        return self.state == "complete"

    def __str__(self) -> str:
        parts = {
            f"{self.total - len(self.unanswered)} of {self.total} answered": True,
            f"{len(self.objections)} with no": self.objections,
            f"{len(self.unexplained)} not applicable without a note on why": self.unexplained,
        }
        return ", ".join(part for part, applies in parts.items() if applies)


def standing(points: Iterable[Point], answers: Mapping[str, str], notes: Mapping[str, str]) -> Standing:
    given = [(point, answers.get(point.key)) for point in points]
    return Standing(
        total=len(given),
        unanswered=[point for point, answer in given if not answer],
        objections=[point for point, answer in given if answer == "no"],
        unexplained=[
            point for point, answer in given if answer == "n/a" and not (point.may_not_apply or notes.get(point.key))
        ],
    )
