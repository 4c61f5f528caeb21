"""Reads rejections from the database."""

from django.db.models import Q, QuerySet

from kernels import operators
from portal.rejections.models import Rejection, Source
from portal.rejections.threads import thread_of
from portal.reviews.models import Origin, Review, Revision


def rejections() -> QuerySet[Rejection]:
    """Return all rejections, the newest first, and the field's after all others."""
    return Rejection.objects.select_related("revision__review", "concluded_by", "pinned_by").order_by(
        "is_shipped", "-created_at", "-pk"
    )


def about(operator: str) -> QuerySet[Rejection]:
    """Return the rejections of an operator and of the fusions that have it, or with no operator all rejections."""
    if not operator:
        return rejections()
    names, shipped = operators.including(operator), Rejection.objects.filter(is_shipped=True)
    further = [pk for pk, also in shipped.values_list("pk", "also") if not set(also).isdisjoint(names)]
    return rejections().filter(Q(operator__in=names) | Q(pk__in=further))


def is_operator_in_use(name: str) -> bool:
    """Return True for a built-in operator or fusion, and for an author's own that a review or a rejection names."""
    named = (model.objects.filter(operator=name) for model in (Review, Rejection))
    return operators.is_known(name) or ("\0" not in name and any(found.exists() for found in named))


def from_source(source: str) -> Q:
    """Select the rejections of a `Source`, or with no source all."""
    # The query starts from the few origins, since a join from each rejection to its review grows with the portal.
    imported = Q(revision__in=Revision.objects.filter(review__origin__in=Origin.objects.all()))
    selections: dict[str, Q] = {
        Source.TEAM: Q(is_shipped=False) & ~imported,
        Source.IMPORTED: imported,
        Source.FIELD: Q(is_shipped=True),
    }
    return selections[source] if source else Q()


def of_thread(link: str, but: int | None = None) -> QuerySet[Rejection]:
    """Return the rejections that link to the same thread, however it is spelled, except the one with the id `but`."""
    thread, linked = thread_of(link), Rejection.objects.filter(revision=None).values_list("pk", "link")
    return rejections().filter(pk__in=[pk for pk, each in linked if pk != but and thread_of(each) == thread])


def lacking_a_conclusion() -> QuerySet[Rejection]:
    return rejections().filter(from_source(Source.TEAM), concluded_by=None, stands=True)
