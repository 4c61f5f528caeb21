"""Keeps each revision's `Figures` up to date."""

from collections import Counter, defaultdict
from itertools import pairwise
from typing import Any

from django.dispatch import receiver

from portal.core.upgrade import migrated
from portal.jobs.models import Evidence
from portal.jobs.queries import progress_of
from portal.overview.models import Figures
from portal.reviews.models import Event, Revision
from portal.workflow.events import event_recorded
from runner.results import evidence
from runner.results.evidence import Status
from runner.results.ladder import merged


@receiver(event_recorded)
def follow(event: Event, **kwargs: Any) -> None:
    if event.revision and event.kind in (Event.Kind.RUN_FINISHED, Event.Kind.RUN_CANCELLED):
        _store_figures(event.revision)


@receiver(migrated)
def catch_up(**kwargs: Any) -> None:
    missing = Revision.objects.filter(figures=None, jobs__attempts__isnull=False).distinct()
    for pk in list(missing.values_list("pk", flat=True)):
        _store_figures(Revision.objects.get(pk=pk))


def _store_figures(revision: Revision) -> None:
    comparison, hardware = progress_of(revision).comparison, revision.target.hardware
    measured, attempts = comparison.gain or comparison.measured_ceiling, defaultdict[int, list[evidence.Evidence]](list)
    for row in Evidence.objects.filter(attempt__job__in=revision.jobs.filter(hardware=hardware.kind, is_recheck=False)):
        attempts[row.attempt_id].append(row.record)
    seconds = {pk: hardware.devices * sum(record.seconds for record in records) for pk, records in attempts.items()}
    full_runs = [seconds[pk] for pk, records in attempts.items() if _is_full_run(records, hardware.kind)]
    halves = pairwise(sorted(attempts))  # A run takes two attempts if its timing went back in the queue.
    full_runs += [seconds[a] + seconds[b] for a, b in halves if _is_full_run(attempts[a] + attempts[b], hardware.kind)]
    Figures(
        revision=revision,
        claimed=comparison.claimed_ceiling,
        measured=measured.value if measured else None,
        low=measured.low if measured else None,
        high=measured.high if measured else None,
        was_served=comparison.gain is not None,
        gpu_seconds=sum(seconds.values()) if hardware.is_gpu else None,
        climb_seconds=min(full_runs, default=None) if hardware.is_gpu else None,
    ).save()


def _is_full_run(records: list[evidence.Evidence], hardware: str) -> bool:
    ran = [each for each in records if each.is_waived or each.status not in (Status.SKIPPED, Status.INVALID)]
    ladder = merged(each.ladder for each in records)
    return Counter(each.rung for each in ran if each.environment.hardware == hardware) == Counter(ladder)
