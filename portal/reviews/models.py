import hashlib
import json
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

from django.conf import settings
from django.contrib.auth.models import AbstractBaseUser, AnonymousUser, User
from django.db import models
from django.urls import reverse
from django.utils import timezone

from kernels import submission, toml
from kernels.heads import Checks
from kernels.manifest import MANIFEST, Claim, Manifest
from kernels.own_base import has_own_base, judged_on
from kernels.patches import UnnamedPatch, check_unclaimed
from kernels.targets import Target
from portal.core.portable import VerbatimJSONField
from portal.people.roles import Role, has_role
from portal.reviews.questions import ChecklistStatus, Point, Question, checklist_status
from portal.targets import names
from portal.targets.queries import find_target
from runner.results.ceiling import Interval
from runner.results.comparison import claimed_ceiling
from runner.results.verdict import Verdict


def code_digest(files: Mapping[str, str]) -> str:
    """Hash a submission's code, ignoring its manifest and the names of its files."""
    code = sorted(text for name, text in files.items() if name != MANIFEST)
    return hashlib.sha256(json.dumps(code).encode()).hexdigest()


class Submission(models.Model):
    """Submitted files, which are stored once under their hash and never changed."""

    digest = models.CharField(max_length=64, primary_key=True)
    code_digest = models.CharField(max_length=64, db_index=True, default="")
    files = VerbatimJSONField()

    def __str__(self) -> str:
        return self.digest[:12]

    @cached_property
    def content(self) -> submission.Submission:
        return submission.Submission(self.files)


class Origin(models.Model):
    """An imported bundle. Its reviews are somebody else's measurements, on targets of their own, and never change."""

    name = models.CharField(max_length=names.MAX_ORIGIN, primary_key=True)
    digest = models.CharField(max_length=64)
    """The bundle's hash. It is empty for removed sample history, whose row stays so that no restart loads it again."""
    is_sample = models.BooleanField(default=False)
    people = models.ManyToManyField(settings.AUTH_USER_MODEL, related_name="origins")
    """Accounts that stand for the bundle's authors and reviewers. None of them can sign in."""
    created_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return self.name


class ReviewQuerySet(models.QuerySet["Review"]):
    def with_standing(self) -> Self:
        """Work out `is_reverted` in the same query."""
        return self.annotate(is_reverted=models.Exists(_reverts_in_force(models.OuterRef("pk"))))

    def standing(self, standing: str) -> Self:
        """Keep the reviews whose `standing` is this."""
        is_reverted = models.Exists(_reverts_in_force(models.OuterRef("pk")))
        if standing == Review.REVERTED:
            return self.filter(is_reverted, state=Review.State.ACCEPTED)
        return (
            self.filter(~is_reverted, state=standing)
            if standing == Review.State.ACCEPTED
            else self.filter(state=standing)
        )


def _reverts_in_force(review: "Review | models.OuterRef") -> "models.QuerySet[Move]":
    """Find the revert of a review's acceptance. Reopening sets that decision aside."""
    return Move.objects.filter(revision__review=review, is_revert=True, revision__decision__outcome="accepted")


class Review(models.Model):
    """One hypothesis about one operator."""

    class State(models.TextChoices):
        DRAFT = "draft"
        OPEN = "open"
        ACCEPTED = "accepted"
        REJECTED = "rejected"
        WITHDRAWN = "withdrawn"

    REVERTED = "reverted"
    """The standing of a review whose acceptance was reverted. Its state stays `accepted`, as the API promises."""

    title = models.CharField(max_length=200, default="")
    """The title of its latest revision, or of a draft's claim."""
    operator = models.CharField(max_length=128, db_index=True)
    author = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, null=True)
    """The author is None for a shipped example."""
    state = models.CharField(max_length=16, choices=State, default=State.OPEN)
    reviewers = models.ManyToManyField(settings.AUTH_USER_MODEL, related_name="reviewing", blank=True)
    pull_request = models.URLField(max_length=500, blank=True)
    created_at = models.DateTimeField(auto_now_add=True)

    origin = models.ForeignKey(Origin, models.PROTECT, null=True, related_name="reviews")
    """The bundle that it was imported from, or None if it was made here."""
    provenance = models.CharField(max_length=300, blank=True, default="")
    """The label of an imported review: where it is from, and on what and when it was measured."""
    is_model_written = models.BooleanField(default=False)
    """True if its bundle says that a language model wrote its checklists and conclusions."""

    objects = ReviewQuerySet.as_manager()

    class Meta:
        indexes = [models.Index(fields=["created_at"]), models.Index(fields=["state", "created_at"])]

    def __str__(self) -> str:
        return f"Review {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("review", args=[self.pk])

    @property
    def is_imported(self) -> bool:
        return self.origin_id is not None

    @property
    def is_open(self) -> bool:
        return self.state == self.State.OPEN

    @property
    def is_closed(self) -> bool:
        return self.state not in (self.State.DRAFT, self.State.OPEN)

    @cached_property
    def is_reverted(self) -> bool:
        return self.state == self.State.ACCEPTED and _reverts_in_force(self).exists()

    @property
    def standing(self) -> str:
        """Return the state as people are told it."""
        return self.REVERTED if self.is_reverted else self.state

    def may_be_revised_by(self, user: AbstractBaseUser | AnonymousUser) -> bool:
        """Return True for the review's author. Anyone who is signed in may revise a shipped example."""
        return user.is_authenticated and not self.is_imported and self.author_id in (None, user.pk)

    def latest(self) -> "Revision":
        """Return the newest revision. Raises Revision.DoesNotExist for a draft."""
        return self.revisions.latest("number")

    def claim(self) -> Claim:
        """Return the claim in its current wording."""
        latest = self.revisions.order_by("number").last()
        return latest.manifest.claim if latest else self.filed_claims.latest("pk").claim


