from django import template

from portal.core.terms import defined
from portal.pages.reviews import markdown
from portal.reviews.models import Checklist
from portal.reviews.permissions import may_delete, may_edit
from portal.reviews.questions import ANSWERS, Point
from runner.ladder.rungs import RUNG_SPECS
from runner.results.comparison import claimed_ceiling

register = template.Library()

register.filter("markdown", markdown.render)
register.filter("ceiling", claimed_ceiling)
register.filter("may_be_edited_by", may_edit)
register.filter("may_be_deleted_by", may_delete)


@register.filter
def requirement(rung: str) -> str:
    """Say what passes a check. It is empty for one that only the portal that a review was imported from has."""
    return RUNG_SPECS[rung].description if rung in RUNG_SPECS else ""


@register.filter
def check(rung: str) -> str:
    """Show a check's name, which explains itself as a term does."""
    return defined(rung, f"To pass: {requirement(rung)}") if requirement(rung) else rung


@register.filter
def answer_label(answer: str) -> str:
    return ANSWERS.get(answer, "Unanswered")


@register.filter
def answered(checklist: Checklist) -> list[tuple[Point, str, str]]:
    """Return each point, in the wording that its reviewer saw, with the answer and the note."""
    points = checklist.template.points
    return [(point, checklist.answers.get(key, ""), checklist.notes.get(key, "")) for key, point in points.items()]
