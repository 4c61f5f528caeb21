"""Every change of a job's state. The database is the truth; a Celery task only proposes an attempt.

Whatever changes a revision's jobs locks its review first, as the reviews' own services do.
"""

import logging
import secrets
from datetime import datetime, timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from kernels.targets import CPU
from portal.audit import log
from portal.jobs import dispatch, fair_queue, routing
from portal.jobs.models import Attempt, Evidence, Job, Runner, Survey
from portal.jobs.queries import Progress, baseline_columns, finding_columns, progress_of
from portal.jobs.rechecks import rechecks_of
from portal.people.tokens import digest
from portal.reviews.heads import Head, head_for
from portal.reviews.models import Event, Review, Revision
from portal.targets.queries import archived_names
from portal.workflow import events
from runner.ladder.rungs import LADDER, RUNGS, TIMED_RUNGS
from runner.results import breakdown, evidence
from runner.results.evidence import Status
from runner.results.ladder import Rung
from runner.results.verdict import Verdict
from runner.system.records import printable
from runner.worker.protocol import HEARTBEAT_SECONDS, POLL_SECONDS, Capabilities, Claim, Offer

logger = logging.getLogger(__name__)

LOCAL_RUNNER = "local"
MAX_FAULTY_ATTEMPTS = 3
_SHARED_TOKEN = "Another process is at work with this token. Each runner needs one of its own."
_OTHER_LADDER = "The runner's checks are not this portal's. Install the same release on both."
_FAULTS = (Attempt.State.INVALID, Attempt.State.LOST, Attempt.State.TIMED_OUT)
_LAST_CHECK = LADDER.checks[-1]


class Refused(Exception):
    """The attempt has ended, or the evidence does not belong to it."""


def register(name: str) -> tuple[Runner, str]:
    """Create or reset a runner, and return it with its new token. Only the token's hash is stored."""
    token = secrets.token_urlsafe(32)
    values = {"token_hash": digest(token), "is_revoked": False, "has_left": True}
    return Runner.objects.update_or_create(name=name, defaults=values)[0], token


def revoke(runner: Runner) -> None:
    """Revoke a runner's token, and queue its job again. Its evidence stays, under its name."""
    runner.is_revoked = True
    runner.save(update_fields=["is_revoked"])
    release(runner, is_fault=False)


def authenticate(token: str) -> Runner | None:
    return Runner.objects.filter(token_hash=digest(token), is_revoked=False).first()


def check_in(runner: Runner, capabilities: Capabilities) -> None:
    """Store what a runner says of itself, and note that it is online."""
    runner.tags = sorted(routing.runner_tags(capabilities))
    runner.machine = capabilities.machine
    runner.problem = capabilities.problem if capabilities.ladder == LADDER else _OTHER_LADDER
    runner.gpu = capabilities.gpu.model_dump(mode="json") if capabilities.gpu else None
    runner.seen_at, runner.has_left = timezone.now(), False
    runner.save(update_fields=["tags", "machine", "gpu", "problem", "seen_at", "has_left"])


def refuse(runner: Runner, problem: str) -> None:
    """Mark a runner that cannot be used as stopped, with the reason. Its job is queued again, as after a shutdown."""
    Runner.objects.filter(pk=runner.pk).update(problem=problem, seen_at=timezone.now())
    leave(runner)


def enqueue(revision: Revision, *, precheck: bool, first_rung: Rung = RUNGS[0]) -> None:
    """Queue a run. With `precheck`, a GPU target also gets a CPU job, which can reject before a GPU is free."""
    head = head_for(revision)
    for hardware in dict.fromkeys([head.target.hardware.kind, *([CPU.kind] if precheck else [])]):
        _log("Job queued", fair_queue.create_job(revision, head.name, hardware, first_rung))
    dispatch.send_on_commit()


def enqueue_survey(head: Head) -> None:
    """Queue a survey of the head, unless one is pending, no engine serves the target, or it is archived."""
    if head.target.has_engine and head.target.name not in archived_names():
        defaults = {"hardware": head.target.hardware.kind, "lane": Job.Lane.SURVEYS}
        Job.objects.get_or_create(revision=None, head=head.name, state__in=Job.PENDING, defaults=defaults)
        dispatch.send_on_commit()


