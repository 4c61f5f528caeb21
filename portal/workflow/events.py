"""Writes a review's timeline, and tells the layers above of each event."""

from typing import Any

from django.contrib.auth.models import User
from django.dispatch import Signal

from portal.reviews.models import Event, Review, Revision
from portal.workflow.errors import require_not_imported

event_recorded = Signal()
"""Sent with `event`, inside the transaction of the change and after its rows are written."""


def record(kind: Event.Kind, about: Review | Revision, actor: User | None, **data: Any) -> Event:
    """Store an event and send `event_recorded`. Receivers get the review and revision as the database has them now."""
    require_not_imported(about.is_imported)  # Raising rolls back the change, whichever function made it.
    review, revision = (about.pk, None) if isinstance(about, Review) else (about.review_id, about.pk)
    event = Event.objects.create(kind=kind, review_id=review, revision_id=revision, actor=actor, data=data)
    event_recorded.send(Event, event=event)
    return event
