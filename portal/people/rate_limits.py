"""Counts requests against rate limits. The counts are in the database, so all web processes share them."""

import hashlib
from dataclasses import dataclass
from datetime import timedelta
from math import ceil

from django.db import transaction
from django.db.models import F
from django.utils import timezone

from portal.people.models import Tally


class RateLimitExceeded(Exception):
    """A rate limit was exceeded. The message says which, and how long to wait."""

    def __init__(self, rate: "RateLimit", seconds: int, *, is_first: bool) -> None:
        wait = ceil(seconds / 60)
        super().__init__(
            f"The limit is {rate.limit:,} {rate.label} in {rate.minutes} minutes. "
            f"Try again in {wait} minute{'s' * (wait != 1)}."
        )
        self.seconds, self.is_first = seconds, is_first


@dataclass(frozen=True)
class RateLimit:
    """At most `limit` requests by `subject` in a fixed window, which starts with the first request counted."""

    limit: int
    label: str
    minutes: int
    subject: str

    def count(self) -> None:
        """Count one request, and raise RateLimitExceeded if it is over the limit."""
        now = timezone.now()
        with transaction.atomic():
            fresh = {"ends_at": now + timedelta(minutes=self.minutes)}
            tally, is_new = Tally.objects.select_for_update().get_or_create(key=self._key, defaults=fresh)
            if tally.ends_at <= now:
                tally.count, tally.ends_at = 0, fresh["ends_at"]
            tally.count += 1
            tally.save()
        if is_new:
            Tally.objects.filter(ends_at__lte=now).delete()
        if tally.count > self.limit:
            raise RateLimitExceeded(
                self, ceil((tally.ends_at - now).total_seconds()), is_first=tally.count == self.limit + 1
            )

    def refund(self) -> None:
        Tally.objects.filter(key=self._key, count__gt=0).update(count=F("count") - 1)

    def reset(self) -> None:
        Tally.objects.filter(key=self._key).delete()

    @property
    def _key(self) -> str:
        """Hash the limit's label and subject, since what was typed as a user name may be a password."""
        return hashlib.sha256(ascii((self.label, self.subject)).encode()).hexdigest()
