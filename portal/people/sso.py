"""Single sign-on by OpenID Connect. Authlib checks the state, the nonce and the ID token; this finds the account."""

import re
from collections.abc import Mapping
from itertools import chain, count
from typing import Any

from authlib.integrations.django_client import OAuth
from django.conf import settings
from django.contrib.auth.models import User
from django.db import transaction

from portal.people import accounts
from portal.people.models import Identity
from portal.people.roles import Role


class Refused(Exception):
    """The identity may not sign in. The message says what to do next."""


def provider() -> Any:
    return OAuth().register(
        "sso",
        client_id=settings.OIDC_CLIENT_ID,
        client_secret=settings.OIDC_CLIENT_SECRET,
        server_metadata_url=f"{settings.OIDC_ISSUER.rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={"scope": "openid email profile", "code_challenge_method": "S256", "default_timeout": 10},
    )


def connect(user: User, claims: Mapping[str, Any]) -> None:
    """Let somebody who is signed in use single sign-on from now on."""
    if Identity.objects.get_or_create(**_key(claims), defaults={"user": user})[0].user != user:
        raise Refused("That identity belongs to another account here. Sign out to use it.")


@transaction.atomic
def account_for(claims: Mapping[str, Any]) -> User:
    """Return the identity's account, making one at the first sign-in.

    A matching e-mail address never leads into an existing account, since the portal does not verify the addresses that
    people type.
    """
    if identity := Identity.objects.filter(**_key(claims)).first():
        if not identity.user.is_active:
            raise Refused("Your account is deactivated. Ask an administrator.")
        return identity.user
    email = str(claims.get("email") or "") if claims.get("email_verified") is True else ""
    if settings.OIDC_DOMAINS and email.rpartition("@")[2].lower() not in settings.OIDC_DOMAINS:
        raise Refused("Your provider gave no verified address that this portal admits. Ask for an invitation.")
    if email and User.objects.filter(email__iexact=email).exists():
        raise Refused("An account already has your address. Sign in to it, then connect single sign-on in Settings.")
    user = User.objects.create_user(_free_name(str(claims.get("preferred_username") or email)), email)
    accounts.set_role(user, Role[settings.OIDC_ROLE.upper()])
    connect(user, claims)
    return user


def _key(claims: Mapping[str, Any]) -> dict[str, Any]:
    return {"issuer": claims["iss"], "subject": claims["sub"]}


def _free_name(wish: str) -> str:
    stem = re.sub(r"[^\w.+-]", "", wish.partition("@")[0], flags=re.ASCII)[:100] or "person"
    names = chain([stem], (f"{stem}-{number}" for number in count(2)))
    return next(name for name in names if not User.objects.filter(username__iexact=name).exists())
