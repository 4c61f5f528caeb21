from django.contrib.auth.models import User
from django.db import models
from django.urls import reverse
from django.utils import timezone

from portal.core.portable import VerbatimJSONField
from portal.people.roles import Role


class Person(models.Model):
    """An account's role and preferences, which Django's own user does not hold."""

    user = models.OneToOneField(User, models.CASCADE, primary_key=True, related_name="person")
    role = models.PositiveSmallIntegerField(choices=Role, default=Role.REVIEWER)
    wants_email = models.BooleanField(default=True)

    def __str__(self) -> str:
        return str(self.user)


class Identity(models.Model):
    """Links an account to its subject at a provider of single sign-on."""

    user = models.ForeignKey(User, models.CASCADE, related_name="identities")
    issuer = models.CharField(max_length=255)
    subject = models.CharField(max_length=255)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["issuer", "subject"], name="one_account_an_identity")]

    def __str__(self) -> str:
        return f"{self.subject} at {self.issuer}"


class Invitation(models.Model):
    """A link by which one person can join. It is deleted when it is used or withdrawn."""

    digest = models.CharField(max_length=64, unique=True)
    mailed_digest = models.CharField(max_length=64, blank=True)
    """The e-mail has a link of its own, made as it is sent, so that none has to wait in the outbox."""
    email = models.EmailField(blank=True)
    role = models.PositiveSmallIntegerField(choices=Role)
    by = models.ForeignKey(User, models.CASCADE, related_name="invitations")
    expires_at = models.DateTimeField()

    def __str__(self) -> str:
        return self.email or "Anyone with the link"

    @property
    def description(self) -> str:
        return f"invitation {self.pk}, of {self.email or 'anyone with the link'} as {self.get_role_display().lower()}"


class Token(models.Model):
    """A personal token, which lets a program act as its owner. It is deleted when it is revoked."""

    class Scope(models.TextChoices):
        ACCOUNT = "account", "Your account"
        METRICS = "metrics", "Metrics only"

    digest = models.CharField(max_length=64, unique=True)
    user = models.ForeignKey(User, models.CASCADE, related_name="tokens")
    name = models.CharField(max_length=100)
    scope = models.CharField(max_length=16, choices=Scope, default=Scope.ACCOUNT)
    created_at = models.DateTimeField(auto_now_add=True)
    expires_at = models.DateTimeField(null=True)
    used_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["-pk"]

    def __str__(self) -> str:
        return self.name

    @property
    def has_expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= timezone.now()


class Tally(models.Model):
    """The number of requests counted against one rate limit for one person or address."""

    key = models.CharField(max_length=64, primary_key=True)
    count = models.PositiveIntegerField(default=0)
    ends_at = models.DateTimeField(db_index=True)

    class Meta:
        verbose_name_plural = "tallies"

    def __str__(self) -> str:
        return self.key


class KeptForm(models.Model):
    """A form that arrived after its owner's sign-in had lapsed, and waits for them to send it again."""

    owner = models.ForeignKey(User, models.CASCADE, related_name="kept_forms")
    action = models.TextField()
    page = models.TextField()
    """The page that the form was on."""
    fields = VerbatimJSONField()
    """Pairs of a name and a value."""
    files = VerbatimJSONField()
    """Each has its `field`, its `name`, and its `content` in base64, which is None if it was too large to keep."""
    created_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return f"Form of {self.owner} for {self.action}"

    def get_absolute_url(self) -> str:
        return reverse("kept-form", args=[self.pk])
