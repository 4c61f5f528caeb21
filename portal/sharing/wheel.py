"""Serves the wheel of a head, or of a revision's candidate, as a download."""

from django.http import HttpResponse

from kernels import heads
from portal.jobs.queries import Progress
from portal.reviews.heads import Head
from portal.reviews.models import Revision
from runner.export.wheel import NoPackage, package_of
from runner.ladder.rungs import LADDER


def wheel_response(shown: Head) -> HttpResponse:
    """Build a head's wheel and return it as an attachment. Raises NoPackage."""
    return _attachment(shown.content)


def candidate_response(revision: Revision, progress: Progress) -> HttpResponse:
    """Return the wheel that a revision is timed with. Raises NoPackage."""
    if not has_wheel(progress):
        raise NoPackage("A kernel gets a wheel once it has passed every check on its target's hardware.")
    return _attachment(candidate_of(revision, progress))


def has_wheel(progress: Progress) -> bool:
    """Tell if the checks have passed, since a kernel serves only where it was checked."""
    kind, records = progress.head.target.hardware.kind, map(progress.rungs.get, LADDER.checks)
    return all(each and each.is_cleared and each.environment.hardware == kind for each in records)


def candidate_of(revision: Revision, progress: Progress) -> heads.Head:
    return progress.timed_on.content.accepting(revision.submission.content, revision.checks)


def _attachment(head: heads.Head) -> HttpResponse:
    package = package_of(head)
    headers = {"Content-Disposition": f'attachment; filename="{package.filename}"'}
    return HttpResponse(package.wheel(), content_type="application/zip", headers=headers)
