"""Finds the kernels that are known to be wrong: by any check, by a reviewer, or by a later fix."""

from collections.abc import Iterator, Sequence
from typing import Any

from django.db.models import CharField, FloatField, Q, QuerySet, TextField, Value
from django.db.models.fields.json import KT, KeyTextTransform
from django.db.models.functions import Cast, Coalesce, Concat, NullIf

from kernels.manifest import MANIFEST
from portal.jobs.models import Evidence
from portal.rejections.models import Cause, Rejection
from portal.reviews.heads import current_head, number_of
from portal.reviews.models import Revision
from runner.results.evidence import Status

_CAUSES = (Cause.WRONG, Cause.NONDETERMINISTIC, Cause.IN_THE_MODEL, Cause.NOT_A_KERNEL)
_REVISION = "attempt__job__revision"


def json_number(path: str) -> Cast:
    """Read a JSON value as a number. SQLite gives JSON's null as that word, so it is turned into NULL first."""
    return Cast(NullIf(KT(path), Value("null")), FloatField())


def code_of(path: str = "") -> Concat:
    """Identify a revision's operator and code, whatever its names, comments and layout. `path` leads to it."""
    code = Coalesce(f"{path}fingerprint__code", f"{path}submission__code_digest")
    return Concat(f"{path}review__operator", Value(" "), code, output_field=CharField())


def wrong_code(operators: Sequence[str]) -> QuerySet[Revision, Any]:
    """Select the `code_of` each revision of these operators that was found wrong."""
    concluded = Rejection.objects.filter(stands=True, cause__in=_CAUSES, concluded_by__isnull=False)
    found = Q(pk__in=_faults(operators).values(_REVISION)) | Q(pk__in=concluded.values("revision"))
    revisions = Revision.objects.filter(found | Q(pk__in=list(_fixed(operators))), review__operator__in=operators)
    return revisions.values(code=code_of())


def _evidence(operators: Sequence[str]) -> QuerySet[Evidence]:
    return Evidence.objects.filter(**{f"{_REVISION}__review__operator__in": operators})


def _faults(operators: Sequence[str]) -> QuerySet[Evidence]:
    """Select the failures that are about what the code computes, in any attempt or recheck, on any hardware."""
    failures = _evidence(operators).filter(data__status=Status.FAIL.value).exclude(rung__in=("manifest", "build"))
    where = Coalesce(KT("data__failure__where"), Value(""), output_field=CharField())
    failures = failures.alias(left=json_number("data__calls_left"), where=where)
    # As in the verdict: a failure that has no timings and counts no calls is not about speed.
    untimed = failures.filter(data__operator_seconds__head__isnull=True, data__workloads__0__isnull=True, left=None)
    return untimed.exclude(where=MANIFEST)


def _fixed(operators: Sequence[str]) -> Iterator[int]:
    """Yield the accepted revisions that failed the case of a fix, whatever then became of that fix."""
    manifest = Cast(KeyTextTransform(MANIFEST, f"{_REVISION}__submission__files"), TextField())
    runs = _evidence(operators).filter(rung="boundaries").exclude(attempt__job__head__endswith="@0")
    runs = runs.alias(manifest=manifest).filter(manifest__contains="case")
    for row in runs.select_related(f"{_REVISION}__submission").order_by("pk"):
        fix, record = row.attempt.job.revision, row.record
        assert fix
        # A fix that fails another case still has the table which shows its own failing on the baseline.
        if (case := fix.manifest.case) and (record.status is Status.PASS or record.tables):
            for move in reversed(current_head(fix.target).at(number_of(record.head)).seated):
                seated = [part for part in move.revision.manifest.parts if part.operator == fix.manifest.operator]
                if any(part.envelope.covers(case.dims, case.dtype) for part in seated):
                    yield move.revision_id
                    break
