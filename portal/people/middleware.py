from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.contrib.auth.middleware import LoginRequiredMiddleware
from django.http import HttpRequest, HttpResponseBase

from portal.people import tokens


class SignInToRead(LoginRequiredMiddleware):
    """On a private portal, require an account for every page. A personal token lets a program read them too."""

    def process_view(
        self, request: HttpRequest, view_func: Callable[..., HttpResponseBase], view_args: Any, view_kwargs: Any
    ) -> HttpResponseBase | None:
        if not settings.IS_PRIVATE or request.path.startswith("/api/runner/"):
            return None
        if request.method in ("GET", "HEAD") and tokens.owner_of(tokens.sent_with(request)):
            return None
        return super().process_view(request, view_func, view_args, view_kwargs)
