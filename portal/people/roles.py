from django.contrib.auth.models import AnonymousUser, User
from django.db import models


class Role(models.IntegerChoices):
    """Each role may do all that those before it may."""

    READER = 1
    SUBMITTER = 2
    REVIEWER = 3
    ADMIN = 4, "Administrator"


def role_of(user: User | AnonymousUser) -> Role | None:
    """Return an account's role, or None for a visitor and for a deactivated account."""
    if not user.is_active:
        return None
    if user.is_superuser:
        return Role.ADMIN
    # An account made without a role, as under /admin/, submits and reviews.
    person = getattr(user, "person", None)
    return Role(person.role) if person else Role.REVIEWER


def has_role(user: User | AnonymousUser, role: Role) -> bool:
    held = role_of(user)
    return held is not None and held >= role
