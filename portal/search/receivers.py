"""Keeps the index current, in the transaction of each change."""

from collections.abc import Callable
from typing import Any, TypeVar

from django.db.models import Model, QuerySet
from django.db.models.signals import post_save
from django.dispatch import receiver

from knowledge import catalog
from portal.core.upgrade import migrated
from portal.rejections.models import Rejection
from portal.rejections.services import deleting
from portal.reviews.models import Comment, Event, Review
from portal.search import entries, fulltext, index, language
from portal.search.models import Document
from portal.workflow.events import event_recorded

Thing = TypeVar("Thing", bound=Model)

_CHANGES_TEXT = (Event.Kind.FILED, Event.Kind.AMENDED, Event.Kind.SUBMITTED, Event.Kind.REVISED, Event.Kind.ACCEPTED)
_BATCH = 200


@receiver(event_recorded)
def index_event(event: Event, **kwargs: Any) -> None:
    if event.kind in _CHANGES_TEXT:
        index.put([entries.of_review(_reviews().get(pk=event.review_id))])
    if event.kind in (Event.Kind.COMMENT_EDITED, Event.Kind.COMMENT_DELETED):
        index.remove(Document.objects.filter(kind=Document.Kind.COMMENT, key=str(event.data["comment"])))
    if event.kind in (Event.Kind.COMMENTED, Event.Kind.COMMENT_EDITED):
        index.put([entries.of_comment(Comment.objects.get(pk=event.data["comment"]))])


@receiver(post_save, sender=Rejection)
def index_rejection(instance: Rejection, raw: bool, **kwargs: Any) -> None:
    if not raw:
        index.put([entries.of_rejection(instance)])


@receiver(deleting)
def forget_rejection(rejection: Rejection, **kwargs: Any) -> None:
    index.remove(Document.objects.filter(rejection=rejection))


@receiver(migrated)
def catch_up(**kwargs: Any) -> None:
    """Index whatever is missing, or was indexed with another vocabulary."""
    fulltext.backend().install()
    articles, indexed = catalog.articles(), Document.objects.filter(kind=Document.Kind.ARTICLE)
    indexed.exclude(key__in=articles).delete()
    versions = dict(indexed.values_list("key", "version"))
    index.put(
        [entries.of_article(each) for slug, each in articles.items() if versions.get(slug) != entries.version_of(each)]
    )
    _index_missing(Document.Kind.REVIEW, _reviews(), entries.of_review)
    _index_missing(
        Document.Kind.REJECTION, Rejection.objects.select_related("revision__fingerprint"), entries.of_rejection
    )
    comments = Comment.objects.undeleted().prefetch_related("review__revisions__submission")
    _index_missing(Document.Kind.COMMENT, comments, entries.of_comment)


def _reviews() -> QuerySet[Review]:
    return Review.objects.prefetch_related("revisions__submission", "revisions__decision")


def _index_missing(kind: Document.Kind, things: QuerySet[Thing], entry: Callable[[Thing], index.Entry]) -> None:
    current = set(Document.objects.filter(kind=kind, version=language.lexicon().version).values_list("key", flat=True))
    missing = [pk for pk in things.order_by("pk").values_list("pk", flat=True) if str(pk) not in current]
    for start in range(0, len(missing), _BATCH):
        index.put([entry(thing) for thing in things.filter(pk__in=missing[start : start + _BATCH]).order_by("pk")])
