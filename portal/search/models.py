"""An inverted index in ordinary tables. All of it is derived, and can be rebuilt."""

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

    kind = models.CharField(max_length=16, choices=Kind)
    key = models.CharField(max_length=100)
    """An id, or an article's slug."""
    version = models.CharField(max_length=32)
    review_id = models.BigIntegerField(null=True)
    """Of the documents of one review, a search shows the best."""
    rejection = models.OneToOneField(Rejection, models.CASCADE, null=True, related_name="document")
    date = models.DateField(null=True)
    day = models.GeneratedField(
        expression=Coalesce("date", datetime.date.min), output_field=models.DateField(), db_persist=True
    )
    """To sort by. The databases put nulls at opposite ends of an index."""
    title = models.CharField(max_length=200)
    url = models.CharField(max_length=200)
    operators = models.JSONField()
    text = models.TextField()
    words = models.TextField()
    """Those of the title and the text, with a space on both sides of each, for phrases."""

    class Meta:
        constraints = [models.UniqueConstraint(fields=["kind", "key"], name="one_document_a_thing")]
        indexes = [
            models.Index(fields=["date", "id"], name="document_date"),
            models.Index(fields=["day", "id"], name="document_day"),
            models.Index(fields=["kind", "version", "key"], name="document_version"),
        ]

    def __str__(self) -> str:
        return f"{self.kind} {self.key}"


class Posting(models.Model):
    """A term in a document. Facets such as "hardware:h100" are terms too."""

    term = models.CharField(max_length=64)
    document = models.ForeignKey(Document, models.CASCADE, related_name="postings")
    weight = models.SmallIntegerField()
    """Whole numbers add up alike in every database."""

    class Meta:
        indexes = [
            models.Index(fields=["term", "document", "weight"], name="posting_lookup"),
            models.Index(fields=["term", "weight", "document"], name="posting_heaviest"),
        ]

    def __str__(self) -> str:
        return self.term


class Frequency(models.Model):
    """How many documents had a common term when they were last counted."""

    term = models.CharField(max_length=64, primary_key=True)
    documents = models.PositiveIntegerField()

    class Meta:
        verbose_name_plural = "frequencies"

    def __str__(self) -> str:
        return self.term


class Word(models.Model):
    """What a typo can be corrected to."""

    text = models.CharField(max_length=64, primary_key=True)

    def __str__(self) -> str:
        return self.text
