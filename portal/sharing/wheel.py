"""Serves a head's wheel as a download."""

from django.http import HttpResponse

from portal.reviews.heads import Head
from runner.export.wheel import package_of


def wheel_response(shown: Head) -> HttpResponse:
    """Build a head's wheel and return it as an attachment. Raises NoPackage."""
    package = package_of(shown.content)
    headers = {"Content-Disposition": f'attachment; filename="{package.filename}"'}
    return HttpResponse(package.wheel(), content_type="application/zip", headers=headers)
