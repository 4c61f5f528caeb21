from django.db import models

from portal.reviews.models import Revision


class Figures(models.Model):
    """What insights add up, copied from a revision's claim and evidence so that neither has to be parsed again."""

    revision = models.OneToOneField(Revision, models.CASCADE, primary_key=True, related_name="figures")
    claimed = models.FloatField(null=True)
    """The claimed ceiling."""
    measured = models.FloatField(null=True)
    """The served gain, or the measured ceiling of a revision that was never served."""
    low = models.FloatField(null=True)
    high = models.FloatField(null=True)
    was_served = models.BooleanField()

    gpu_seconds = models.FloatField(null=True)
    """Over all its attempts. None on a CPU target."""
    climb_seconds = models.FloatField(null=True)
    """Of its shortest attempt that ran every rung on the GPU."""

    class Meta:
        verbose_name_plural = "figures"

    def __str__(self) -> str:
        return f"Figures of {self.revision}"
