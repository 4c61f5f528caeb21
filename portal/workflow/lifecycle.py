"""Takes a review from its claim through its revisions, and withdraws and reopens it."""

from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.core.validators import URLValidator
from django.db import transaction

from kernels import operators, submission
from kernels.envelope import Envelope
from kernels.envelope_text import with_envelope
from kernels.manifest import MANIFEST, Claim, ManifestError
from kernels.nul import refuse_nul
from portal.jobs.models import Job
from portal.jobs.queries import progress_of
from portal.people.roles import Role
from portal.reviews.code_digest import code_digest
from portal.reviews.heads import current_head
from portal.reviews.models import Event, Review, Revision, Submission
from portal.reviews.permissions import may_withdraw
from portal.targets.queries import all_targets
from portal.workflow import events, jobs
from portal.workflow.errors import Forbidden, NotAllowed, checked_text, require
from portal.workflow.preconditions import MAX_PROSE, lock, lock_as_latest, lock_unclosed, require_may_manage
from portal.workflow.retirement import require_open
from portal.workflow.runs import can_measure_again
from runner.results.crossover import propose

MAX_URL = 500


@transaction.atomic
def file_claim(author: User, *, title: str, operator: str, claim: Claim, pull_request: str = "") -> Review:
    """Start a draft: a dated claim, to which `revise` later adds the code. Also raises ManifestError."""
    require(author, Role.SUBMITTER, "file a claim")
    review = Review.objects.create(
        operator=operator, author=author, state=Review.State.DRAFT, pull_request=checked_url(pull_request)
    )
    _file(review, author, title, claim, Event.Kind.FILED)
    return review


@transaction.atomic
def amend_claim(review: Review, author: User, *, title: str, claim: Claim) -> Revision | None:
    """Change the claim.

    A draft gets a newly dated claim, and a review with code gets a new revision. Also raises ManifestError.
    """
    review = _lock_for_author(review, author)
    if review.state == Review.State.DRAFT:
        _file(review, author, title, claim, Event.Kind.AMENDED)
        return None
    content = review.latest().submission.content
    manifest = content.manifest.model_copy(update={"title": _checked_title(title), "claim": claim})
    if manifest == content.manifest:
        raise NotAllowed("The claim is as it was. Change something first.")
    return revise(review, submission.from_texts({**content.files, MANIFEST: manifest.to_toml()}.items()), author)


@transaction.atomic
def narrow(revision: Revision, author: User) -> Revision:
    """Add a revision with the same code and the narrower envelope that a failed check or its serving run suggests."""
    _lock_for_author(revision.review, author)
    lock_as_latest(revision)
    if not (envelope := _proposed_envelope(revision)):
        raise NotAllowed("The evidence on this revision suggests no other envelope.")
    files = revision.submission.files
    try:
        narrowed = {**files, MANIFEST: with_envelope(files[MANIFEST], envelope)}
        return revise(revision.review, submission.from_texts(narrowed.items()), author)
    except ManifestError as error:
        raise NotAllowed(f"That envelope does not suit the rest of the manifest. {error}") from None


def _proposed_envelope(revision: Revision) -> Envelope | None:
    manifest, progress = revision.manifest, progress_of(revision)
    if progress.deciding and progress.deciding.proposal:
        return progress.deciding.proposal.envelope
    record = progress.rungs.get("serving")
    faster = record and propose(record, manifest, revision.target)
    return manifest.envelope.model_copy(update={"dims": manifest.envelope.dims | faster.dims}) if faster else None


@transaction.atomic
def submit(content: submission.Submission, author: User | None, *, pull_request: str = "") -> Revision:
    """Start a review and queue its run. The author is None only for a shipped example. Also raises ManifestError."""
    if author:
        require(author, Role.SUBMITTER, "submit a kernel")
    review = Review.objects.create(
        operator=content.manifest.operator, author=author, pull_request=checked_url(pull_request)
    )
    return add_revision(review, 1, content, author)


@transaction.atomic
def revise(review: Review, content: submission.Submission, author: User) -> Revision:
    """Add a revision, which may be a draft's first, and queue its run. Also raises ManifestError.

    It may have an earlier revision's files. If those have a failure that stands, it is rejected without a run.
    """
    review = _lock_for_author(review, author)
    if content.manifest.operator != review.operator:
        raise NotAllowed(f"This review is about {review.operator}. Another operator needs a review of its own.")
    if review.state == Review.State.DRAFT:
        return add_revision(review, 1, content, author)
    latest = review.latest()
    if latest.submission_id == content.digest:
        raise NotAllowed(f"The current revision, {latest.number}, has exactly these files. Change something first.")
    jobs.cancel_queued(latest.jobs.all())
    revision = add_revision(review, latest.number + 1, content, author)
    jobs.summarise(latest)  # A replaced revision no longer counts as stale.
    return revision


