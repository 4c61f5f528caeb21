from django.conf import settings
from django.http import HttpRequest

from portal.core import local


def absolute(path: str, request: HttpRequest | None = None) -> str:
    """Return the full URL of a path, for use in an e-mail, a pull request or another program."""
    if settings.PUBLIC_URL:
        return f"{settings.PUBLIC_URL}{path}"
    if request:
        return request.build_absolute_uri(path)
    portal = local.last_published()
    return f"{portal.url if portal else ''}{path}"
