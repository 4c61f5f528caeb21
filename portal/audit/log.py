"""Writes entries to the audit log, in the transaction of the change that they are about."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from django.contrib.auth.models import AbstractBaseUser
from django.http import HttpRequest, HttpResponse

from portal.audit.models import Entry

Kind = Entry.Kind
Handler = Callable[[HttpRequest], HttpResponse]

_request = ContextVar[HttpRequest | None]("request", default=None)
_is_muted = ContextVar("is_muted", default=False)


def remember_request(get_response: Handler) -> Handler:
    """Keep the current request, so that any change, even under /admin/, is attributed to whoever asked for it."""

    def middleware(request: HttpRequest) -> HttpResponse:
        before = _request.set(request)
        try:
            return get_response(request)
        finally:
            _request.reset(before)

    return middleware


@contextmanager
def muted() -> Iterator[None]:
    """Leave out the entries for the parts of a change that has one entry of its own, such as an import's accounts."""
    before = _is_muted.set(True)
    try:
        yield
    finally:
        _is_muted.reset(before)


def record(kind: Kind, text: str, *, by: AbstractBaseUser | None = None, detail: str = "", path: str = "") -> None:
    """Add an entry, by default in the name of the current request's user. Never pass it a secret."""
    if _is_muted.get():
        return
    request = _request.get()
    actor = by or (request.user if request else None)
    Entry.objects.create(
        kind=kind,
        actor=actor.get_username() if actor else "",
        address=request.META.get("REMOTE_ADDR", "")[:64] if request else "",
        text=text,
        detail=detail,
        path=path,
    )