class FiledClaim(models.Model):
    """A claim that came before any code. Rows are only ever added, so each wording keeps its date."""

    review = models.ForeignKey(Review, models.PROTECT, related_name="filed_claims")
    data = VerbatimJSONField()
    created_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return f"Claim of review {self.review_id}"

    @cached_property
    def claim(self) -> Claim:
        claim, origin = Claim.model_validate(self.data), self.review.origin_id
        return claim.model_copy(update={"target": names.qualified(claim.target, origin)}) if origin else claim


class UnclaimedPatch(models.Model):
    """A patch that came before its claim. It has no review, and is not run, until that is written."""

    author = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    digest = models.CharField(max_length=64)
    files = VerbatimJSONField()
    pull_request = models.URLField(max_length=500, blank=True)
    review = models.ForeignKey(Review, models.CASCADE, null=True, related_name="+")
    """The review that its claim started."""
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["author", "digest", "pull_request"], name="one_row_a_patch")]

    def __str__(self) -> str:
        return f"Patch {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("claim-patch", args=[self.pk])

    @property
    def tables(self) -> dict[str, Any]:
        return toml.parse(self.files[MANIFEST])

    @cached_property
    def patch(self) -> UnnamedPatch:
        return check_unclaimed(self.files)


class Revision(models.Model):
    """One upload to a review."""

    review = models.ForeignKey(Review, models.PROTECT, related_name="revisions")
    number = models.PositiveIntegerField()
    submission = models.ForeignKey(Submission, models.PROTECT)
    author = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, null=True, related_name="+")
    """The person who uploaded it, who on a shipped example is not the review's author."""
    decision = models.OneToOneField("Decision", models.PROTECT, null=True, related_name="+")
    """The decision in force. Those that a reopening set aside stay in `decisions`."""
    created_at = models.DateTimeField(auto_now_add=True)

    # Copied from the manifest and derived from the evidence, for lists and search. No decision reads them.
    title = models.CharField(max_length=200)
    target_name = models.CharField(max_length=64)
    hypothesis = models.TextField()
    verdict = models.CharField(max_length=16, default=Verdict.INCOMPLETE.value, db_index=True)
    is_stale = models.BooleanField(default=False)
    failed_rung = models.CharField(max_length=32, blank=True)
    failure = models.TextField(blank=True)
    headline = models.TextField(blank=True, default="")
    """The failure with the compiler's line or the wrong value, which an older summary lacks."""
    unchecked = models.TextField(blank=True, default="")
    """Says why its runs have compared no value, if that is so."""
    gain = models.FloatField(null=True)
    gain_low = models.FloatField(null=True)
    gain_high = models.FloatField(null=True)
    """It is None too where so few blocks were timed that the interval has no upper end."""
    baseline = models.TextField(blank=True, default="")
    """A sentence that names what its timings were measured against. It is empty if nothing was timed."""
    engine = models.TextField(blank=True, default="")
    """A short label of that baseline: the engine, its version and what it lacked."""

    checks_data = VerbatimJSONField(null=True)
    """Derived from its evidence and its rechecks, for heads. It is None for a row from an earlier release."""

    class Meta:
        constraints = [models.UniqueConstraint(fields=["review", "number"], name="one_revision_a_number")]
        indexes = [models.Index(fields=["created_at", "review"])]

    def __str__(self) -> str:
        return f"review-{self.review_id}-r{self.number}"

    def get_absolute_url(self) -> str:
        return reverse("revision", args=[self.review_id, self.number])

    @property
    def is_imported(self) -> bool:
        return names.is_imported(self.target_name)

    @property
    def manifest(self) -> Manifest:
        """Return the parsed manifest. An imported one claims its origin's target, never ours of the same name."""
        manifest = self.submission.content.manifest
        if not self.is_imported:
            return manifest
        return manifest.model_copy(update={"claim": manifest.claim.model_copy(update={"target": self.target_name})})

    @cached_property
    def target(self) -> Target:
        return find_target(self.manifest.claim.target)

    @property
    def has_own_base(self) -> bool:
        """Return True for a patch that is judged at a commit of its own, and so is never part of a head."""
        return has_own_base(self.manifest, self.target)

    @cached_property
    def served_target(self) -> Target:
        """Return the target as it is served for this revision."""
        return judged_on(self.manifest, self.target)

    @property
    def is_current(self) -> bool:
        """Return True if the revision can still be run and decided on this portal."""
        return not self.is_imported and self.follows_the_head

    @property
    def follows_the_head(self) -> bool:
        """Ask the database whether this is the latest revision of an open review, which new heads make stale."""
        revisions = Revision.objects.filter(review=self.review_id, review__state=Review.State.OPEN)
        return revisions.aggregate(latest=models.Max("number")) == {"latest": self.number}

    @property
    def is_own_code(self) -> bool:
        """Return True if an administrator wrote it, or it is an example as shipped.

        Anyone may revise an example, so its later revisions do not count.
        """
        author = self.review.author
        return not self.is_imported and (author.is_superuser if author else self.number == 1)

    @property
    def checks(self) -> Checks:
        return Checks.model_validate(self.checks_data or {})

    @property
    def is_within_noise(self) -> bool:
        """Return True if it was served, and the interval of its gain includes no change."""
        return self.gain_low is not None and self.gain_low <= 1 <= (self.gain_high or 1)

    @property
    def claimed_ceiling(self) -> float | None:
        return claimed_ceiling(self.manifest.claim)


