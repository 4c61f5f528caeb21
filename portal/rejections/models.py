from django.conf import settings
from django.db import models
from django.urls import reverse
from django.utils import timezone

from portal.rejections.threads import thread_of
from portal.reviews.models import Revision
from runner.ladder.rungs import RUNGS


class Cause(models.TextChoices):
    SMALL_SHARE = "small_share", "Small share"
    SMALL_SPEEDUP = "small_speedup", "Small local speedup"
    SLOWER = "slower", "Slower than the baseline"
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


class Outcome(models.TextChoices):
    """What became of an idea in another project."""

    CLOSED = "closed", "Closed or dropped"
    REVERTED = "reverted", "Reverted or switched off"
    WRONG = "wrong", "Merged, then found wrong"


class Source(models.TextChoices):
    TEAM = "team", "This team"
    IMPORTED = "imported", "Imports and samples"
    FIELD = "field", "Other projects (model-written)"


def rung_choices() -> list[tuple[str, str]]:
    """List the rungs. As a function they stay out of the migrations, so a new rung needs none."""
    return [(rung, rung) for rung in RUNGS]


class Rejection(models.Model):
    """Records that the ladder or a reviewer rejected a revision. A rejection from elsewhere has a link instead."""

    revision = models.OneToOneField(Revision, models.PROTECT, null=True, related_name="rejection")
    link = models.URLField(max_length=500, blank=True)
    project = models.CharField(max_length=64, blank=True, default="")
    outcome = models.CharField(max_length=16, choices=Outcome, blank=True, default="")
    figures = models.TextField(blank=True, default="")
    """The figures that the linked thread states."""
    recorded_by = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, null=True, related_name="+")
    """The person who recorded it from elsewhere."""
    is_shipped = models.BooleanField(default=False)
    """True for the field's rejections, which come with Headroom. A language model wrote them from their threads."""
    edited = models.JSONField(default=list)
    """The fields that people here have set. A later release or bundle leaves those as they are."""

    title = models.CharField(max_length=200)
    operator = models.CharField(max_length=128, db_index=True)
    also = models.JSONField(default=list)
    """The further operators of a change, or of one of the field's rejections."""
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
    """This is None while the four fields above are still the portal's draft, or as they were shipped."""

    stands = models.BooleanField(default=True)
    """This becomes False when the review is reopened, or passes on a later head."""
    pinned_by = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, null=True, related_name="+")
    """The reviewer who made its conclusion a lesson of its operator."""
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        indexes = [
            models.Index(fields=["rung", "cause", "stands", "is_shipped"], name="rejection_tally"),
            models.Index(fields=["is_shipped", "-created_at", "-id"], name="rejection_date"),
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
        return self.concluded_by_id is None and not self.is_shipped

    @property
    def author(self) -> str | None:
        """Name who wrote the conclusion. A draft has no author."""
        if self.is_shipped:
            return "Headroom (model-written)"
        return str(self.concluded_by) if self.concluded_by else None

    @property
    def source(self) -> Source:
        if self.is_shipped:
            return Source.FIELD
        return Source.IMPORTED if self.revision and self.revision.is_imported else Source.TEAM

    @property
    def is_model_written(self) -> bool:
        return self.is_shipped or bool(self.revision and self.revision.review.is_model_written)

    @property
    def attribution(self) -> str:
        """Say who reported a rejection from elsewhere. It is empty for one that has a review."""
        if self.revision_id:
            return ""
        written = f"model-written{', edited here' if self.concluded_by_id else ''}; " if self.is_shipped else ""
        return f"{written}reported {f'by {self.project}' if self.project else 'elsewhere'}, not measured here"

    @property
    def thread(self) -> str:
        """Return a short name for the link, such as vllm-project/vllm#123."""
        return thread_of(self.link) if self.link else ""

    @property
    def operators(self) -> list[str]:
        return [self.operator, *(each for each in self.also if each != self.operator)]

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
