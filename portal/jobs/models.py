from functools import cached_property

from django.db import models

from portal.reviews.models import Revision
from portal.sharing.names import MARK
from runner import account, evidence


class OwnRunners(models.Manager["Runner"]):
    def get_queryset(self) -> models.QuerySet["Runner"]:
        return super().get_queryset().exclude(token_hash__startswith=MARK)


class Runner(models.Model):
    name = models.CharField(max_length=100, unique=True)
    token_hash = models.CharField(max_length=64, unique=True)

    objects = OwnRunners()
    with_imported = models.Manager["Runner"]()

    def __str__(self) -> str:
        return self.name


class Job(models.Model):
    """A revision to take up the ladder against a head, or a head to survey, on one kind of hardware."""

    class State(models.TextChoices):
        QUEUED = "queued"
        RUNNING = "running"
        DONE = "done"
        GIVEN_UP = "given_up"
        CANCELLED = "cancelled"

    PENDING = (State.QUEUED, State.RUNNING)

    revision = models.ForeignKey(Revision, models.PROTECT, related_name="jobs", null=True)
    """None for a survey."""
    head = models.CharField(max_length=100, db_index=True)
    """A revision's job takes the current one each time it is claimed."""
    first_rung = models.CharField(max_length=32, default=evidence.RUNGS[0])
    hardware = models.CharField(max_length=32)
    state = models.CharField(max_length=16, choices=State, default=State.QUEUED)
    is_held = models.BooleanField(default=False)
    """Queued, but given to no runner: it repeats a rejected kernel."""
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        indexes = [models.Index(fields=["state", "hardware"])]
        constraints = [
            models.UniqueConstraint(
                fields=["head"],
                condition=models.Q(revision=None, state__in=["queued", "running"]),
                name="one_survey_at_a_time",
            )
        ]

    def __str__(self) -> str:
        return f"{self.revision or self.head} on {self.hardware}"

    @property
    def target_name(self) -> str:
        return self.head.rpartition("@")[0]

    @property
    def rungs(self) -> tuple[evidence.Rung, ...]:
        return evidence.RUNGS[evidence.RUNGS.index(self.first_rung) :]


class Attempt(models.Model):
    """One runner's hold on a job."""

    class State(models.TextChoices):
        RUNNING = "running"
        DONE = "done"
        INVALID = "invalid"
        LOST = "lost", "lost with its runner"
        INTERRUPTED = "interrupted", "interrupted by a shutdown"
        CANCELLED = "cancelled"

    job = models.ForeignKey(Job, models.PROTECT, related_name="attempts")
    runner = models.ForeignKey(Runner, models.PROTECT, related_name="attempts")
    state = models.CharField(max_length=16, choices=State, default=State.RUNNING, db_index=True)
    doing = models.CharField(max_length=200, blank=True)
    started_at = models.DateTimeField(auto_now_add=True)
    lease_until = models.DateTimeField()

    def __str__(self) -> str:
        return f"Attempt {self.pk}"


class Evidence(models.Model):
    """One rung's result. Rows are only ever added."""

    attempt = models.ForeignKey(Attempt, models.PROTECT, related_name="evidence")
    rung = models.CharField(max_length=32)
    data = models.JSONField()
    received_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["attempt", "rung"], name="one_result_a_rung")]

    def __str__(self) -> str:
        return f"{self.rung} in {self.attempt}"

    @cached_property
    def record(self) -> evidence.Evidence:
        return evidence.Evidence.model_validate(self.data)


class Survey(models.Model):
    """What one attempt found out about a head. Rows are only ever added."""

    attempt = models.OneToOneField(Attempt, models.PROTECT, related_name="survey")
    data = models.JSONField()
    received_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return f"Survey in {self.attempt}"

    @cached_property
    def record(self) -> account.Survey:
        return account.Survey.model_validate(self.data)
