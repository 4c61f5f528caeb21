"""Works out the progress of a revision or a survey from its jobs and their results."""

from dataclasses import dataclass
from math import isfinite

from django.db.models import Q, QuerySet

from kernels import heads
from kernels.checked import CheckedRange
from kernels.targets import CPU, HARDWARE, Hardware, Target
from portal.jobs.models import Attempt, Evidence, Job, Runner, Survey
from portal.reviews.heads import Head, current_head, head_for, number_of
from portal.reviews.models import Revision
from portal.targets.queries import find_target
from runner.ladder.rungs import LADDER
from runner.results import evidence
from runner.results.baseline import Baseline, baseline_of, engine_label
from runner.results.checked import checks_of
from runner.results.comparison import Comparison, compare
from runner.results.evidence import Status
from runner.results.ladder import Rung, merged
from runner.results.unchecked import why_unchecked
from runner.results.verdict import Verdict, counted_records, is_stale, verdict
from runner.results.whole_model import WholeModel, estimate


@dataclass(frozen=True)
class Progress:
    rungs: dict[Rung, evidence.Evidence]
    verdict: Verdict
    comparison: Comparison
    pending: list[Job]
    attempts: list[Attempt]
    rows: list[Evidence]
    """The evidence of all attempts, oldest first."""
    head: Head
    """The head that the verdict is about."""
    is_stale: bool
    whole_model: WholeModel | None = None
    """On a slice, the estimate for all the model's layers."""

    @property
    def ladder(self) -> tuple[Rung, ...]:
        """The rungs that the revision is judged by: those of its evidence, and today's if a run is still to come."""
        ladders = [record.ladder for record in self.rungs.values()]
        return merged([*ladders, LADDER] if self.pending or not ladders else ladders)

    @property
    def timed_on(self) -> Head:
        timed = next((record for record in self.rungs.values() if record.is_timed), None)
        return self.head.at(number_of(timed.head)) if timed else self.head

    @property
    def required_gain(self) -> float:
        """The gain to exceed. For a fix or a refactor, a run adds what the head has already lost."""
        served = self.rungs.get("serving")
        standing = served.workloads[0].standing if served and served.workloads else 1
        return self.comparison.claim.required_gain(self.head.target) / standing

    @property
    def baseline(self) -> Baseline:
        met = self.head.as_measured
        return baseline_of(self.rungs, met.target, met.name)

    @property
    def checks_version(self) -> int | None:
        """The version of the checks that judged it, or None if none has yet."""
        return max((record.ladder.version for record in self.rungs.values()), default=None)

    @property
    def checked(self) -> CheckedRange | None:
        """How far its sizes were checked, if its evidence says and has found no fault."""
        return None if self.comparison.stopped_at in LADDER.checks else checks_of(self.rungs.values()).range

    @property
    def has_weaker_checks(self) -> bool:
        """True if only an earlier version of the checks has judged it, and found no failure that stands."""
        is_settled = self.verdict is Verdict.REJECTED and not self.is_stale
        return (self.checks_version or LADDER.version) < LADDER.version and not is_settled

    @property
    def needs_only_timing(self) -> bool:
        """True if every untimed rung of today's checks has passed on the target's own hardware."""
        records = [self.rungs.get(rung) for rung in LADDER.checks]
        kind = self.head.target.hardware.kind
        has_passed = all(each and each.is_cleared and each.environment.hardware == kind for each in records)
        return has_passed and not self.has_weaker_checks

    @property
    def unchecked(self) -> str:
        return why_unchecked(self.rungs)

    @property
    def waived(self) -> list[Rung]:
        return [rung for rung, record in self.rungs.items() if record.is_waived]

    @property
    def is_held(self) -> bool:
        """True if its job on a GPU is held. One on a CPU runs regardless."""
        return any(job.is_held for job in self.pending)

    @property
    def running(self) -> Attempt | None:
        return next((attempt for attempt in self.attempts if attempt.state == Attempt.State.RUNNING), None)

    @property
    def running_rung(self) -> Rung | None:
        return self.unfinished(self.running) if self.running else None

    def unfinished(self, attempt: Attempt) -> Rung | None:
        """Return the first rung of the attempt's job that it has not reported."""
        reported = [row.record for row in self.rows if row.attempt_id == attempt.pk]
        if not reported:
            return attempt.job.first_rung
        rung, rungs = reported[-1].rung, reported[-1].ladder.rungs
        return None if rung in (attempt.job.last_rung, rungs[-1]) else rungs[rungs.index(rung) + 1]

    @property
    def deciding(self) -> evidence.Evidence | None:
        """The record that best says why the revision is not eligible."""
        records = [record for record in self.rungs.values() if not record.is_waived]
        reasons = [Status.FAIL] if self.running else [Status.FAIL, Status.INVALID, Status.INCONCLUSIVE, Status.SKIPPED]
        return next((record for status in reasons for record in records if record.status is status), None)

    @property
    def activity(self) -> str:
        return activity(self.pending)