@transaction.atomic
def drop_surveys(target_name: str) -> None:
    """Cancel a target's queued and running surveys, whose heads a move has just superseded."""
    pending = Job.objects.filter(revision=None, head__startswith=f"{target_name}@", state__in=Job.PENDING)
    # A survey that ends locks its job before its attempt, and so must this.
    locked = list(pending.select_for_update(no_key=True).order_by("pk").values_list("pk", flat=True))
    cancel(Job.objects.filter(pk__in=locked))


@transaction.atomic
def enqueue_rechecks(head: Head) -> None:
    """Queue a recheck of each of the head's kernels that has none pending. Like surveys, they wait for reviews."""
    for move in sorted(head.seated, key=lambda move: move.revision.review_id):
        Review.objects.select_for_update(no_key=True).get(pk=move.revision.review_id)
        # A fix's case must fail on the head before it, and a patch applies only there.
        before, hardware = head.at(move.number - 1).name, head.target.hardware.kind
        defaults = {"head": before, "hardware": hardware, "last_rung": _LAST_CHECK, "lane": Job.Lane.SURVEYS}
        Job.objects.get_or_create(revision=move.revision, is_recheck=True, state__in=Job.PENDING, defaults=defaults)
    log.record(log.Kind.DATA, f"asked for a recheck of {head.name}", path=head.get_absolute_url())
    dispatch.send_on_commit()


def cancel_queued(jobs: QuerySet[Job]) -> None:
    jobs.filter(state=Job.State.QUEUED).update(state=Job.State.CANCELLED)


def hold(jobs: QuerySet[Job], is_held: bool) -> None:
    jobs.update(is_held=is_held)
    dispatch.send_on_commit()


@transaction.atomic
def cancel(jobs: QuerySet[Job]) -> None:
    """Cancel queued and running jobs. Their runners are refused from now on, and what they reported is kept."""
    cancel_queued(jobs)
    running = Attempt.objects.filter(job__in=jobs, state=Attempt.State.RUNNING)
    running.update(state=Attempt.State.CANCELLED, ended_at=timezone.now())
    jobs.filter(state__in=Job.PENDING).update(state=Job.State.CANCELLED)


def next_offer(runner: Runner, capabilities: Capabilities) -> Offer | None:
    """Note that a runner is idle, and return the attempt that it would be given now."""
    _note_idle(runner, capabilities)
    job = None if runner.problem else dispatch.next_for(runner)
    return dispatch.offer_of(job) if job else None


def assign(runner: Runner, claim: Claim) -> Attempt | None:
    """Start the attempt that a claim asks for, if it is still to be made. A repeated claim gets the same attempt."""
    if held := _held_by(runner).filter(ticket=claim.ticket).first():
        return held
    if claim.offer and not dispatch.is_open(claim.offer):
        return None
    _note_idle(runner, claim, claim.ticket)
    while not runner.problem and (job := dispatch.due_for(runner, claim.offer)):
        if attempt := _take(runner, job, claim):
            return attempt
    return _held_by(runner).filter(ticket=claim.ticket).first()


def heartbeat(attempt: Attempt, doing: str) -> None:
    """Renew a lease, even one that has run out. Only the sweep knows whether the portal was there to be reached."""
    held = Attempt.objects.filter(pk=attempt.pk, state=Attempt.State.RUNNING)
    if not held.update(lease_until=_new_lease(), doing=printable(doing)):
        raise Refused("This attempt has ended.")


def note_alive(runner: Runner) -> None:
    now = timezone.now()
    if runner.seen_at is None or now - runner.seen_at > timedelta(seconds=POLL_SECONDS):
        Runner.objects.filter(pk=runner.pk).update(seen_at=now)


