"""Whether the portal can work, and what to say when it cannot."""

import errno
import shutil
import sys

from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string

from portal.jobs.models import Job

DISK_FULL = "The portal's disk is full, so this was not saved. Try again once an administrator has freed some space."
NO_DATABASE = "The portal cannot reach its database. Try again in a moment."
_BROKE = "Something went wrong in the portal. Its log has the cause."
_LEAST_FREE_BYTES = 2**20
_ANSWERS = {DISK_FULL: (507, "disk_full"), NO_DATABASE: (503, "unavailable"), _BROKE: (500, "server_error")}


@login_not_required
def healthz(request: HttpRequest) -> HttpResponse:
    """200 once the database answers and has its tables."""
    Job.objects.exists()
    return HttpResponse("ok\n", content_type="text/plain")


def diagnose(error: BaseException | None) -> str:
    """What is wrong with the machine, if that is the cause."""
    if isinstance(error, OSError):
        return DISK_FULL if error.errno in (errno.ENOSPC, errno.EDQUOT) else ""
    if not isinstance(error, OperationalError | InterfaceError):
        return ""
    # SQLite may call it an I/O error, or a file that it cannot open.
    is_full = shutil.disk_usage(settings.HOME).free < _LEAST_FREE_BYTES
    return DISK_FULL if is_full or "disk is full" in str(error) or "No space left" in str(error) else NO_DATABASE


def server_error(request: HttpRequest) -> HttpResponse:
    """Django calls this while it handles the exception. It must not touch the database."""
    problem = diagnose(sys.exception()) or _BROKE
    status, code = _ANSWERS[problem]
    if request.path.startswith("/api/"):
        return JsonResponse({"error": problem, "code": code, "problems": {}}, status=status)
    return HttpResponse(render_to_string("unavailable.html", {"problem": problem}), status=status)
