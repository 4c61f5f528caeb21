"""Lists lessons, which are the conclusions that reviewers have pinned to operators."""

from dataclasses import dataclass

from django.db.models import QuerySet

from portal.rejections import queries
from portal.rejections.models import Rejection


@dataclass(frozen=True)
class Lesson:
    operator: str
    title: str
    conclusion: str
    retry_when: str
    url: str
    """The path of the rejection's page."""
    model: str
    hardware: str
    """The model and the hardware say where the lesson was learnt. Either may be empty."""
    operators: list[str]
    link: str
    attribution: str
    """The link and the attribution are those of a rejection from elsewhere."""


def pinned(operator: str = "") -> list[Lesson]:
    """List the lessons of one operator and its fusions, or of all, the newest first."""
    return among(queries.about(operator))


def among(found: QuerySet[Rejection]) -> list[Lesson]:
    return [_lesson(row) for row in found.filter(pinned_by__isnull=False)]


def _lesson(row: Rejection) -> Lesson:
    title = f"{row.title} (model-written)" if row.is_model_written else row.title
    where = (row.get_absolute_url(), row.model, row.hardware)
    return Lesson(row.operator, title, row.conclusion, row.retry_when, *where, row.operators, row.link, row.attribution)