@transaction.atomic
def record(attempt: Attempt, result: evidence.Evidence) -> None:
    """Store a rung's evidence. Sending the same again changes nothing, and the job's last rung ends the attempt."""
    _lock(attempt.job)
    stored = [row.record for row in attempt.evidence.order_by("pk")]
    if result in stored:
        return
    heartbeat(attempt, "")
    job, revision = attempt.job, attempt.job.revision
    if revision is None:
        raise Refused("This job is a survey.")
    if (result.submission, result.target, result.head) != (revision.submission_id, job.target_name, job.head):
        raise Refused("The evidence is about another submission, target or head.")
    if result.environment.hardware not in _may_run_on(attempt, revision):
        raise Refused(f"The job is for {job.hardware}, and the evidence is from {result.environment.hardware}.")
    if result.ladder != LADDER:
        raise Refused(_OTHER_LADDER)
    if result.rung != job.rungs[len(stored)]:
        raise Refused(f"The next check is {job.rungs[len(stored)]}.")
    Evidence.objects.create(attempt=attempt, rung=result.rung, data=result.model_dump(mode="json"))
    _log("Rung judged", job, attempt, rung=result.rung, status=result.status.value, seconds=result.seconds)
    statuses = {each.status for each in [*stored, result]}
    has_stopped = any(each.stops_the_run for each in [*stored, result])
    if result.rung == _LAST_CHECK and not has_stopped and _defers_timing(attempt, revision):
        job.last_rung = _LAST_CHECK
        job.save(update_fields=["last_rung"])
        if revision.is_current:
            enqueue(revision, precheck=False, first_rung=TIMED_RUNGS[0])
    if result.rung == job.last_rung:
        _end(attempt, Attempt.State.INVALID if Status.INVALID in statuses else Attempt.State.DONE)
    else:
        summarise(revision)


@transaction.atomic
def record_survey(attempt: Attempt, result: breakdown.Survey) -> None:
    """Store a survey, which ends the attempt. Sending the same again changes nothing."""
    _lock(attempt.job)
    if result in [row.record for row in Survey.objects.filter(attempt=attempt)]:
        return
    heartbeat(attempt, "")
    job = attempt.job
    if job.revision_id or result.head != job.head:
        raise Refused(f"This job is not a survey of {result.head}.")
    if result.environment.hardware != job.hardware:
        raise Refused(f"The job is for {job.hardware}, and the survey is from {result.environment.hardware}.")
    Survey.objects.create(attempt=attempt, data=result.model_dump(mode="json"))
    _end(attempt, Attempt.State.DONE if result.breakdown else Attempt.State.INVALID)


def summarise(revision: Revision) -> Progress:
    """Update the revision's columns that lists show, after new evidence or a move of the head."""
    progress = progress_of(revision)
    failed, gain = progress.comparison.stopped_at, progress.comparison.gain
    Revision.objects.filter(pk=revision.pk).update(
        verdict=progress.verdict,
        is_stale=progress.is_stale,
        failed_rung=failed or "",
        failure=progress.rungs[failed].summary if failed else "",
        unchecked=progress.unchecked,
        gain=gain.value if gain else None,
        checks_data=rechecks_of(revision).checks(progress).model_dump(mode="json"),
        **baseline_columns(progress),
        **finding_columns(progress),
    )
    if progress.verdict is Verdict.REJECTED and not progress.is_stale:
        cancel_queued(revision.jobs.filter(is_recheck=False))
    return progress


def release(runner: Runner, *, is_fault: bool, ticket: str | None = None) -> None:
    """End the attempts that a runner holds, or only the one for `ticket`, so that their jobs are queued again."""
    for attempt in _held_by(runner):
        if ticket in (None, attempt.ticket):
            _end(attempt, Attempt.State.LOST if is_fault else Attempt.State.INTERRUPTED)


def time_out(runner: Runner, ticket: str) -> None:
    """End an attempt that Celery has stopped at its time limit. Like a crash, that uses up one of the job's."""
    for attempt in _held_by(runner).filter(ticket=ticket):
        _end(attempt, Attempt.State.TIMED_OUT)


