"""The documents that search finds. All rows are derived from others, and can be rebuilt."""

import datetime

from django.db import models
from django.db.models.functions import Coalesce

from portal.rejections.models import Rejection


class Document(models.Model):
    class Kind(models.TextChoices):
        REJECTION = "rejection"
        REVIEW = "review"
        COMMENT = "comment"
        ARTICLE = "article"

    TERMS = ("title_terms", "summary_terms", "text_terms")

    kind = models.CharField(max_length=16, choices=Kind)
    key = models.CharField(max_length=100)
    """The id of the rejection, review or comment, or the article's slug."""
    version = models.CharField(max_length=32)
    """A document is indexed again when this is out of date."""
    review_id = models.BigIntegerField(null=True)
    """A search shows only the best of one review's documents."""
    rejection = models.OneToOneField(Rejection, models.CASCADE, null=True, related_name="document")
    date = models.DateField(null=True)
    day = models.GeneratedField(
        expression=Coalesce("date", datetime.date.min), output_field=models.DateField(), db_persist=True
    )
    """The date to sort by. It is never null, because the databases put nulls at opposite ends of an index."""
    title = models.CharField(max_length=200)
    url = models.CharField(max_length=200)
    operators = models.JSONField()
    text = models.TextField()
    words = models.TextField()
    """The unstemmed words of the title and the text, each between spaces, against which a phrase is checked."""

    # The full-text index covers these four. Each holds terms, separated by spaces.
    title_terms = models.TextField(default="")
    summary_terms = models.TextField(default="")
    text_terms = models.TextField(default="")
    tags = models.TextField(default="")
    """The values that filters match, and hashes of the kernel's code."""

    class Meta:
        constraints = [models.UniqueConstraint(fields=["kind", "key"], name="one_document_a_thing")]
        indexes = [
            models.Index(fields=["date", "id"], name="document_date"),
            models.Index(fields=["day", "id"], name="document_day"),
            models.Index(fields=["kind", "day", "id"], name="document_kind_day"),
            models.Index(fields=["kind", "version", "key"], name="document_version"),
        ]

    def __str__(self) -> str:
        return f"{self.kind} {self.key}"


class Word(models.Model):
    """A word that some document has, and that a typo can therefore be corrected to."""

    text = models.CharField(max_length=64, primary_key=True)

    def __str__(self) -> str:
        return self.text
