from functools import cached_property

from django.conf import settings
from django.contrib.auth.models import AnonymousUser, User
from django.db import models
from django.urls import reverse

from kernels.targets import Target, load_target
from portal.people.roles import Role, has_role
from runner.results.ceiling import Interval


class MadeTarget(models.Model):
    """Never changed, so that its margin and bars stay as they were before any result."""

    name = models.CharField(max_length=64, primary_key=True)
    data = models.JSONField()
    author = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT)
    created_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return self.name

    @cached_property
    def target(self) -> Target:
        return load_target(self.data)


class Move(models.Model):
    """The acceptance or revert that made a head. Rows are only ever added, and head 0 needs none."""

    target_name = models.CharField(max_length=64)
    number = models.PositiveIntegerField()
    revision = models.ForeignKey("reviews.Revision", models.PROTECT, related_name="moves")
    is_revert = models.BooleanField(default=False)
    reason = models.TextField(blank=True)
    measured = models.JSONField(null=True)
    """An acceptance's gain over the head before, as its evidence stood."""
    by = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["target_name", "number"], name="one_move_a_head"),
            models.UniqueConstraint(fields=["revision", "is_revert"], name="accepted_and_reverted_once"),
        ]

    def __str__(self) -> str:
        return f"{self.target_name}@{self.number}"

    def get_absolute_url(self) -> str:
        return reverse("head", args=[self.target_name, self.number])

    @property
    def gain(self) -> Interval | None:
        return Interval(**self.measured) if self.measured else None

    def may_be_reverted_by(self, user: User | AnonymousUser) -> bool:
        return has_role(user, Role.REVIEWER if user.pk == self.by_id else Role.ADMIN)
