"""Empties the outbox, with one thread for each receiver, so that a dead receiver holds up no other."""

import logging
from collections.abc import Callable
from functools import partial
from threading import Thread

from django.db import connection

from portal.notifications import mail, webhooks
from portal.notifications.models import Delivery, Email, Webhook

logger = logging.getLogger(__name__)

_threads: dict[str, Thread] = {}


def start_due() -> None:
    """Start a thread for each receiver that has messages waiting, and return without waiting for them."""
    if Email.objects.filter(state=Email.State.WAITING).exists():
        _start("mail", mail.send_due)
    for webhook in Webhook.objects.filter(deliveries__state=Delivery.State.WAITING).distinct():
        _start(f"webhook {webhook.pk}", partial(webhooks.send_due, webhook))


def _start(receiver: str, send: Callable[[], None]) -> None:
    def run() -> None:
        try:
            send()
        except Exception:
            logger.exception("Sending by %s failed, and will be tried again.", receiver)
        finally:
            connection.close()

    if receiver not in _threads or not _threads[receiver].is_alive():
        _threads[receiver] = Thread(target=run, name=receiver, daemon=True)
        _threads[receiver].start()