@dataclass(frozen=True)
class SurveyProgress:
    latest: Survey | None
    """The latest survey that succeeded."""
    pending: list[Job]
    doing: str
    problem: str
    """The reason why the latest job was given up, if it was."""

    @property
    def activity(self) -> str:
        return activity(self.pending)


def activity(pending: list[Job]) -> str:
    """Say what the unfinished jobs are doing. Returns "" if there are none."""
    if any(job.state == Job.State.RUNNING for job in pending):
        return "Running"
    if pending and all(job.is_held for job in pending):
        return "Held: tried before"
    if pending and all(job.hardware != CPU.kind for job in pending):
        return "Waits for a GPU runner"
    return "Queued" if pending else ""


def progress_of(revision: Revision) -> Progress:
    # Jobs before evidence: a job that is seen as finished then has all its evidence.
    jobs = revision.jobs.filter(is_recheck=False)
    pending = list(jobs.filter(state__in=Job.PENDING).order_by("pk"))
    attempts = list(Attempt.objects.filter(job__in=jobs).select_related("job", "runner").order_by("pk"))
    rows = list(Evidence.objects.filter(attempt__job__in=jobs).order_by("pk"))
    records, head = [row.record for row in (*_inherited(revision), *rows)], head_for(revision)
    if not revision.follows_the_head:  # Nothing more is decided about it, so it stays with the last head that it met.
        head = head.at(max((number_of(record.head) for record in records), default=0))
    met = head.as_measured
    rungs = counted_records(records, met.target, met.name)
    comparison = compare(revision.manifest.claim, rungs)
    judged, whole = verdict(rungs, met.target, met.name), estimate(revision.manifest, met.target, comparison, rungs)
    return Progress(rungs, judged, comparison, pending, attempts, rows, head, is_stale(rungs, met.name), whole)


def _inherited(revision: Revision) -> QuerySet[Evidence]:
    """Return the evidence on the review's earlier revisions with the same files, where a run failed or was unsure.

    Sending the files again thus hides no more than running them again does.
    """
    if revision.number == 1:
        return Evidence.objects.none()
    same = Revision.objects.filter(
        review=revision.review_id, submission=revision.submission_id, number__lt=revision.number
    )
    rows = Evidence.objects.filter(attempt__job__revision__in=same)
    is_unsure = Q(rung="serving", data__status=Status.INCONCLUSIVE.value)
    unlucky = rows.filter(Q(data__status=Status.FAIL.value) | is_unsure)
    return rows.order_by("pk") if unlucky.exists() else rows.none()


def _served(revision: Revision) -> list[evidence.Evidence]:
    """Return the records of `serving` that count for a revision, oldest first."""
    own = Evidence.objects.filter(attempt__job__revision=revision, rung="serving").order_by("pk")
    return [row.record for row in (*_inherited(revision).filter(rung="serving"), *own)]


