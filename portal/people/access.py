"""Refuses requests from those who lack a role."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.contrib.auth.decorators import login_required
from django.contrib.auth.models import AnonymousUser, User
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponseBase

from portal.people.roles import Role, has_role

View = Callable[..., HttpResponseBase]


class SignedInRequest(HttpRequest):
    """The type of the request in a view behind `role_required`, whose user is never anonymous."""

    user: User


def require(user: User | AnonymousUser, role: Role) -> None:
    if not has_role(user, role):
        raise PermissionDenied(f"This needs the role of {role.label.lower()}. Ask an administrator for it.")


def role_required(role: Role) -> Callable[[View], View]:
    def decorate(view: View) -> View:
        @login_required
        @wraps(view)
        def guarded(request: HttpRequest, **arguments: Any) -> HttpResponseBase:
            require(request.user, role)
            return view(request, **arguments)

        return guarded

    return decorate
