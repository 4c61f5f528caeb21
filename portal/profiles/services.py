"""Every change to a profile."""

import time
from contextlib import suppress
from typing import Any

from django.contrib.auth.models import User
from django.core.files.storage import FileSystemStorage
from django.core.files.uploadedfile import UploadedFile
from django.db.models import F, QuerySet

from portal.profiles.models import Profile
from runner import profiles
from runner.profiles import answer
from runner.results.breakdown import StepBreakdown
from runner.system.records import printable

MAX_UPLOAD_BYTES = 2 * 2**30
MAX_CRASHES = 3
INLINE_BYTES = 2**20
INLINE_SECONDS = 2


class _TakesLong(Exception):
    pass


def upload(file: "UploadedFile[bytes]", owner: User, title: str = "", target: str = "") -> Profile:
    """A small file is read at once, and raises ProfileError. Any other waits for the reader."""
    profile = Profile(owner=owner, title=printable(title or file.name or "")[:200], target=target, size=file.size or 0)
    deadline = time.monotonic() + INLINE_SECONDS

    def watch(fraction: float) -> None:
        if time.monotonic() > deadline:
            raise _TakesLong

    try:
        FileSystemStorage(profile.path.parent).save(profile.path.name, file)
        if profile.size <= INLINE_BYTES:
            with suppress(_TakesLong):
                for name, value in _read(profiles.read(profile.path, watch)).items():
                    setattr(profile, name, value)
        profile.save()
    finally:
        if profile.pk is None or profile.state != Profile.State.READING:
            profile.path.unlink(missing_ok=True)
    return profile


def advance(profile: Profile, percent: int) -> bool:
    """False once the profile has been deleted."""
    return bool(_unread(profile).update(percent=percent))


def finish(profile: Profile, breakdown: StepBreakdown) -> None:
    _unread(profile).update(**_read(breakdown))
    profile.path.unlink(missing_ok=True)


def fail(profile: Profile, problem: str) -> None:
    _unread(profile).update(state=Profile.State.FAILED, problem=printable(problem))
    profile.path.unlink(missing_ok=True)


def crash(profile: Profile) -> None:
    """The reader may have been killed along with the portal, so it gets further tries."""
    _unread(profile).update(crashes=F("crashes") + 1, percent=0)
    if profile.crashes + 1 >= MAX_CRASHES:
        fail(profile, f"The reader stopped {MAX_CRASHES} times on this file. The portal's log says why.")


def delete(profile: Profile) -> None:
    profile.delete()
    profile.path.unlink(missing_ok=True)


def _unread(profile: Profile) -> QuerySet[Profile]:
    return Profile.objects.filter(pk=profile.pk, state=Profile.State.READING)


def _read(breakdown: StepBreakdown) -> dict[str, Any]:
    reason = answer.is_kernel_problem(breakdown.phases).reason
    return {"state": Profile.State.READ, "percent": 100, "answer": reason, "data": breakdown.model_dump(mode="json")}