def seed_to_repeat(job: Job) -> int | None:
    """Return the seed of a rung that a fault of the host cut short, until that rung has passed with it.

    With new cases, a kernel that kills itself on those that it gets wrong could pass at its next attempt.
    """
    rows = Evidence.objects.filter(attempt__job__revision=job.revision_id, rung__in=job.rungs)
    for rung, seed in rows.filter(data__failure__is_host_fault=True).order_by("pk").values_list("rung", "data__seed"):
        if not rows.filter(rung=rung, data__seed=seed, data__status=Status.PASS.value).exists():
            return int(seed)
    return None


def served_before(job: Job) -> list[evidence.Evidence]:
    """Return what today's `serving` has found of the job's revision against its head, oldest first."""
    records = [record for record in _served(job.revision) if record.head == job.head] if job.revision else []
    return [record for record in records if record.workloads and record.ladder.version == LADDER.version]


def available_hardware() -> dict[str, Hardware]:
    """Return, by kind, the hardware that a new target can ask for: what is known, and what runners have described."""
    runners = Runner.objects.filter(is_revoked=False, gpu__isnull=False).order_by("seen_at")
    described = (runner.gpu_info.hardware for runner in runners if runner.gpu_info)
    return {each.kind: each for each in (*HARDWARE.values(), *described) if each and each.devices == 1}


def head_of(job: Job) -> Head:
    return current_head(find_target(job.target_name)).at(number_of(job.head))


def head_file(head: Head) -> heads.Head:
    """Return a head as runners and `verify` get it, with the gain that each kernel showed on every workload."""
    gains = []
    for move in head.seated:
        before = head.at(move.number - 1).as_measured
        served = counted_records(_served(move.revision), before.target, before.name).get("serving")
        gains.append({run.label: run.gain.value for run in served.workloads} if served else {})
    return head.content.model_copy(update={"gains": tuple(gains)})


def survey_progress(head: Head) -> SurveyProgress:
    job = Job.objects.filter(revision=None, head=head.name).order_by("pk").last()
    if job is None:
        return SurveyProgress(None, [], "", "")
    surveys = Survey.objects.filter(attempt__job__head=head.name).order_by("pk")
    running = job.attempts.filter(state=Attempt.State.RUNNING).first()
    problem = ""
    if job.state == Job.State.GIVEN_UP:
        failed = surveys.filter(attempt__job=job).last()
        is_slow = job.attempts.filter(state=Attempt.State.TIMED_OUT).exists()
        unreported = "It ran past its runner's time limit." if is_slow else "Its runner was lost."
        problem = (failed.record.problem or "The runner gave no reason.") if failed else unreported
    return SurveyProgress(
        latest=surveys.filter(attempt__state=Attempt.State.DONE).last(),
        pending=[job] if job.state in Job.PENDING else [],
        doing=running.doing if running else "",
        problem=problem,
    )


def surveyed_throughput(target: Target) -> dict[str, tuple[float | None, str]]:
    """Return each head's output tokens per second and its engine, from its latest survey."""
    done = Survey.objects.filter(attempt__job__head__startswith=f"{target.name}@", attempt__state=Attempt.State.DONE)
    rows = done.order_by("pk").values_list(
        "attempt__job__head", "data__account__tokens_per_second", "data__account__engine"
    )
    return {
        head: (rate, engine_label(target, evidence.Engine.model_validate(engine) if engine else None))
        for head, rate, engine in rows
    }


def baseline_columns(progress: Progress) -> dict[str, str]:
    found = progress.baseline
    return {"baseline": found.sentence, "engine": found.engine} if found.is_measured else {"baseline": "", "engine": ""}


def finding_columns(progress: Progress) -> dict[str, str | float | None]:
    failed, gain = progress.comparison.stopped_at, progress.comparison.gain
    return {
        "headline": progress.rungs[failed].headline if failed else "",
        "gain_low": gain.low if gain else None,
        "gain_high": gain.high if gain and isfinite(gain.high) else None,
    }
