from django.db import models
from django.utils import timezone


class Entry(models.Model):
    """One line of the audit log.

    Rows are only ever added. They hold names and not foreign keys, so they outlast what they are about.
    """

    class Kind(models.TextChoices):
        DECISION = "decision"
        REVIEW = "review"
        COMMENT = "comment"
        ACCOUNT = "account"
        SIGN_IN = "sign_in", "Sign-in"
        INVITATION = "invitation"
        TOKEN = "token"
        WEBHOOK = "webhook"
        RUNNER = "runner"
        DATA = "data"

    kind = models.CharField(max_length=16, choices=Kind)
    actor = models.CharField(max_length=150, blank=True)
    """The user's name. It is empty for a visitor, and for a command on the portal's machine."""
    address = models.CharField(max_length=64, blank=True)
    """The client's IP address. It is empty for a command."""
    text = models.TextField()
    """The action, worded to follow the actor's name."""
    detail = models.TextField(blank=True)
    path = models.CharField(max_length=200, blank=True)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["-pk"]
        indexes = [models.Index(fields=["kind", "id"]), models.Index(fields=["actor", "id"])]
        verbose_name_plural = "entries"

    def __str__(self) -> str:
        return f"{self.actor or ('A visitor' if self.address else 'A command')} {self.text}"


COLUMNS = ["id", "created_at", "kind", "actor", "address", "text", "detail", "path"]
LOOKUPS = {"kind": "kind", "actor": "actor", "since": "created_at__date__gte", "until": "created_at__date__lte"}
