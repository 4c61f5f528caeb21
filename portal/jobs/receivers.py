"""Catching up with a database from an earlier release."""

from typing import Any

from django.db.models import Q
from django.dispatch import receiver

from portal.core.upgrade import migrated
from portal.jobs.queries import baseline_columns, finding_columns, progress_of
from portal.reviews.models import Revision
from runner.results.evidence import Status
from runner.results.unchecked import FIRST_COMPARISON
from runner.results.verdict import Verdict


@receiver(migrated)
def name_baselines(**kwargs: Any) -> None:
    """Name the baseline of each timing that was stored without one. Verdicts stay as they are."""
    unnamed = Revision.objects.filter(
        baseline="",
        jobs__attempts__evidence__rung="microbenchmark",
        jobs__attempts__evidence__data__operator_seconds__head__isnull=False,
    )
    for pk in list(unnamed.distinct().values_list("pk", flat=True)):
        Revision.objects.filter(pk=pk).update(**baseline_columns(progress_of(Revision.objects.get(pk=pk))))


@receiver(migrated)
def add_findings(**kwargs: Any) -> None:
    """Give lists the specifics of each failure, and the interval of each gain, that was stored without them."""
    lacks = Q(gain__isnull=False, gain_low=None) | (Q(headline="") & ~Q(failure=""))
    lacking = Revision.objects.filter(lacks, jobs__attempts__evidence__isnull=False)
    for pk in list(lacking.distinct().values_list("pk", flat=True)):
        Revision.objects.filter(pk=pk).update(**finding_columns(progress_of(Revision.objects.get(pk=pk))))


@receiver(migrated)
def mark_unchecked(**kwargs: Any) -> None:
    """Mark the revisions that were stored as merely incomplete, although no value was compared."""
    unmarked = Revision.objects.filter(
        verdict=Verdict.INCOMPLETE,
        unchecked="",
        jobs__attempts__evidence__rung=FIRST_COMPARISON,
        jobs__attempts__evidence__data__status=Status.SKIPPED.value,
    )
    for pk in list(unmarked.distinct().values_list("pk", flat=True)):
        Revision.objects.filter(pk=pk).update(unchecked=progress_of(Revision.objects.get(pk=pk)).unchecked)
