from functools import cached_property
from pathlib import Path
from typing import Any
from uuid import uuid4

from django.conf import settings
from django.contrib.auth.models import AnonymousUser, User
from django.db import models
from django.db.models.signals import post_delete
from django.dispatch import receiver
from django.urls import reverse

from portal.core.portable import VerbatimJSONField
from portal.people.roles import Role, has_role
from portal.targets.models import MadeTarget
from runner.profiles.assessment import Assessment, assess
from runner.results.breakdown import StepBreakdown


class Profile(models.Model):
    """An uploaded profile. Its file is kept only until it has been read."""

    class State(models.TextChoices):
        READING = "reading"
        READ = "read"
        FAILED = "failed"

    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="profiles")
    title = models.CharField(max_length=200)
    target = models.CharField(max_length=100, blank=True)
    size = models.PositiveBigIntegerField()
    upload = models.UUIDField(default=uuid4)
    created = models.DateTimeField(auto_now_add=True)
    state = models.CharField(max_length=10, choices=State, default=State.READING, db_index=True)
    percent = models.PositiveSmallIntegerField(default=0)
    crashes = models.PositiveSmallIntegerField(default=0)
    problem = models.TextField(blank=True)
    answer = models.TextField(blank=True)  # The list shows this, so that it need not load every breakdown.
    data = VerbatimJSONField(null=True)

    class Meta:
        ordering = ["-pk"]

    def __str__(self) -> str:
        return self.title

    def get_absolute_url(self) -> str:
        return reverse("profile", args=[self.pk])

    @property
    def path(self) -> Path:
        return settings.HOME / "profiles" / self.upload.hex

    @cached_property
    def breakdown(self) -> StepBreakdown:
        """The breakdown as it was read, without anybody's assignments."""
        return StepBreakdown.model_validate(self.data)

    def assess(self) -> Assessment:
        return assess(self.breakdown, dict(self.assignments.values_list("kernel", "operator")))

    def may_be_assigned_by(self, user: User | AnonymousUser) -> bool:
        return has_role(user, Role.SUBMITTER if user == self.owner else Role.REVIEWER)


class Assignment(models.Model):
    """A person's word on which operator one of a profile's kernels belongs to."""

    profile = models.ForeignKey(Profile, models.CASCADE, related_name="assignments")
    kernel = models.PositiveIntegerField()
    """The kernel's place in the breakdown's list, which never changes. Its name may be too long for an index."""
    operator = models.CharField(max_length=64)
    by = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="+")
    created = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["kernel"]
        constraints = [models.UniqueConstraint(fields=["profile", "kernel"], name="one_assignment_for_a_kernel")]

    def __str__(self) -> str:
        return f"Kernel {self.kernel} is {self.operator}"


@receiver(post_delete, sender=MadeTarget)
def forget_target(instance: MadeTarget, **kwargs: Any) -> None:
    """Keep a later target of the same name from inheriting the profiles."""
    Profile.objects.filter(target=instance.name).update(target="")
