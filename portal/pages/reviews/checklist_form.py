"""Prepares a checklist for its form, and reads the answers that the form posts."""

from collections.abc import Mapping
from dataclasses import dataclass

from django.urls import reverse

from knowledge import catalog
from portal.core.edits import Edit
from portal.jobs.queries import Progress
from portal.pages.reviews.checklist_facts import facts
from portal.reviews.models import Checklist
from portal.reviews.questions import Point, Question
from portal.workflow.checklists import as_fields, same_points
from runner.results.evidence import Evidence
from runner.results.ladder import Rung


@dataclass(frozen=True)
class Entry:
    point: Point
    answer: str
    note: str
    evidence: dict[Rung, Evidence | None]
    fact: str
    stale_answer: str
    stale_note: str

    @property
    def article(self) -> tuple[str, str] | None:
        """Return the title and URL of the section that explains the point, if its article exists."""
        slug, _, section = self.point.article.partition("#")
        article = catalog.articles().get(slug)
        if article is None:
            return None
        return f"{article.title}: {section.replace('-', ' ')}", f"{reverse('article', args=[slug])}#{section}"


def questions(
    checklist: Checklist, progress: Progress, stale: Checklist | None, posted: Mapping[str, str]
) -> list[tuple[Question, list[Entry]]]:
    """Return each question with its entries. Answers that were posted and refused replace the saved ones."""
    known, same = facts(checklist.revision, progress), same_points(stale, checklist) if stale else set()

    def entry(point: Point) -> Entry:
        key = point.key
        return Entry(
            point,
            answer=posted.get(f"answer-{key}", checklist.answers.get(key, "")),
            note=posted.get(f"note-{key}", checklist.notes.get(key, "")),
            evidence={rung: progress.rungs.get(rung) for rung in point.rungs},
            fact=known.get(point.shows, ""),
            stale_answer=stale.answers.get(key, "") if stale and key in same else "",
            stale_note=stale.notes.get(key, "") if stale and key in same else "",
        )

    return [(question, list(map(entry, question.points))) for question in checklist.template.questions]


def edit_of(checklist: Checklist, posted: Mapping[str, str]) -> Edit:
    points = checklist.template.points
    labels = as_fields(
        {key: f"Answer to: {point.text}" for key, point in points.items()},
        {key: f"Note on: {point.text}" for key, point in points.items()},
        "Conclusion",
    )
    return Edit(as_fields(checklist.answers, checklist.notes, checklist.conclusion), posted, labels)


def read(posted: Mapping[str, str]) -> tuple[dict[str, str], dict[str, str]]:
    """Return the posted answers and notes, each by its point's key."""
    return _prefixed(posted, "answer-"), _prefixed(posted, "note-")


def _prefixed(posted: Mapping[str, str], prefix: str) -> dict[str, str]:
    return {name.removeprefix(prefix): posted[name] for name in posted if name.startswith(prefix)}
