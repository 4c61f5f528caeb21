"""Sends events as signed JSON, in the format of the Standard Webhooks specification."""

import base64
import hmac
import json
import time
from collections.abc import Mapping
from typing import Any

import httpx
from django.utils import timezone

from portal.audit import log
from portal.core.links import absolute
from portal.notifications import outbox
from portal.notifications.models import Delivery, Webhook
from portal.reviews.models import Event, Revision

_TIMEOUT_SECONDS = 10
_REVIEW_FIELDS = ("id", "title", "operator", "state", "is_reverted", "pull_request")


def queue_event(event: Event, **_: object) -> None:
    review, revision = event.review, event.revision
    for webhook in Webhook.objects.all():
        if not webhook.kinds or event.kind in webhook.kinds:
            about = {name: getattr(review, name) for name in _REVIEW_FIELDS}
            data = {
                "event": event.pk,
                "actor": event.actor.username if event.actor else None,
                "review": about | {"url": absolute(review.get_absolute_url())},
                "revision": _revision_fields(revision) if revision else None,
                "details": event.data,
            }
            _queue(webhook, f"review.{event.kind}", data)


def ping(webhook: Webhook) -> Delivery:
    log.record(log.Kind.WEBHOOK, f"pinged webhook {webhook.pk}")
    return _queue(webhook, "ping", {})


def send_due(webhook: Webhook) -> None:
    outbox.drain(webhook.deliveries.all(), _send, f"webhook-{webhook.pk}")


def _revision_fields(revision: Revision) -> dict[str, Any]:
    """Read the revision's fields from the database, since the event may come with evidence that changed them."""
    return dict(Revision.objects.values("number", "verdict", "unchecked", "gain", "baseline").get(pk=revision.pk))


def _queue(webhook: Webhook, kind: str, data: Mapping[str, Any]) -> Delivery:
    body = json.dumps({"type": kind, "timestamp": timezone.now().isoformat(), "data": data})
    return webhook.deliveries.create(type=kind, body=body)


def _send(delivery: Delivery) -> str:
    webhook, timestamp = delivery.webhook, str(int(time.time()))
    key = base64.b64decode(webhook.secret.removeprefix("whsec_"))
    signature = hmac.digest(key, f"{delivery.uuid}.{timestamp}.{delivery.body}".encode(), "sha256")
    headers = {
        "Content-Type": "application/json",
        "User-Agent": "Headroom",
        "Webhook-Id": str(delivery.uuid),
        "Webhook-Timestamp": timestamp,
        "Webhook-Signature": f"v1,{base64.b64encode(signature).decode()}",
    }
    try:
        with (
            httpx.Client(timeout=_TIMEOUT_SECONDS, follow_redirects=False, trust_env=False) as http,
            http.stream("POST", webhook.url, content=delivery.body, headers=headers) as response,
        ):
            result = f"HTTP {response.status_code}"  # The body is never read, however long it is.
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        raise outbox.Unreachable(f"{type(error).__name__}: {error}") from error
    if not response.is_success:
        raise outbox.Undelivered(f"{result}. Redirects are not followed." if response.is_redirect else result)
    return result
