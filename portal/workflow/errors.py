"""The exceptions by which a change is refused, and the common checks that raise them."""

from collections.abc import Mapping, Sequence

from django.contrib.auth.models import AnonymousUser, User

from portal.core.edits import Conflict, Seen, conflicts
from portal.people.roles import Role, has_role


class NotAllowed(Exception):
    """A change was refused. The message tells the person who asked why."""


class Forbidden(NotAllowed):
    """A change was refused because of who asked. Somebody else could make it."""


class Conflicting(NotAllowed):
    """A change was refused because it would erase a newer one."""

    def __init__(self, found: Sequence[Conflict]) -> None:
        super().__init__("It was changed after you read it. Compare the two, then save again.")
        self.problems = {each.name: each.saved for each in found}


def require_seen(saved: Mapping[str, str], sent: Mapping[str, str], seen: Seen | None) -> None:
    if found := conflicts(saved, sent, seen or {}):
        raise Conflicting(found)


def require(user: User | AnonymousUser, role: Role, action: str) -> None:
    if not has_role(user, role):
        raise Forbidden(f"To {action} you need the {role.name.lower()} role. Ask an administrator for it.")


def require_not_imported(is_imported: bool) -> None:
    if is_imported:
        raise NotAllowed("Imported history cannot be changed or run. To try a kernel here, download it and submit it.")


def checked_text(text: str, name: str, limit: int, *, required: bool = False) -> str:
    """Validate a person's text and return it as it is stored.

    Line ends are normalised first, since a browser counts each as one character and sends two.
    """
    text = text.replace("\r\n", "\n").rstrip().lstrip("\n")
    if required and not text:
        raise NotAllowed(f"Write a {name} first.")
    if len(text) > limit:
        raise NotAllowed(f"A {name} holds at most {limit:,} characters, and this one has {len(text):,}. Shorten it.")
    if "\0" in text:
        raise NotAllowed(f"The {name} holds a NUL character (U+0000). Remove it.")
    if any("\ud800" <= char <= "\udfff" for char in text):
        raise NotAllowed(f"The {name} holds characters that are not text. Remove them.")
    return text
