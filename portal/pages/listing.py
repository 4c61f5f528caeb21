"""Queries for the pages that list reviews and revisions."""

from django.db.models import Exists, OuterRef, Prefetch, QuerySet, Subquery
from django.db.models.functions import Coalesce

from portal.jobs.models import Job
from portal.reviews.models import Move, Review, Revision

_QUICK_TO_SORT = 1000


def latest_revisions() -> QuerySet[Revision]:
    newer = Revision.objects.filter(review=OuterRef("review"), number__gt=OuterRef("number"))
    pending = Prefetch("jobs", Job.objects.filter(state__in=Job.PENDING), to_attr="pending")
    latest = Revision.objects.filter(~Exists(newer)).select_related(
        "review__author", "submission", "decision__reviewer"
    )
    is_reverted = Exists(Move.objects.filter(revision=OuterRef("pk"), is_revert=True))
    return latest.prefetch_related(pending).annotate(is_reverted=is_reverted).order_by("-pk")


def by_last_upload(reviews: QuerySet[Review], count: int, first: int) -> QuerySet[Review]:
    """Order reviews by their last upload, newest first, and a draft by its own date.

    There are `count` reviews, and only the `first` so many are needed, so a large list is narrowed before it is sorted.
    """
    # The date is fetched first. Given a subquery, PostgreSQL assumes an early date and reads every row.
    since = reviews.order_by("-created_at").values_list("created_at", flat=True)[first - 1 : first].first()
    if count > max(_QUICK_TO_SORT, first):
        # That many were made since then, so an older one is among them only if it has had an upload since.
        made = reviews.filter(created_at__gte=since).values("pk")
        revised = Revision.objects.filter(Exists(reviews.filter(pk=OuterRef("review"))), created_at__gte=since)
        reviews = Review.objects.filter(pk__in=made.union(revised.values("review")))
    uploads = Revision.objects.filter(review=OuterRef("pk")).order_by("-number").values("created_at")
    return reviews.alias(uploaded=Coalesce(Subquery(uploads[:1]), "created_at")).order_by("-uploaded", "-pk")
