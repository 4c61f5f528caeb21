"""Sends each queued message at least once, with exponential backoff after a failure."""

import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any, TypeVar

from django.db.models import QuerySet
from django.utils import timezone

from portal.audit import log
from portal.core import locks
from portal.notifications.models import Email, Outgoing
from runner.system.records import printable

MAX_TRIES = 80
"""With the pauses below, a message is given up after about three days."""
_FIRST_PAUSE, _LONGEST_PAUSE = 10, 3600
_BATCH, _BATCH_SECONDS = 50, 10
"""A task sends no more than this, so that slow receivers cannot keep a worker to themselves."""

Message = TypeVar("Message", bound=Outgoing)


class Undelivered(Exception):
    """The receiver turned this message down."""


class Unreachable(Undelivered):
    """The receiver did not answer, so its other messages need not be tried now."""


def due(messages: QuerySet[Message]) -> QuerySet[Message]:
    return messages.filter(state=Outgoing.State.WAITING, due_at__lte=timezone.now())


def drain(messages: QuerySet[Message], send: Callable[[Message], str], receiver: str) -> None:
    """Send those of one receiver's `messages` that are due, in order. If another task is at it, leave them to that."""
    with locks.exclusive(receiver, wait=False) as is_mine:
        if is_mine:
            _send_batch(messages, send)


def send_again(messages: QuerySet[Any]) -> None:
    if count := messages.update(state=Outgoing.State.WAITING, tries=0, due_at=timezone.now()):
        kind, noun = (log.Kind.DATA, "e-mail") if messages.model is Email else (log.Kind.WEBHOOK, "webhook message")
        log.record(kind, f"had {count} {noun}{'s' * (count != 1)} sent again")


def _send_batch(messages: QuerySet[Message], send: Callable[[Message], str]) -> None:
    waiting, deadline = due(messages), time.monotonic() + _BATCH_SECONDS
    for message in waiting.order_by("pk")[:_BATCH]:
        if time.monotonic() > deadline:
            return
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
                waiting.update(due_at=timezone.now() + pause)
                return
