"""Queries for the home page: a person's tasks and reviews, the queue and the runners."""

from dataclasses import dataclass

from django.contrib.auth.models import User
from django.db.models import Count, Exists, Min, OuterRef, Q, QuerySet, Subquery

from kernels.targets import hardware_label
from portal.core.portable import ByCodePoint
from portal.jobs.models import Attempt, Job, Runner
from portal.people.roles import Role, has_role
from portal.rejections.models import Rejection
from portal.reviews.models import Comment, Event, Review, ReviewQuerySet, Revision
from runner.results.verdict import Verdict

SHOWN = 6
_UNANSWERED = (Verdict.INCOMPLETE, Verdict.INVALID)


@dataclass(frozen=True)
class Task:
    title: str
    url: str
    todo: str


def waiting_for(user: User) -> list[Task]:
    """Return a person's tasks, the most pressing first: one for each review, and at most `SHOWN` of each kind."""
    newer = Revision.objects.filter(review=OuterRef("review"), number__gt=OuterRef("number"))
    current = Revision.objects.filter(~Exists(newer), review__state=Review.State.OPEN, review__origin=None)
    current = current.order_by("-pk")
    # These are lists of ids, so that the database starts from the person and not from all open reviews.
    own, asked_of = (Q(pk__in=Revision.objects.filter(**{f"review__{to}": user})) for to in ("author", "reviewers"))
    mine, to_review = current.filter(own), current.exclude(verdict=Verdict.REJECTED)
    answers = Event.objects.filter(revision=OuterRef("pk"), actor=user, kind=Event.Kind.ANSWERED)
    pending = Job.objects.filter(revision=OuterRef("pk"), state__in=Job.PENDING)
    threads = Comment.objects.filter(review=OuterRef("review"), needs_resolving=True, resolved_by=None)
    unasked = Q(review__reviewers=None) & ~Q(review__author=user)
    written = Revision.objects.filter(review__author=user)
    drafts = Rejection.objects.filter(stands=True, concluded_by=None, revision__in=written).values("revision")

    kinds: dict[str, QuerySet[Revision]] = {
        "Held: say why it is worth running": mine.filter(Exists(pending.filter(is_held=True))),
        "Answer the open threads": mine.filter(Exists(threads)),
        "Confirm the drafted conclusion": Revision.objects.filter(pk__in=drafts).order_by("-pk"),
        "Revise or withdraw it": mine.filter(verdict=Verdict.REJECTED, is_stale=False),
        "Run it again": mine.filter(Q(is_stale=True) | Q(verdict__in=_UNANSWERED), ~Exists(pending)),
    }
    if has_role(user, Role.REVIEWER):
        eligible = to_review.filter(Q(review__reviewers=user) | unasked, verdict=Verdict.ELIGIBLE, is_stale=False)
        asked = to_review.filter(~Exists(answers.exclude(data__state="begun")), asked_of)
        kinds = {"Eligible: review and decide": eligible, "Your review was asked for": asked} | kinds
    tasks: dict[int, Task] = {}
    for todo, revisions in kinds.items():
        for revision in revisions[:SHOWN]:
            tasks.setdefault(revision.review_id, Task(revision.title, revision.get_absolute_url(), todo))
    return list(tasks.values())


def queue() -> list[dict[str, object]]:
    """Count the unfinished jobs, in one row for each kind of hardware that has any."""
    queued = Q(state=Job.State.QUEUED, is_held=False)
    rows = Job.objects.filter(state__in=Job.PENDING).values("hardware").order_by(ByCodePoint("hardware"))
    counted = rows.annotate(
        running=Count("pk", filter=Q(state=Job.State.RUNNING)),
        queued=Count("pk", filter=queued),
        held=Count("pk", filter=Q(state=Job.State.QUEUED, is_held=True)),
        oldest=Min("created_at", filter=queued),
    )
    return [{**row, "hardware": hardware_label(row["hardware"])} for row in counted]


def runners() -> list[tuple[Runner, Attempt | None]]:
    """Return every runner that is not revoked, with its latest attempt."""
    latest = Attempt.objects.filter(runner=OuterRef("pk")).order_by("-pk").values("pk")[:1]
    found = Runner.objects.filter(is_revoked=False).annotate(latest=Subquery(latest)).order_by(ByCodePoint("name"))
    attempts = Attempt.objects.select_related("job__revision").in_bulk([runner.latest for runner in found])
    return [(runner, attempts.get(runner.latest)) for runner in found]


def reviews_of(user: User) -> ReviewQuerySet:
    """Return a person's latest reviews, the unclosed ones first. Each has a `verdict`, which is None for a draft."""
    latest = Revision.objects.filter(review=OuterRef("pk")).order_by("-number")
    standing = {name: Subquery(latest.values(name)[:1]) for name in ("verdict", "unchecked")}
    pending = Job.objects.filter(revision__review=OuterRef("pk"), state__in=Job.PENDING, is_held=False)
    is_going_on = Q(state__in=(Review.State.DRAFT, Review.State.OPEN))
    mine = Review.objects.filter(author=user).with_standing().annotate(**standing, is_being_checked=Exists(pending))
    return mine.alias(is_going_on=is_going_on).order_by("-is_going_on", "-pk")[:SHOWN]