class Move(models.Model):
    """The acceptance or revert that made a head. Rows are only ever added, and head 0 needs none."""

    target_name = models.CharField(max_length=64)
    number = models.PositiveIntegerField()
    revision = models.ForeignKey(Revision, models.PROTECT, related_name="moves")
    is_revert = models.BooleanField(default=False)
    reason = models.TextField(blank=True)
    measured = VerbatimJSONField(null=True)
    """An acceptance's gain over the head before, as its evidence stood."""
    by = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        app_label = "targets"  # Its table, content type and migrations are stored under that label.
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


class ChecklistTemplate(models.Model):
    """A checklist's points as worded for one operator and hardware. It never changes, so answers keep their meaning."""

    digest = models.CharField(max_length=64, primary_key=True)
    version = models.PositiveIntegerField()
    data = VerbatimJSONField()

    def __str__(self) -> str:
        return f"Checklist version {self.version}"

    @cached_property
    def questions(self) -> list[Question]:
        return [Question.model_validate(question) for question in self.data]

    @cached_property
    def points(self) -> dict[str, Point]:
        return {point.key: point for question in self.questions for point in question.points}


class Checklist(models.Model):
    """One reviewer's answers on one revision. They are stale once there is a newer revision."""

    revision = models.ForeignKey(Revision, models.PROTECT, related_name="checklists")
    reviewer = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT)
    template = models.ForeignKey(ChecklistTemplate, models.PROTECT)
    answers = VerbatimJSONField(default=dict)
    """Maps a point's key to "yes", "no" or "n/a"."""
    notes = VerbatimJSONField(default=dict)
    conclusion = models.TextField(blank=True)
    """The reviewer's draft of a conclusion, saved before any decision."""
    updated_at = models.DateTimeField(auto_now=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["revision", "reviewer"], name="one_checklist_a_reviewer")]

    def __str__(self) -> str:
        return f"{self.reviewer} on {self.revision}"

    @property
    def status(self) -> ChecklistStatus:
        return checklist_status(self.template.points.values(), self.answers, self.notes)


class Decision(models.Model):
    """A reviewer's acceptance or rejection of a revision. Rows are only ever added."""

    revision = models.ForeignKey(Revision, models.PROTECT, related_name="decisions")
    reviewer = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT)
    outcome = models.CharField(max_length=16, choices=Review.State)
    conclusion = models.TextField(blank=True)
    created_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return f"{self.revision} {self.outcome}"


