"""Lets a form that is sent twice, as by a double click, take effect once. The repeat gets the first one's answer.

Django masks the CSRF token anew for each page, so two requests are equal only if they come from one page, unchanged.
The answer may hold a secret, such as a new token. It is stored under a key that only the request itself gives.
"""

import hashlib
import json
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.contrib import messages
from django.db import DatabaseError, InterfaceError
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.middleware.csrf import CSRF_TOKEN_LENGTH
from django.utils import timezone
from django.utils.crypto import salted_hmac
from joserfc import jwe
from joserfc.jwk import OctKey

from portal.core import locks
from portal.people.tokens import digest
from portal.site.forms import stamp
from portal.site.models import Receipt

WINDOW = timedelta(seconds=60)
_MAX_BYTES = 2**20
_STATE = "headroom.once"


@dataclass
class _State:
    held: ExitStack
    secret: bytes = b""
    first: dict[str, Any] | None = None
    """The answer to the request that this one repeats."""


class Once:
    """Middleware that goes outside those that set cookies, so that a repeated sign-in gets the same session."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponseBase]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponseBase:
        with ExitStack() as held:
            state = request.META[_STATE] = _State(held)
            arrived_at, response = timezone.now(), self.get_response(request)
            if state.first:
                for cookie in state.first["cookies"]:
                    response.cookies.load(cookie)
            elif state.secret and isinstance(response, HttpResponse) and _is_final(request, response):
                with suppress(DatabaseError, InterfaceError):  # The change is made, and must not look like a failure.
                    _store(state.secret, request, response, arrived_at)
            return response

    def process_view(self, request: HttpRequest, *view: Any) -> HttpResponse | None:
        if not stamp.is_posted_form(request) or len(request.POST.get(stamp.CSRF_FIELD, "")) != CSRF_TOKEN_LENGTH:
            return None
        state: _State = request.META[_STATE]
        state.secret = _secret_of(request)
        # Beside SQLite each lock is a file, so all forms share sixteen.
        state.held.enter_context(locks.exclusive(f"form-{_key(state.secret)[0]}"))
        state.first = first = _find(state.secret, request)
        return HttpResponse(first["content"], status=first["status"], headers=first["headers"]) if first else None


def remove_expired() -> None:
    Receipt.objects.filter(created_at__lt=timezone.now() - WINDOW).delete()


def _secret_of(request: HttpRequest) -> bytes:
    # An autosave that ends between two clicks changes `seen`.
    sent: list[object] = [request.get_full_path(), [each for each in request.POST.lists() if each[0] != "seen"]]
    for field, uploads in request.FILES.lists():
        for upload in uploads:
            content = hashlib.sha256()
            for chunk in upload.chunks():
                content.update(chunk)
            upload.seek(0)
            sent.append([field, upload.name, content.hexdigest()])
    return salted_hmac("headroom.forms.once", json.dumps(sent), algorithm="sha256").digest()


def _key(secret: bytes) -> str:
    return hashlib.sha256(secret).hexdigest()


def _identity(request: HttpRequest, response: HttpResponse | None = None) -> list[str]:
    """Return the cookies that identify the browser, as it sent them or as they are after `response`."""
    cookies = request.COOKIES | {name: each.value for name, each in (response.cookies if response else {}).items()}
    return [cookies.get(name, "") for name in (settings.SESSION_COOKIE_NAME, settings.CSRF_COOKIE_NAME)]


def _is_final(request: HttpRequest, response: HttpResponse) -> bool:
    """Return False for a refusal, since the same form may succeed at the next try."""
    is_refused = any(message.level == messages.ERROR for message in messages.get_messages(request))
    return response.status_code < 400 and not is_refused and len(response.content) <= _MAX_BYTES


def _store(secret: bytes, request: HttpRequest, response: HttpResponse, arrived_at: datetime) -> None:
    answer = {
        "status": response.status_code,
        "headers": dict(response.items()),
        "cookies": [cookie.OutputString() for cookie in response.cookies.values()],
        "content": response.text,
        "for": [_identity(request), _identity(request, response)],
    }
    sealed = jwe.encrypt_compact({"alg": "dir", "enc": "A256GCM"}, json.dumps(answer), OctKey.import_key(secret))
    browser = digest(json.dumps(_identity(request)))
    # After another form, such as Reopen after Withdraw, the first is meant anew.
    Receipt.objects.filter(browser=browser, created_at__lt=arrived_at).delete()
    values = {"browser": browser, "sealed": sealed, "created_at": timezone.now()}
    Receipt.objects.update_or_create(key=_key(secret), defaults=values)


def _find(secret: bytes, request: HttpRequest) -> dict[str, Any] | None:
    receipt = Receipt.objects.filter(key=_key(secret), created_at__gte=timezone.now() - WINDOW).first()
    if receipt is None:
        return None
    answer: dict[str, Any] = json.loads(jwe.decrypt_compact(receipt.sealed, OctKey.import_key(secret)).plaintext or "")
    return answer if _identity(request) in answer["for"] else None
