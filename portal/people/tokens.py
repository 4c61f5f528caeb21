"""Makes and checks personal tokens. Only a hash of each is stored."""

import hashlib
import secrets
from datetime import timedelta

from django.contrib.auth.models import User
from django.http import HttpRequest
from django.utils import timezone

from portal.people.models import Token

MAX_DAYS = 3650
_PREFIX = "hr_"  # A fixed prefix lets scanners recognise a leaked token.


def digest(secret: str) -> str:
    """Hash a secret for storage. With 256 random bits it needs no salt or stretching."""
    return hashlib.sha256(secret.encode()).hexdigest()


def create(user: User, name: str, days: int | None = None) -> tuple[Token, str]:
    secret = _PREFIX + secrets.token_urlsafe(32)
    expires_at = timezone.now() + timedelta(days=days) if days else None
    return user.tokens.create(name=name, digest=digest(secret), expires_at=expires_at), secret


def sent_with(request: HttpRequest) -> str:
    scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else ""


def owner_of(secret: str) -> User | None:
    token = Token.objects.filter(digest=digest(secret), user__is_active=True).select_related("user__person").first()
    if token is None or token.has_expired:
        return None
    now = timezone.now()
    if token.used_at is None or now - token.used_at > timedelta(minutes=1):  # Do not write on every poll.
        Token.objects.filter(pk=token.pk).update(used_at=now)
    return token.user