class CommentQuerySet(models.QuerySet["Comment"]):
    def undeleted(self) -> Self:
        return self.filter(deleted_at=None)

    def shown(self) -> Self:
        """Leave out deleted comments, except one that begins a thread which still has replies."""
        replies = Comment.objects.undeleted().filter(thread=models.OuterRef("pk"))
        return self.filter(models.Q(deleted_at=None) | models.Exists(replies))


class Comment(models.Model):
    """A comment in Markdown. The first comment of a thread holds the thread's line and whether it is resolved.

    A deleted comment loses its body and keeps its row, to which replies and events refer.
    """

    MAX_LENGTH = 10_000

    review = models.ForeignKey(Review, models.PROTECT, related_name="comments")
    revision = models.ForeignKey(Revision, models.PROTECT, related_name="comments", null=True)
    """The revision is None for a comment on a draft."""
    thread = models.ForeignKey("self", models.PROTECT, related_name="replies", null=True)
    """A reply points to the first comment of its thread."""
    author = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="+")
    body = models.TextField()
    created_at = models.DateTimeField(auto_now_add=True)
    edited_at = models.DateTimeField(null=True)
    deleted_at = models.DateTimeField(null=True)

    path = models.CharField(max_length=512, blank=True)
    line = models.PositiveIntegerField(null=True)
    head = models.PositiveIntegerField(null=True)
    """The number of a head, if the line is in that head's kernel and not in the revision."""
    quote = models.TextField(blank=True)
    """The text of the line that the comment is on."""
    needs_resolving = models.BooleanField(default=False)
    resolved_by = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, null=True, related_name="+")

    objects = CommentQuerySet.as_manager()

    class Meta:
        ordering = ["pk"]

    def __str__(self) -> str:
        return f"Comment {self.pk}"

    def get_absolute_url(self) -> str:
        return f"{reverse('review', args=[self.review_id])}#comment-{self.pk}"

    @property
    def is_unresolved(self) -> bool:
        return self.needs_resolving and self.resolved_by_id is None


class Event(models.Model):
    """One entry of a review's timeline. Rows are only ever added, by the workflow."""

    class Kind(models.TextChoices):
        """Each label follows the actor's name. The keys of `data` are noted beside it."""

        FILED = "filed", "filed the claim"  # claim (a FiledClaim's id)
        AMENDED = "amended", "changed the claim"  # claim
        SUBMITTED = "submitted", "submitted the code"
        REVISED = "revised", "uploaded a new revision"  # repeats (an earlier one's number, if it has the same files)
        LINKED = "linked", "changed the link to the pull request"  # url
        REVIEWER_ADDED = "reviewer_added", "asked for a review"  # reviewer (an id), name
        REVIEWER_REMOVED = "reviewer_removed", "removed a reviewer"  # reviewer, name
        RUN_REQUESTED = "run_requested", "asked for another run"
        RUN_CANCELLED = "run_cancelled", "cancelled the run"  # reason, rung (that it had reached, or "")
        RUN_FINISHED = "run_finished", "finished a run"  # verdict, unchecked, rung, summary, attempt, hardware, is_last
        WENT_STALE = "went_stale", "found the timings stale"  # head
        COMMENTED = "commented", "commented"  # comment (an id)
        COMMENT_EDITED = "comment_edited", "edited a comment"  # comment
        COMMENT_DELETED = "comment_deleted", "deleted a comment"  # comment
        RESOLVED = "resolved", "resolved a thread"  # comment
        UNRESOLVED = "unresolved", "reopened a thread"  # comment
        ANSWERED = "answered", "worked on the checklist"  # state: begun, objects or complete
        ACCEPTED = "accepted", "accepted it"  # conclusion, head
        REJECTED = "rejected", "rejected it"  # conclusion, cause, rung, retry_when
        WITHDRAWN = "withdrawn", "withdrew it"  # reason
        REOPENED = "reopened", "reopened it"  # reason
        REVERTED = "reverted", "reverted it"  # reason, head
        RECHECKED = "rechecked", "rechecked it"  # verdict (pass, fail or inconclusive), rung, summary, hardware

    review = models.ForeignKey(Review, models.PROTECT, related_name="events")
    revision = models.ForeignKey(Revision, models.PROTECT, related_name="events", null=True)
    """The revision is None if the event is about the review as a whole."""
    actor = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, null=True, related_name="+")
    """The actor is None if the portal itself acted."""
    kind = models.CharField(max_length=32, choices=Kind)
    data = VerbatimJSONField(default=dict)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["pk"]

    def __str__(self) -> str:
        return f"{self.actor or 'Headroom'} {self.get_kind_display()}"