@transaction.atomic
def cancel_revoked(runner: Runner, ticket: str) -> None:
    """Cancel the job whose task was revoked in Celery, and say so in its review."""
    if not (attempt := _held_by(runner).filter(ticket=ticket).first()):
        return
    _lock(job := attempt.job)
    if not _held_by(runner).filter(pk=attempt.pk).exists():
        return
    cancel(Job.objects.filter(pk=job.pk))
    job.state = Job.State.CANCELLED
    _log("Attempt ended", job, attempt, outcome=Attempt.State.CANCELLED.value)
    if job.revision and not job.is_recheck:
        rung = progress_of(job.revision).unfinished(attempt) or ""
        reason = f"Its Celery task was revoked on the runner {runner.name}."
        events.record(Event.Kind.RUN_CANCELLED, job.revision, None, reason=reason, rung=rung)


def leave(runner: Runner, ticket: str | None = None) -> None:
    Runner.objects.filter(pk=runner.pk).update(has_left=True)
    release(runner, is_fault=False, ticket=ticket)


def renew_leases() -> None:
    """Extend every lease after the portal was down, since no heartbeat could arrive meanwhile."""
    Attempt.objects.filter(state=Attempt.State.RUNNING).update(lease_until=_new_lease())


def sweep() -> None:
    """End attempts whose lease has run out, and send tasks for the jobs that nobody holds."""
    expired = Attempt.objects.filter(state=Attempt.State.RUNNING, lease_until__lt=timezone.now())
    for attempt in expired:
        with transaction.atomic():
            _lock(attempt.job)
            if expired.select_for_update(no_key=True).filter(pk=attempt.pk).first():  # No heartbeat came meanwhile.
                _end(attempt, Attempt.State.LOST)
    dispatch.send_tasks()


def _note_idle(runner: Runner, capabilities: Capabilities, ticket: str | None = None) -> None:
    """Check in a runner that says it has no job. If it holds an attempt, it has lost it, or its token is shared."""
    for held in _held_by(runner):
        if held.ticket != ticket:
            if _was_just_renewed(held):
                raise Refused(_SHARED_TOKEN)
            _end(held, Attempt.State.LOST)
    check_in(runner, capabilities)


@transaction.atomic
def _take(runner: Runner, job: Job, claim: Claim) -> Attempt | None:
    """Give the job to the runner. Returns None if another runner was quicker."""
    Runner.objects.select_for_update(no_key=True).get(pk=runner.pk)
    if held := _held_by(runner).first():  # It has made two claims at once.
        if held.ticket == claim.ticket:
            return held
        raise Refused(_SHARED_TOKEN)
    _lock(job)
    if claim.offer and not dispatch.is_open(claim.offer):
        return None
    queue = routing.Queue()
    job.state, job.head = Job.State.RUNNING, queue.head_of(job).name
    if job.revision and job.first_rung in TIMED_RUNGS and progress_of(job.revision).has_weaker_checks:
        job.first_rung = RUNGS[0]  # It was queued before an upgrade.
    taken = {"state": job.state, "head": job.head, "first_rung": job.first_rung}
    if not runner.fits(queue.needs(job)) or not queue.jobs.filter(pk=job.pk).update(**taken):
        return None
    if job.revision and job.hardware != CPU.kind:
        cancel_queued(job.revision.jobs.filter(hardware=CPU.kind))
    attempt = Attempt.objects.create(job=job, runner=runner, lease_until=_new_lease(), ticket=claim.ticket)
    _log("Attempt begun", job, attempt, waited=round((attempt.started_at - job.created_at).total_seconds(), 3))
    return attempt


def _may_run_on(attempt: Attempt, revision: Revision) -> set[str]:
    """List the hardware that evidence may name. A precheck may use the runner's GPU, unless the target asks for it."""
    kinds, wanted = {attempt.job.hardware, CPU.kind, "gpu"}, revision.target.hardware
    gpu = attempt.runner.gpu_info
    return kinds | {gpu.kind} if gpu and wanted.is_gpu and gpu.kind != wanted.kind else kinds


def _defers_timing(attempt: Attempt, revision: Revision) -> bool:
    """Return True if the slow, timed rungs go back in the queue: this runner cannot time, or others are waiting."""
    if attempt.job.is_recheck or attempt.job.hardware != revision.target.hardware.kind:
        return False
    if not attempt.runner.fits(routing.timing_needs(revision.served_target)):
        return True
    waiting = routing.Queue().next_for(set(attempt.runner.tags))
    return waiting is not None and waiting.revision is not None and revision.is_current


