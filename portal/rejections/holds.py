"""Keeps a kernel that was already rejected off the GPU, until somebody says why it should run."""

import hashlib
import json

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import QuerySet

from kernels.patches import PatchManifest
from kernels.targets import CPU
from portal.audit import log
from portal.jobs.models import Job
from portal.rejections import fingerprint
from portal.rejections.models import Fingerprint, Hold, Rejection
from portal.reviews.heads import head_for
from portal.reviews.models import Revision
from portal.workflow import jobs
from portal.workflow.errors import NotAllowed, checked_text
from portal.workflow.preconditions import MAX_PROSE, lock, require_may_manage


def fingerprint_of(revision: Revision) -> Fingerprint:
    if found := Fingerprint.objects.filter(revision=revision).first():
        return found
    manifest = revision.manifest
    code = fingerprint.of(revision.submission.files, list(manifest.entries.values()))
    # Stored fingerprints were made without these keys, and must still match.
    unused = {key for key in ("takes_out", "without", "aligned") if not getattr(manifest.envelope, key)}
    declared = manifest.envelope.model_dump(exclude=unused)
    envelope = {key: sorted(each) if isinstance(each, tuple) else each for key, each in declared.items()}
    reference = manifest.reference and manifest.reference.model_dump(exclude={"entry", "inputs"})
    trial = [code.digest, reference or manifest.operator, manifest.claim.target, manifest.claim.kind, envelope]
    trial += [manifest.case.digest] if manifest.case else []
    trial += [part.model_dump(mode="json", include={"operator", "envelope"}) for part in manifest.parts[1:]]
    if isinstance(manifest, PatchManifest):
        trial.append(manifest.patch.model_dump(include={"kernels", "replaces"}))
        trial += [manifest.patch.base, manifest.patch.library] if revision.has_own_base else []
    digest = hashlib.sha256(json.dumps(trial, sort_keys=True).encode()).hexdigest()
    values = {"code": code.digest, "sketch": code.sketch, "trial": digest}
    return Fingerprint.objects.get_or_create(revision=revision, defaults=values)[0]


def earlier_rejection(revision: Revision) -> Rejection | None:
    """Find the rejection that a run of the revision would only repeat.

    A rejection at `manifest` does not count, since it is about the claim, which may have changed.
    """
    same = Rejection.objects.filter(revision__fingerprint__trial=fingerprint_of(revision).trial, stands=True)
    same = same.filter(head=head_for(revision).name).exclude(revision=revision).exclude(rung="manifest")
    return same.order_by("pk").first()


def update(revision: Revision) -> None:
    """Hold or release the revision's queued GPU jobs. A job on a CPU is cheap, and runs regardless."""
    rejection, waiting = earlier_rejection(revision), _waiting().filter(revision=revision)
    if not waiting.exists() or Hold.objects.filter(revision=revision, released_by__isnull=False).exists():
        return
    if rejection:
        Hold.objects.update_or_create(revision=revision, defaults={"rejection": rejection})
    else:
        Hold.objects.filter(revision=revision).delete()
    jobs.hold(waiting, bool(rejection))


def update_copies_of(revision: Revision) -> None:
    """Update the holds on copies of the revision, which may have been queued before its verdict came."""
    _update_each(_waiting().filter(revision__fingerprint__trial=fingerprint_of(revision).trial))


def update_all() -> None:
    """Update every hold, as is needed after a head has moved."""
    _update_each(_waiting().filter(is_held=True))


def is_held(revision: Revision) -> bool:
    return _waiting().filter(revision=revision, is_held=True).exists()


@transaction.atomic
def run_anyway(revision: Revision, user: User, reason: str) -> None:
    require_may_manage(revision.review, user, "run it anyway")
    reason = checked_text(reason, "reason", MAX_PROSE, required=True)
    lock(revision.review)
    if not is_held(revision):
        raise NotAllowed("This revision is not being held.")
    Hold.objects.filter(revision=revision).update(reason=reason, released_by=user)
    jobs.hold(revision.jobs.all(), False)
    text = f"lifted the hold on review {revision.review_id}, revision {revision.number}"
    log.record(log.Kind.DECISION, text, by=user, detail=reason, path=revision.get_absolute_url())


def _waiting() -> QuerySet[Job]:
    return Job.objects.filter(state=Job.State.QUEUED, is_recheck=False).exclude(hardware=CPU.kind)


def _update_each(waiting: QuerySet[Job]) -> None:
    for revision in Revision.objects.filter(pk__in=waiting.values("revision")):
        update(revision)
