"""Importing a bundle, and removing it again. Callers see to it that an administrator asks."""

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import Count, QuerySet
from django.dispatch import Signal
from django.urls import reverse

from portal.attachments.models import Attachment
from portal.audit import log
from portal.bundles import keys, rows
from portal.bundles.addresses import Addresses
from portal.bundles.exporting import check_name
from portal.bundles.files import BundleError
from portal.bundles.format import Bundle
from portal.core import planner
from portal.core.portable import ByCodePoint
from portal.core.upgrade import migrated
from portal.jobs.models import Attempt, Evidence, Job, Runner, Survey
from portal.rejections.models import Rejection
from portal.reviews.models import (
    Checklist,
    ChecklistTemplate,
    Comment,
    Decision,
    Event,
    FiledClaim,
    Move,
    Origin,
    Review,
    Revision,
    Submission,
)
from portal.search import index
from portal.search.models import Document
from portal.targets import names
from portal.targets.models import MadeTarget

imported = Signal()
"""Sent with `origin` before an import is committed. A receiver refuses the import by raising BundleError."""


def origins() -> QuerySet[Origin]:
    """Return the imported bundles, each with the number of its reviews as `count`."""
    return Origin.objects.exclude(digest="").annotate(count=Count("reviews")).order_by(ByCodePoint("name"))


@transaction.atomic
def add(bundle: Bundle, *, name: str = "", replace: bool = False, is_sample: bool = False) -> tuple[Origin, bool]:
    """Import all of a bundle or none of it. Also returns whether it is new: one that is here changes nothing."""
    name, digest = name or bundle.name, bundle.digest
    check_name(name)
    if same := Origin.objects.filter(digest=digest).first():
        return same, False
    if taken := origins().filter(name=name).first():
        if not replace or (is_sample and not taken.is_sample):
            raise BundleError(f"Another bundle was imported as {name}. Replace it, or import under another name.")
        _remove(taken)
    Origin.objects.filter(name=name, digest="").delete()
    with rows.refusing_faults_in("its name"):  # Somebody else may be importing it at this moment.
        origin = Origin.objects.create(name=name, digest=digest, is_sample=is_sample)
    with log.muted():
        rows.Writer(bundle, origin).write()
    _log(f"{'replaced' if taken else 'imported'} {_named(origin)}, with {_reviews_of(origin)}", reverse("imports"))
    planner.analyze()
    with rows.refusing_faults_in("its text and figures"):
        migrated.send(Origin)  # Search and insights add what they lack.
    if not is_sample:  # The tests render the samples' pages, which spares every first start the time.
        imported.send(Origin, origin=origin)
    return origin, True


def report(origin: Origin, is_new: bool) -> str:
    if is_new:
        return f"Imported {_reviews_of(origin)} as {origin}."
    return f"This bundle is here already, as {origin}. Nothing changed."


@transaction.atomic
def remove(origin: Origin) -> None:
    """Remove an import, with all that came with it or was derived from it. Its addresses and pins are remembered."""
    _log(f"removed {_named(origin)}, with {_reviews_of(origin)}")
    _remove(origin)


def _reviews_of(origin: Origin) -> str:
    count = origin.reviews.count()
    return f"{count} review{'s' * (count != 1)}"


def _named(origin: Origin) -> str:
    return f"the {'sample history' if origin.is_sample else 'bundle'} “{origin}”"


def _log(text: str, path: str = "") -> None:
    log.record(log.Kind.DATA, text, path=path)


def _keep_addresses(origin: Origin) -> None:
    reviews = origin.reviews.order_by("pk")
    comments = Comment.objects.filter(review__in=reviews).order_by("pk")
    revisions = Revision.objects.filter(review__in=reviews, rejection__isnull=False).select_related("rejection")
    Addresses(origin.name, Review).keep((keys.of_review(each), each) for each in reviews)
    Addresses(origin.name, Comment).keep((keys.of_comment(each.review_id, each), each) for each in comments)
    Addresses(origin.name, Rejection).keep((keys.of_rejection(each), each.rejection) for each in revisions)


@log.muted()
def _remove(origin: Origin) -> None:
    _keep_addresses(origin)
    reviews, suffix = origin.reviews.all(), names.qualified("", origin.name)
    revisions = Revision.objects.filter(review__origin=origin)
    jobs = Job.objects.filter(head__contains=f"{suffix}@")
    submissions = list(revisions.values_list("submission", flat=True))
    templates = list(Checklist.objects.filter(revision__in=revisions).values_list("template", flat=True))
    index.remove(Document.objects.filter(review_id__in=reviews.values("pk")))
    revisions.update(decision=None)
    Comment.objects.filter(review__in=reviews).update(thread=None)
    for found in (
        *(model.objects.filter(attempt__job__in=jobs) for model in (Evidence, Survey)),
        Attempt.objects.filter(job__in=jobs),
        jobs,
        *(model.objects.filter(revision__in=revisions) for model in (Move, Rejection, Checklist, Decision, Attachment)),
        *(model.objects.filter(review__in=reviews) for model in (Event, Comment, FiledClaim)),
        revisions,
        reviews,
        Submission.objects.filter(pk__in=submissions, revision=None),
        ChecklistTemplate.objects.filter(pk__in=templates, checklist=None),
        MadeTarget.objects.filter(name__endswith=suffix),
        Runner.with_imported.filter(token_hash__startswith=rows.runner_key(origin)),
        User.objects.filter(origins=origin),
    ):
        found.delete()
    if origin.is_sample:
        Origin.objects.filter(pk=origin.pk).update(digest="")
    else:
        Origin.objects.filter(pk=origin.pk).delete()