@transaction.atomic
def _end(attempt: Attempt, state: Attempt.State) -> None:
    job = attempt.job
    _lock(job)
    running = Attempt.objects.filter(pk=attempt.pk, state=Attempt.State.RUNNING)
    if not running.update(state=state, doing="", ended_at=timezone.now()):
        return
    faults = job.attempts.filter(state__in=_FAULTS).count()
    if state == Attempt.State.DONE:
        job.state = Job.State.QUEUED if _another_may_have_its_base(attempt) else Job.State.DONE
    elif job.revision and not (job.is_recheck or job.revision.is_current):  # Nobody waits for another attempt.
        job.state = Job.State.CANCELLED
    else:
        job.state = Job.State.QUEUED if faults < MAX_FAULTY_ATTEMPTS else Job.State.GIVEN_UP
    job.save(update_fields=["state"])
    _log("Attempt ended", job, attempt, outcome=state.value)
    if job.state == Job.State.QUEUED:
        dispatch.send_on_commit()
    if job.revision:
        progress = summarise(job.revision)
        pending = list(job.revision.jobs.filter(state__in=Job.PENDING))
        if job not in pending and job.is_recheck:
            _announce_recheck(job.revision, job)
        elif job not in pending and job.last_rung == RUNGS[-1]:
            events.record(
                Event.Kind.RUN_FINISHED,
                job.revision,
                None,
                verdict=progress.verdict.value,
                unchecked=progress.unchecked,
                rung=progress.deciding.rung if progress.deciding else "",
                summary=progress.deciding.summary if progress.deciding else "",
                attempt=attempt.pk,
                hardware=job.hardware,
                is_last=not pending,
            )


def _another_may_have_its_base(attempt: Attempt) -> bool:
    """Return True if the runner lacked a patch's base, and another that fits the job has yet to say so."""
    job = attempt.job
    lacking = Evidence.objects.filter(attempt__job=job, data__lacks_base=True)
    if not (job.revision and lacking.filter(attempt=attempt).exists() and job.revision.is_current):
        return False
    needs = routing.Queue().needs(job)
    return any(each.fits(needs) for each in Runner.objects.ready().exclude(pk__in=lacking.values("attempt__runner")))


def _announce_recheck(revision: Revision, job: Job) -> None:
    found = rechecks_of(revision)
    status = Status.FAIL if found.failure else Status.INCONCLUSIVE if found.problem else Status.PASS
    rung, summary = (found.failure.rung, found.failure.summary) if found.failure else ("", found.problem)
    events.record(
        Event.Kind.RECHECKED, revision, None, verdict=status.value, rung=rung, summary=summary, hardware=job.hardware
    )


def _lock(job: Job) -> None:
    if job.revision:
        Review.objects.select_for_update(no_key=True).get(pk=job.revision.review_id)
    else:
        Job.objects.select_for_update(no_key=True).get(pk=job.pk)


def _held_by(runner: Runner) -> QuerySet[Attempt]:
    return runner.attempts.filter(state=Attempt.State.RUNNING)


def _new_lease() -> datetime:
    return timezone.now() + timedelta(seconds=settings.LEASE_SECONDS)


def _was_just_renewed(attempt: Attempt) -> bool:
    return attempt.lease_until > max(timezone.now(), _new_lease() - timedelta(seconds=4 * HEARTBEAT_SECONDS))


def _log(message: str, job: Job, attempt: Attempt | None = None, **facts: object) -> None:
    """Log when the transaction commits, so that a rollback logs nothing."""
    facts |= {"job": job.pk, "state": str(job.state), "hardware": job.hardware, "head": job.head}
    facts |= {"review": job.revision.review_id} if job.revision else {}
    facts |= {"attempt": attempt.pk, "runner": attempt.runner.name} if attempt else {}
    transaction.on_commit(lambda: logger.info(message, extra={"facts": facts}))
