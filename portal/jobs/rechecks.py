"""Works out what the rechecks of an accepted kernel have found. They change neither its verdict nor its decision."""

from collections import defaultdict
from dataclasses import dataclass

from kernels.checked import CheckedRange
from kernels.heads import Checks
from portal.jobs.models import Evidence, Job
from portal.jobs.queries import Progress, activity
from portal.reviews.models import Revision
from runner.results import evidence
from runner.results.checked import checks_of
from runner.results.evidence import Status


@dataclass(frozen=True)
class Rechecks:
    revision: Revision
    jobs: list[Job]
    attempts: list[list[evidence.Evidence]]
    """The records of each attempt, oldest first."""

    @property
    def failure(self) -> evidence.Evidence | None:
        """The first failure, which stands whatever later rechecks find."""
        return next((each for records in self.attempts for each in records if each.status is Status.FAIL), None)

    @property
    def passed(self) -> list[evidence.Evidence]:
        """The records of the latest attempt that passed every check on the target's own hardware, if one has."""
        return next((records for records in reversed(self.attempts) if not self._obstacle(records)), [])

    @property
    def pending(self) -> list[Job]:
        return [job for job in self.jobs if job.state in Job.PENDING]

    @property
    def activity(self) -> str:
        return activity(self.pending)

    @property
    def problem(self) -> str:
        """Say why the latest recheck ended with neither a pass nor a failure. It is empty if it had either."""
        if self.failure or self.pending or not self.jobs:
            return ""
        return self._obstacle(self.attempts[-1] if self.attempts else [])

    @property
    def range(self) -> CheckedRange | None:
        """The range in which the kernel serves. A patch has none."""
        revision = self.revision
        if revision.served_target.takes_patches:
            return None
        return revision.checks.range_of(revision.submission.content, revision.target)

    def checks(self, progress: Progress) -> Checks:
        """Derive what is known of the kernel, from the evidence that it was judged on and from its rechecks."""
        failure = self.failure and f"At {self.failure.rung}: {self.failure.headline}"
        return checks_of(self.passed or progress.rungs.values()).model_copy(update={"failure": failure or ""})

    def _obstacle(self, records: list[evidence.Evidence]) -> str:
        hardware = self.revision.target.hardware
        for record in records:
            if not record.is_cleared:
                return f"At {record.rung}: {record.summary}"
            if record.environment.hardware != hardware.kind:
                return f"It ran on {record.environment.device}, and the target is for {hardware.label}."
        is_whole = records and {record.rung for record in records} >= set(records[0].ladder.checks)
        return "" if is_whole else "It stopped before the last check."


def rechecks_of(revision: Revision) -> Rechecks:
    # Jobs before evidence: a job that is seen as finished then has all its evidence.
    jobs, attempts = list(revision.jobs.filter(is_recheck=True).order_by("pk")), defaultdict(list)
    for row in Evidence.objects.filter(attempt__job__in=jobs).order_by("pk"):
        attempts[row.attempt_id].append(row.record)
    return Rechecks(revision, jobs, list(attempts.values()))
