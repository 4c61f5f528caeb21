"""Sends each queued message at least once, with exponential backoff after a failure."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any, TypeVar

from django.db.models import QuerySet
from django.utils import timezone

from portal.notifications.models import Outgoing
from runner.system.records import printable

MAX_TRIES = 80
"""With the pauses below, a message is given up after about three days."""
_FIRST_PAUSE, _LONGEST_PAUSE = 10, 3600
_BATCH = 50

Message = TypeVar("Message", bound=Outgoing)


class Undelivered(Exception):
    """The receiver turned this message down."""


class Unreachable(Undelivered):
    """The receiver did not answer, so its other messages need not be tried now."""


def drain(messages: QuerySet[Message], send: Callable[[Message], str]) -> None:
    """Send those of `messages` that are due. All of them must be for one receiver."""
    due = messages.filter(state=Outgoing.State.WAITING, due_at__lte=timezone.now())
    for message in due.order_by("pk")[:_BATCH]:
        row, tries = messages.filter(pk=message.pk), message.tries + 1
        pause = timedelta(seconds=min(_FIRST_PAUSE * 2**message.tries, _LONGEST_PAUSE))
        # Booking the next try claims this one, and leaves it due again should this process die.
        if not row.filter(tries=message.tries).update(tries=tries, due_at=timezone.now() + pause):
            continue
        try:
            row.update(state=Outgoing.State.DELIVERED, result=send(message))
        except Undelivered as error:
            state = Outgoing.State.WAITING if tries < MAX_TRIES else Outgoing.State.FAILED
            row.update(state=state, result=printable(str(error))[:300])
            if isinstance(error, Unreachable):
                due.update(due_at=timezone.now() + pause)
                return


def send_again(messages: QuerySet[Any]) -> None:
    messages.update(state=Outgoing.State.WAITING, tries=0, due_at=timezone.now())
