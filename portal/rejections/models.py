from django.conf import settings
from django.db import models
from django.urls import reverse
from django.utils import timezone

from portal.reviews.models import Revision
from runner.ladder.rungs import RUNGS


class Cause(models.TextChoices):
    SMALL_SHARE = "small_share", "Small share"
    SMALL_SPEEDUP = "small_speedup", "Small local speedup"
    SLOWER = "slower", "Slower than the head"
    FUSED = "fused", "The engine already fuses this"
    OVERLAPPED = "overlapped", "Overlapped"
    HOST_BOUND = "host_bound", "Host-bound"
    SHAPE_NOT_SERVED = "shape_not_served", "Shape not served"
    GUARD = "guard", "Guard workload regressed"
    LATENCY = "latency", "Latency bar missed"
    WRONG = "wrong", "Wrong result or crash"
    NONDETERMINISTIC = "nondeterministic", "Not deterministic"
    IN_THE_MODEL = "in_the_model", "Fails in the model"
    BUILD = "build", "Does not build"
    NOT_A_KERNEL = "not_a_kernel", "Not the author's kernel"
    CLAIM = "claim", "Claim or envelope unsound"
    UPKEEP = "upkeep", "Not worth its upkeep"
    OUT_OF_SCOPE = "out_of_scope", "Out of scope: a swap of libraries"
    OTHER = "other", "Other"


def rung_choices() -> list[tuple[str, str]]:
    """List the rungs. As a function they stay out of the migrations, so a new rung needs none."""
    return [(rung, rung) for rung in RUNGS]


class Rejection(models.Model):
    """Records that the ladder or a reviewer rejected a revision. A rejection from elsewhere has a link instead."""

    revision = models.OneToOneField(Revision, models.PROTECT, null=True, related_name="rejection")
    link = models.URLField(max_length=500, blank=True)

    title = models.CharField(max_length=200)
    operator = models.CharField(max_length=128, db_index=True)
    hypothesis = models.TextField(blank=True)
    hardware = models.CharField(max_length=64, blank=True)
    model = models.CharField(max_length=200, blank=True)
    dtype = models.CharField(max_length=64, blank=True)
    head = models.CharField(max_length=100, blank=True)
    finding = models.TextField(blank=True)
    """The report of the rung that failed."""

    cause = models.CharField(max_length=32, choices=Cause)
    rung = models.CharField(max_length=32, choices=rung_choices, blank=True)
    conclusion = models.TextField()
    retry_when = models.TextField(blank=True)
    concluded_by = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, null=True, related_name="+")
    """This is None while the four fields above are still the portal's draft."""

    stands = models.BooleanField(default=True)
    """This becomes False when the review is reopened, or passes on a later head."""
    pinned_by = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, null=True, related_name="+")
    """The reviewer who made its conclusion a lesson of its operator."""
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        indexes = [
            models.Index(fields=["rung", "cause", "stands"], name="rejection_tally"),
            models.Index(fields=["created_at", "id"], name="rejection_date"),
            models.Index(fields=["concluded_by", "stands", "revision"], name="rejection_unconcluded"),
        ]

    def __str__(self) -> str:
        return self.title

    def get_absolute_url(self) -> str:
        if self.revision:
            return f"{self.revision.get_absolute_url()}#rejection"
        return reverse("rejection", args=[self.pk])

    @property
    def baseline(self) -> str:
        """Name the baseline that the kernel was timed against, or return an empty string if it was not timed here."""
        return self.revision.baseline if self.revision else ""

    @property
    def is_draft(self) -> bool:
        return self.concluded_by_id is None

    @property
    def is_out_of_scope(self) -> bool:
        """True if the submission only swapped libraries, in which case no idea was tried and none failed."""
        return self.cause == Cause.OUT_OF_SCOPE

    @property
    def is_pinned(self) -> bool:
        return self.pinned_by_id is not None


class Fingerprint(models.Model):
    """Stores the fingerprint of a revision's code, as `fingerprint.of` computes it."""

    revision = models.OneToOneField(Revision, models.CASCADE, primary_key=True, related_name="fingerprint")
    code = models.CharField(max_length=64, db_index=True)
    sketch = models.JSONField()
    trial = models.CharField(max_length=64, db_index=True)
    """Hashes all that decides a verdict except the head: the code, operator, target, envelope and kind of claim."""

    def __str__(self) -> str:
        return self.code[:12]


class Hold(models.Model):
    """A revision that repeats a rejected one, and waits for a reason to be given GPU time."""

    revision = models.OneToOneField(Revision, models.CASCADE, related_name="hold")
    rejection = models.ForeignKey(Rejection, models.CASCADE, related_name="holds")
    reason = models.TextField(blank=True)
    released_by = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, null=True, related_name="+")

    def __str__(self) -> str:
        return f"Hold on {self.revision}"
