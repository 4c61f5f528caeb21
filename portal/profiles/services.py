"""The functions that make every change to a profile."""

import time
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from django.contrib.auth.models import User
from django.core.files.storage import FileSystemStorage
from django.core.files.uploadedfile import UploadedFile
from django.db import transaction
from django.db.models import F, QuerySet

from portal.audit.log import Kind, record
from portal.profiles.models import Assignment, Profile
from runner import profiles
from runner.profiles.assessment import assess
from runner.profiles.assignments import NO_OPERATOR
from runner.results.breakdown import StepBreakdown
from runner.system.records import printable

MAX_UPLOAD_BYTES = 2 * 2**30
MAX_CRASHES = 3
INLINE_BYTES = 2**20
INLINE_CHARACTERS = 4 * 2**20
"""A gzip may unpack to a thousand times its size."""
INLINE_SECONDS = 2


class _InlineTimeout(Exception):
    pass


def upload(file: "UploadedFile[bytes]", owner: User, title: str = "", target: str = "") -> Profile:
    """Save a profile. A small file is read at once, and may raise ProfileError. Any other waits for the reader."""
    profile = Profile(owner=owner, title=printable(title or file.name or "")[:200], target=target, size=file.size or 0)
    deadline = time.monotonic() + INLINE_SECONDS

    def watch(fraction: float) -> None:
        if time.monotonic() > deadline:
            raise _InlineTimeout

    try:
        FileSystemStorage(profile.path.parent).save(profile.path.name, file)
        if profile.size <= INLINE_BYTES and profiles.is_within(profile.path, INLINE_CHARACTERS):
            with suppress(_InlineTimeout):
                for name, value in _finished_fields(profiles.read(profile.path, watch)).items():
                    setattr(profile, name, value)
        profile.save()
    finally:
        if profile.pk is None or profile.state != Profile.State.READING:
            profile.path.unlink(missing_ok=True)
    return profile


def record_progress(profile: Profile, percent: int) -> bool:
    """Record how far the reader has come. Returns False once the profile has been deleted."""
    return bool(_unread(profile).update(percent=percent))


def finish(profile: Profile, breakdown: StepBreakdown) -> None:
    _unread(profile).update(**_finished_fields(breakdown))
    profile.path.unlink(missing_ok=True)


def fail(profile: Profile, problem: str) -> None:
    _unread(profile).update(state=Profile.State.FAILED, problem=printable(problem))
    profile.path.unlink(missing_ok=True)


def record_crash(profile: Profile) -> None:
    """Count a crash of the reader. It may have been killed along with the portal, so it gets further tries."""
    _unread(profile).update(crashes=F("crashes") + 1, percent=0)
    if profile.crashes + 1 >= MAX_CRASHES:
        fail(profile, f"The reader stopped {MAX_CRASHES} times on this file. The portal's log says why.")


@transaction.atomic
def assign(profile: Profile, places: Collection[int], operator: str, by: User) -> None:
    """Assign the kernels at these places in the breakdown's list. Doing so twice changes nothing."""
    _lock(profile)
    same = profile.assignments.filter(operator=operator).values_list("kernel", flat=True)
    if changed := sorted(set(places) - set(same)):
        profile.assignments.filter(kernel__in=changed).delete()
        Assignment.objects.bulk_create(
            Assignment(profile=profile, kernel=place, operator=operator, by=by) for place in changed
        )
        _record(profile, changed, "assigned", f" to {'no operator' if operator == NO_OPERATOR else operator}", by)


@transaction.atomic
def unassign(profile: Profile, places: Collection[int], by: User) -> None:
    """Give these kernels back the operators that Headroom found for them."""
    _lock(profile)
    assigned = profile.assignments.filter(kernel__in=places)
    if changed := list(assigned.values_list("kernel", flat=True)):
        assigned.delete()
        _record(profile, changed, "undid the assignment of", "", by)


def delete(profile: Profile) -> None:
    profile.delete()
    profile.path.unlink(missing_ok=True)


def _lock(profile: Profile) -> None:
    Profile.objects.select_for_update().only("pk").get(pk=profile.pk)


def _record(profile: Profile, places: list[int], verb: str, rest: str, by: User) -> None:
    Profile.objects.filter(pk=profile.pk).update(answer=profile.assess().summary)
    text = f"{verb} {len(places):,} kernel{'s' * (len(places) > 1)} of the profile “{profile}”{rest}"
    names = "\n".join(profile.breakdown.kernels[place].name[:240] for place in places)
    record(Kind.DATA, text, by=by, detail=names, path=profile.get_absolute_url())


def _unread(profile: Profile) -> QuerySet[Profile]:
    return Profile.objects.filter(pk=profile.pk, state=Profile.State.READING)


def _finished_fields(breakdown: StepBreakdown) -> dict[str, Any]:
    answer = assess(breakdown).summary
    return {"state": Profile.State.READ, "percent": 100, "answer": answer, "data": breakdown.model_dump(mode="json")}
