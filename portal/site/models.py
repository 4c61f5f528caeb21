from django.db import models


class Presence(models.Model):
    """The table's one row says when the portal was last seen serving, and from which home."""

    home = models.CharField(max_length=32)
    seen_at = models.DateTimeField()

    def __str__(self) -> str:
        return f"{self.home} at {self.seen_at}"


class Receipt(models.Model):
    """The answer to the form that a browser sent last, for a repeat of that request. See `forms/once.py`."""

    key = models.CharField(max_length=64, primary_key=True)
    browser = models.CharField(max_length=64, db_index=True)
    sealed = models.TextField()
    created_at = models.DateTimeField()

    def __str__(self) -> str:
        return f"Receipt of {self.created_at}"
