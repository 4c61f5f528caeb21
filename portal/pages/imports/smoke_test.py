"""Renders the pages that an import affects, before it is committed."""

from typing import Any

from django.contrib.auth.models import AnonymousUser
from django.dispatch import receiver
from django.http import HttpRequest
from django.urls import resolve, reverse

from kernels import operators
from portal.bundles.rows import refusing_faults_in
from portal.bundles.services import imported
from portal.reviews.heads import imported_heads
from portal.reviews.models import Origin, Revision


@receiver(imported)
def render_pages(origin: Origin, **kwargs: Any) -> None:
    """Refuse an import whose pages fail to render.

    Well-formed figures can still be absurd, and one such bundle must not take down pages that everybody uses.
    """
    revisions = Revision.objects.filter(review__origin=origin)
    paths = [reverse("revision", args=pair) for pair in revisions.values_list("review", "number")]
    paths += [review.get_absolute_url() for review in origin.reviews.filter(revisions=None)]
    for head in imported_heads():
        if head.came_from(origin.name):
            paths.append(reverse("target", args=[head.target.name]))
            paths += [head.at(number).get_absolute_url() for number in range(head.number + 1)]
    named = {*operators.names(), *origin.reviews.values_list("operator", flat=True)}
    paths += [reverse("operator", args=[name]) for name in sorted(named)]
    for path in [*paths, reverse("reviews"), reverse("insights")]:
        request = HttpRequest()
        request.method, request.path, request.user = "GET", path, AnonymousUser()
        request.resolver_match = match = resolve(path)
        with refusing_faults_in(f"what {path} would show"):
            match.func(request, *match.args, **match.kwargs)
