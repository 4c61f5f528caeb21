from django.conf import settings
from django.core.serializers.json import DjangoJSONEncoder
from django.db import models


class Address(models.Model):
    """The id of a review, comment or rejection that came from outside. It is given the same id when it comes back."""

    collection = models.CharField(max_length=64)
    """The name of the import, or of the field's rejections."""
    model = models.CharField(max_length=64)
    key = models.CharField(max_length=600)
    """Tells the thing from the others of its collection, in a way that a later bundle or release repeats."""
    number = models.BigIntegerField()
    edits = models.JSONField(default=dict, encoder=DjangoJSONEncoder)
    """What this team had changed in a rejection, its pin included, by the name of the field."""

    class Meta:
        constraints = [models.UniqueConstraint(fields=["collection", "model", "key"], name="one_address_a_thing")]
        verbose_name_plural = "addresses"

    def __str__(self) -> str:
        return f"{self.model} {self.number}"


class Upload(models.Model):
    """A bundle that would replace an import, kept while its sender is asked. A page cannot choose the file again."""

    owner = models.OneToOneField(settings.AUTH_USER_MODEL, models.CASCADE, primary_key=True, related_name="+")
    content = models.BinaryField()

    def __str__(self) -> str:
        return f"Upload by {self.owner}"
