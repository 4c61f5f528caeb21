"""Builds the template context that the pages of a review share."""

from typing import Any

from django.contrib.auth.models import User
from django.http import HttpRequest

from portal import workflow
from portal.core.portable import ByCodePoint
from portal.jobs.queries import Progress
from portal.pages.reviews import attempts, checklist_form
from portal.people.roles import Role, has_role
from portal.rejections.models import Cause
from portal.reviews.diff import Side
from portal.reviews.models import Checklist, Comment, Review, Revision
from portal.reviews.permissions import may_manage, may_withdraw
from portal.reviews.questions import ANSWERS, MAX_NOTE
from portal.reviews.threads import Anchor
from portal.workflow.checklists import checklist_of, stale_checklist
from portal.workflow.decisions import authors_of
from portal.workflow.preconditions import MAX_PROSE

_SAME_CODE_SHOWN = 20


def side_of(revision: Revision) -> Side:
    return Side(f"r{revision.number}", revision.submission.files, revision.manifest.entry.partition(":")[0])


def chosen_file(request: HttpRequest) -> str:
    return request.GET.get("file", "")


def commenting(request: HttpRequest, review: Review | None = None) -> dict[str, Any]:
    """Return the context for comment forms.

    Without JavaScript, a line's link loads the page again with the parameter `on`, which opens the form on that line.
    """
    query = request.GET.copy()
    asked = Anchor.parse(query.pop("on", [""])[-1])
    return {
        "may_comment": has_role(request.user, Role.SUBMITTER) and not (review and review.is_imported),
        "asked_anchor": asked,
        "query": query.urlencode(),
        "chosen_file": chosen_file(request),
        "back": f"{request.path}?{query.urlencode()}".removesuffix("?") if request.method == "GET" else "",
        "max_comment": Comment.MAX_LENGTH,
        "max_prose": MAX_PROSE,
    }


def about(request: HttpRequest, review: Review) -> dict[str, Any]:
    """Return the context for a review's people and filed claims, and for what the user may do to it."""
    by_name = ByCodePoint("username")
    reviewers, manages = list(review.reviewers.order_by(by_name)), may_manage(review, request.user)
    people = User.objects.select_related("person").order_by(by_name) if manages and not review.is_closed else ()
    return commenting(request, review) | {
        "review": review,
        "reviewers": reviewers,
        "candidates": [
            each for each in people if has_role(each, Role.REVIEWER) and each not in [*reviewers, review.author]
        ],
        "filed": list(review.filed_claims.order_by("pk")),
        "may_manage": manages,
        "may_revise": review.may_be_revised_by(request.user) and has_role(request.user, Role.SUBMITTER),
        "may_withdraw": may_withdraw(review, request.user),
    }


def timeline(review: Review) -> dict[str, Any]:
    deleted = set(review.comments.exclude(deleted_at=None).values_list("pk", flat=True))
    return {"events": review.events.select_related("actor", "revision"), "deleted_comments": deleted}


def decision_context(request: HttpRequest, revision: Revision, progress: Progress) -> dict[str, Any]:
    """Return the context for deciding a revision: blockers, checklists, attempts and other runs of its code."""
    user, results, same_code = request.user, attempts.results(revision, progress), attempts.same_code(revision)
    so_far = Checklist.objects.filter(revision__review=revision.review_id, revision__number__lte=revision.number)
    checklists = so_far.exclude(answers={}).select_related("reviewer", "template", "revision")
    found = {
        "blockers": {each.key: each for each in workflow.blockers(revision, user, progress)},
        "unresolved": revision.review.comments.filter(needs_resolving=True, resolved_by=None),
        "checklists": list(checklists.order_by("-revision__number", "pk")),
        "results": results,
        "cut_short": sum(result.was_cut_short for result in results),
        "same_code": same_code[:_SAME_CODE_SHOWN],
        "same_code_count": same_code.count(),
    }
    if not (isinstance(user, User) and has_role(user, Role.REVIEWER)):
        return found
    own, stale = checklist_of(revision, user), stale_checklist(revision, user)
    edit = checklist_form.edit_of(own, request.POST.dict())
    return found | {
        "own": own,
        "own_counts": user.pk not in authors_of(revision.review),
        "stale": stale,
        "questions": checklist_form.questions(own, progress, stale, edit.values),
        "edit": edit,
        "conclusion": edit.values.get("conclusion", own.conclusion),
        "answers": ANSWERS,
        "causes": Cause.choices,
        "max_note": MAX_NOTE,
    }
