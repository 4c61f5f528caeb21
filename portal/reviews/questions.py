"""The questions and points of a checklist, and the completeness of a set of answers."""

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
    """The rungs whose evidence helps to answer the point."""
    shows: str = ""
    """The name of a fact about the submission or the target, which the form shows beside the point."""
    article: str = ""
    """The slug of the article that explains the point, perhaps with #section."""
    scope: str = ""
    """The operator or hardware that the point is specific to, if any."""
    may_not_apply: bool = False
    """True if the answer "not applicable" needs no note."""


class Question(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    key: str
    text: str
    points: tuple[Point, ...]


@dataclass(frozen=True)
class ChecklistStatus:
    """The completeness of one reviewer's answers."""

    total: int
    unanswered: list[Point]
    objections: list[Point]
    unexplained: list[Point]
    """The points that were called not applicable without the note that they need."""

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


def checklist_status(points: Iterable[Point], answers: Mapping[str, str], notes: Mapping[str, str]) -> ChecklistStatus:
    given = [(point, answers.get(point.key)) for point in points]
    return ChecklistStatus(
        total=len(given),
        unanswered=[point for point, answer in given if not answer],
        objections=[point for point, answer in given if answer == "no"],
        unexplained=[
            point for point, answer in given if answer == "n/a" and not (point.may_not_apply or notes.get(point.key))
        ],
    )
