from django.db import models

from portal.reviews.models import Revision


class Figures(models.Model):
    """A revision's numbers for the insights page, copied so that its claim and evidence need no parsing again."""

    revision = models.OneToOneField(Revision, models.CASCADE, primary_key=True, related_name="figures")
    claimed = models.FloatField(null=True)
    """The claimed ceiling."""
    measured = models.FloatField(null=True)
    """The served gain, or the measured ceiling of a revision that was never served."""
    low = models.FloatField(null=True)
    high = models.FloatField(null=True)
    was_served = models.BooleanField()

    gpu_seconds = models.FloatField(null=True)
    """The GPU time of all its attempts. It is None on a CPU target."""
    climb_seconds = models.FloatField(null=True)
    """The GPU time of its shortest run through every rung."""

    class Meta:
        verbose_name_plural = "figures"

    def __str__(self) -> str:
        return f"Figures of {self.revision}"
