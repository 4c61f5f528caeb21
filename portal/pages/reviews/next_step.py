"""Says what the reader of a review should do next, with the links and buttons that do it."""

from collections.abc import Sequence
from dataclasses import dataclass

from django.contrib.auth.models import AnonymousUser, User
from django.urls import reverse

from portal import workflow
from portal.jobs.queries import Progress
from portal.people.roles import Role, has_role
from portal.rejections.services import may_conclude
from portal.reviews.models import Move, Review, Revision
from portal.reviews.permissions import may_manage
from portal.workflow.decisions import Blocker, Condition, authors_of
from runner.results.evidence import Status
from runner.results.verdict import Verdict


@dataclass(frozen=True)
class Action:
    label: str
    url: str = ""
    form: str = ""
    """The id of the page's form that a button sends. An action has this or a URL."""


@dataclass(frozen=True)
class NextStep:
    title: str
    text: str = ""
    actions: Sequence[Action] = ()
    is_yours: bool = False
    """True if the review waits for this reader, so that the first action stands out."""


@dataclass(frozen=True)
class Reader:
    """What a user is to a review."""

    user: User | AnonymousUser
    review: Review

    @property
    def revises(self) -> bool:
        return self.review.may_be_revised_by(self.user) and has_role(self.user, Role.SUBMITTER)

    @property
    def manages(self) -> bool:
        return may_manage(self.review, self.user)

    @property
    def decides(self) -> bool:
        return has_role(self.user, Role.REVIEWER) and self.user.pk not in authors_of(self.review)

    def waits(self, title: str, text: str = "") -> NextStep:
        """Return a step that is somebody else's. A visitor may be that person, and is offered to sign in."""
        sign_in = Action("Sign in to take part", reverse("login", query={"next": self.review.get_absolute_url()}))
        return NextStep(title, text, [] if self.user.is_authenticated else [sign_in])


_SOURCE = Action("Read the source", "#source")


def for_draft(reader: Reader) -> NextStep:
    review = reader.review
    if review.is_imported:
        return NextStep("Nothing to do here", "An imported review cannot be changed.")
    if review.is_closed:
        return _reopening(reader, "Its claim and its discussion stay.")
    if not reader.revises:
        return reader.waits("Its author adds the code", "Until then the claim can be discussed.")
    actions = [_revise(review, "Add the code"), Action("Change the claim", reverse("amend", args=[review.pk]))]
    return NextStep("Add the code", "The checks start when you do.", actions, is_yours=True)


def for_revision(
    reader: Reader, revision: Revision, progress: Progress, blockers: dict[Condition, Blocker], moves: dict[bool, Move]
) -> NextStep:
    """`moves` has the revision's acceptance under False, and its revert under True."""
    review = reader.review
    if review.is_imported:
        source = Action("Download the source", reverse("source", args=[review.pk, revision.number]))
        text = "An imported review cannot be changed or run. Submit its kernel to measure it on your baseline."
        return NextStep("Try it here", text, [source, Action("Submit it", reverse("submit"))])
    if (latest := review.latest()) != revision:
        changes = Action("See what changed", reverse("compare", args=[review.pk], query={"old": revision.number}))
        actions = [Action(f"Open revision {latest.number}", review.get_absolute_url()), changes]
        return NextStep("There is a newer revision", "Only the latest can be accepted.", actions, is_yours=True)
    if review.state == Review.State.ACCEPTED and True not in moves:
        return _after_acceptance(reader, revision, moves.get(False))
    if review.is_closed:
        return _reopening(reader, _retry(revision) or "A reopened review keeps its evidence, and takes a new revision.")
    if True in moves:
        return _mending(reader, "A revision that was reverted cannot be accepted again.")
    if progress.verdict is Verdict.REJECTED and not progress.is_stale:
        return _after_failure(reader, revision, progress)
    if "evidence" in blockers:
        return _towards_a_verdict(reader, progress, blockers["evidence"])
    return _towards_a_decision(reader, blockers)


def _after_acceptance(reader: Reader, revision: Revision, acceptance: Move | None) -> NextStep:
    if acceptance is None:
        link = reader.review.pull_request
        if not revision.has_own_base:
            return NextStep("Nothing is left to do")
        return NextStep("Merge its pull request", actions=[Action("Open the pull request", link)] if link else [])
    revert = Action("Revert it", reverse("revert", args=[acceptance.target_name, acceptance.number]))
    reverts = [revert] if acceptance.may_be_reverted_by(reader.user) else []
    if not revision.checks.failure:
        baseline = Action(f"Get baseline {acceptance.number}", acceptance.get_absolute_url())
        return NextStep(
            "Serve it", "A baseline's page has its accepted kernels, ready to install.", [baseline, *reverts]
        )
    text = "The decision stands, and so the kernel is still in the baseline."
    if reverts:
        return NextStep("Take it out of the baseline", text, reverts, is_yours=True)
    return reader.waits("An administrator can revert it", text)