@transaction.atomic
def link(review: Review, user: User, url: str) -> None:
    """Set the address of the pull request, or clear it with ""."""
    require_may_manage(review, user, "change its link")
    url = checked_url(url)
    if Review.objects.filter(pk=review.pk).exclude(pull_request=url).update(pull_request=url):
        events.record(Event.Kind.LINKED, review, user, url=url)


@transaction.atomic
def withdraw(review: Review, user: User, reason: str = "") -> None:
    """Close a review undecided, and cancel its queued jobs. A run under way goes on, so that its result is known."""
    if not may_withdraw(review, user):
        raise Forbidden("Only its author or an administrator can withdraw a review.")
    reason, review = checked_text(reason, "reason", MAX_PROSE), lock_unclosed(review)
    jobs.cancel_queued(Job.objects.filter(revision__review=review))
    _enter(review, Review.State.WITHDRAWN, Event.Kind.WITHDRAWN, user, reason)


@transaction.atomic
def reopen(review: Review, user: User, reason: str = "") -> None:
    """Reopen a closed review. Its decisions and evidence stay, so a failed rung still counts."""
    require_may_manage(review, user, "reopen it")
    reason, review = checked_text(reason, "reason", MAX_PROSE), lock(review)
    if not review.is_closed:
        raise NotAllowed("This review is not closed.")
    latest = review.revisions.order_by("number").last()
    if latest and any(move.revision == latest for move in current_head(latest.target).seated):
        raise NotAllowed("Its kernel is in the baseline. Revert it first, or start a new review.")
    if latest:
        review.revisions.filter(pk=latest.pk).update(decision=None)
    _enter(review, Review.State.OPEN if latest else Review.State.DRAFT, Event.Kind.REOPENED, user, reason)


def checked_url(url: str) -> str:
    url = checked_text(url.strip(), "link", MAX_URL)
    try:
        if url:
            URLValidator(schemes=["http", "https"])(url)
    except ValidationError:
        raise NotAllowed("The link to the pull request must be a whole http:// or https:// address.") from None
    return url


def _checked_title(title: str) -> str:
    return checked_text(title.strip(), "title", 200, required=True)


def _lock_for_author(review: Review, author: User) -> Review:
    require(author, Role.SUBMITTER, "revise a review")
    if not review.may_be_revised_by(author):
        raise Forbidden("Only its author can revise a review.")
    return lock_unclosed(review)


def _file(review: Review, author: User, title: str, claim: Claim, kind: Event.Kind) -> None:
    if not operators.is_known(review.operator):
        raise ManifestError({"operator": f"{review.operator[:64]!r} is not one of {', '.join(operators.names())}"})
    require_open(claim.target)
    spec, targets = operators.spec(review.operator), all_targets()
    if not spec.served(claim.find_target(targets)):
        other = next((f", such as {name}" for name, each in targets.items() if spec.served(each)), "")
        raise ManifestError({"claim.target": f"{claim.target} never calls {review.operator}. Choose another{other}"})
    refuse_nul(claim, "claim")
    title, last = _checked_title(title), review.filed_claims.order_by("pk").last()
    if last and (last.claim, review.title) == (claim, title):
        raise NotAllowed("The claim is as it was. Change something first.")
    review.title = title
    review.save(update_fields=["title"])
    events.record(kind, review, author, claim=review.filed_claims.create(data=claim.model_dump(mode="json")).pk)


def add_revision(review: Review, number: int, content: submission.Submission, author: User | None) -> Revision:
    """Store a revision and queue its run. The caller has checked that the author may add it."""
    manifest = content.manifest
    refuse_nul(manifest)
    require_open(manifest.claim.target)
    manifest.check_serves(manifest.claim.find_target(all_targets()))
    stored, _ = Submission.objects.get_or_create(
        digest=content.digest, defaults={"files": dict(content.files), "code_digest": code_digest(content.files)}
    )
    review.title, review.state = manifest.title, Review.State.OPEN
    review.save(update_fields=["title", "state"])
    revision = Revision.objects.create(
        review=review,
        number=number,
        submission=stored,
        author=author,
        title=manifest.title,
        target_name=manifest.claim.target,
        hypothesis=manifest.claim.hypothesis,
    )
    same = review.revisions.filter(submission=stored, number__lt=number).order_by("number").first()
    progress = jobs.summarise(revision) if same else None
    if progress is None or can_measure_again(progress):
        jobs.enqueue(revision, precheck=True)
    data = {"repeats": same.number} if same else {}
    events.record(Event.Kind.SUBMITTED if number == 1 else Event.Kind.REVISED, revision, author, **data)
    revision.refresh_from_db()
    return revision


def _enter(review: Review, state: Review.State, kind: Event.Kind, user: User, reason: str) -> None:
    review.state = state
    review.save(update_fields=["state"])
    if latest := review.revisions.order_by("number").last():
        jobs.summarise(latest)  # Only an open review follows the head.
    events.record(kind, latest or review, user, reason=reason)