def _after_failure(reader: Reader, revision: Revision, progress: Progress) -> NextStep:
    rejection, failed = getattr(revision, "rejection", None), progress.deciding
    is_unconfirmed = rejection and rejection.is_draft and may_conclude(rejection, reader.user)
    confirm = [Action("Confirm the conclusion", "#rejection")] if is_unconfirmed else []
    if reader.decides and reader.user != reader.review.author:
        text = "Its author can still send a new revision. If the idea is at fault, say why and close the review."
        actions = [*confirm, Action("Close it as rejected", "#decision"), *[_revise(reader.review)] * reader.revises]
        return NextStep("Record what was learnt", text, actions, is_yours=True)
    if reader.revises and failed and failed.proposal:
        actions = [Action("Submit that revision", form="narrow"), _revise(reader.review)]
        return NextStep("Narrow the envelope, or mend it", "A narrower envelope holds.", actions, is_yours=True)
    if failed and failed.is_timed:
        return _mending(reader, _retry(revision), *confirm)
    return _mending(reader, "", Action("Reproduce it", f"#{progress.comparison.stopped_at}"))


def _towards_a_verdict(reader: Reader, progress: Progress, blocker: Blocker) -> NextStep:
    if progress.is_held:
        text = "It gets no GPU time until somebody says why it should run again."
        if not reader.manages:
            return reader.waits("Its author or a reviewer can lift the hold", text)
        actions = [Action("Say why it should run", "#hold"), *[_revise(reader.review)] * reader.revises]
        return NextStep("Change it, or lift the hold", text, actions, is_yours=True)
    if not workflow.can_measure_again(progress):
        actions = [Action("Follow the checks", "#ladder"), *[_SOURCE] * reader.decides]
        return NextStep("Wait for the run", "This page follows it.", actions)
    label, text = "Run again", str(blocker)
    if progress.is_stale:
        label, text = "Measure again", "Only the timed checks are repeated." * progress.needs_only_timing
    elif progress.deciding and progress.deciding.status is Status.INCONCLUSIVE and not progress.has_weaker_checks:
        text = "The timings are too noisy to decide. New ones pool with them, which narrows the interval."
    elif progress.verdict is not Verdict.ELIGIBLE and not progress.has_weaker_checks:
        text = f"Every check must pass on {progress.head.target.hardware.label}. New timings pool with earlier ones."
    if not reader.manages:
        return reader.waits(f"Its author or a reviewer can {label.lower().replace(' ', ' it ')}", text)
    return NextStep(label.replace(" ", " it "), text, [Action(label, form="measure")], is_yours=True)


def _towards_a_decision(reader: Reader, blockers: dict[Condition, Blocker]) -> NextStep:
    if reader.decides and "checklist" in blockers:
        return NextStep("Review it", actions=[Action("Fill the checklist", "#checklist"), _SOURCE], is_yours=True)
    if "threads" in blockers and reader.manages:
        first = reader.review.comments.filter(needs_resolving=True, resolved_by=None).earliest("pk")
        return NextStep(
            "Settle the discussion", actions=[Action("To the thread", f"#comment-{first.pk}")], is_yours=True
        )
    if not blockers:
        return NextStep("Ready to accept", actions=[Action("Decide", "#decision")], is_yours=True)
    if reader.revises and not reader.review.reviewers.exists():
        return NextStep("Find a reviewer", actions=[Action("Ask a reviewer", "#about")], is_yours=True)
    return reader.waits("A reviewer decides")


def _mending(reader: Reader, text: str, *more: Action) -> NextStep:
    if not reader.revises:
        return reader.waits("Its author can send a new revision", text)
    return NextStep("Send a new revision", text, [_revise(reader.review), *more], is_yours=True)


def _reopening(reader: Reader, text: str) -> NextStep:
    if not reader.manages:
        return reader.waits("Its author or a reviewer can reopen it", text)
    return NextStep("Reopen it to carry on", text, [Action("Reopen it", "#reopen")])


def _revise(review: Review, label: str = "Upload a revision") -> Action:
    return Action(label, reverse("revise", args=[review.pk]))


def _retry(revision: Revision) -> str:
    rejection = getattr(revision, "rejection", None)
    return f"Worth retrying when: {rejection.retry_when}" if rejection and rejection.retry_when else ""
