"""Shows what each runner is doing, and estimates from recent jobs when each waiting job will start."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import cast

from django.utils import timezone

from kernels.engine_flags import command_to_allow
from kernels.patches import PatchManifest
from portal.core.portable import ByCodePoint
from portal.jobs.models import Attempt, Job, Runner
from portal.jobs.routing import Queue
from runner.ladder.rungs import TIMED_RUNGS
from runner.worker.protocol import ENGINE_FLAG, VLLM_ENGINE

SHOWN = 100
"""The number of jobs that are shown for each kind of hardware."""
_RECENT_ATTEMPTS = 100
_UNKNOWN = float("inf")


@dataclass(frozen=True)
class RunnerStatus:
    runner: Runner
    attempt: Attempt | None

    @property
    def state(self) -> str:
        runner = self.runner
        if not runner.is_alive:
            return "offline"
        return "busy" if self.attempt else "paused" if runner.problem else "idle"


@dataclass(frozen=True)
class QueuedJob:
    job: Job
    position: int | None
    """It counts from 1, and is None past `SHOWN`."""
    missing_tags: list[str]
    """The tags that the best-matching online runner lacks. It is empty if one fits."""
    seconds: float | None
    """The estimated wait, or None if no similar job has run."""
    missing_command: str = ""
    """The command that the owner of the best-matching runner has to run for this job to start."""

    @property
    def lacks_vllm(self) -> bool:
        return any(tag.startswith(VLLM_ENGINE) for tag in self.missing_tags)

    @property
    def reason(self) -> str:
        """Say why the job has not started."""
        if not self.missing_tags:
            place = f"Number {self.position}" if self.position else f"Behind over {SHOWN} jobs"
            return f"{place} in the {self.job.hardware} queue."
        remedy = f" On a runner's machine, run: {self.missing_command}" * bool(self.missing_command)
        return f"No runner fits. None that is online offers {' with '.join(self.missing_tags)}.{remedy}"


class Forecast:
    def __init__(self) -> None:
        self.queue = Queue()

    @cached_property
    def statuses(self) -> list[RunnerStatus]:
        running = Attempt.objects.filter(state=Attempt.State.RUNNING).select_related("job__revision")
        held = {attempt.runner_id: attempt for attempt in running}
        runners = Runner.objects.filter(is_revoked=False).order_by(ByCodePoint("name"))
        return [RunnerStatus(each, held.get(each.pk)) for each in runners]

    def places(self, hardware: str) -> list[QueuedJob]:
        """Simulate the queue: each job goes to the first runner to be free among those that fit it."""
        free = {status.runner: self._remaining(status.attempt) for status in self._ready}
        fitting: dict[frozenset[str], list[Runner]] = {}
        places = []
        for position, job in enumerate(self.queue.on(hardware)[:SHOWN], 1):
            needs = frozenset(self.queue.needs(job))
            if needs not in fitting:
                fitting[needs] = [runner for runner in free if runner.fits(needs)]
            willing = [runner for runner in fitting[needs] if job.pk not in self._declined[runner]]
            runner = min(willing, key=free.__getitem__, default=None)
            start = free[runner] if runner else _UNKNOWN
            seconds = None if start == _UNKNOWN else start
            places.append(QueuedJob(job, position, [], seconds) if runner else self._unplaced(job, position))
            if runner:
                free[runner] += self._duration(job)
        return places

    def place_of(self, job: Job) -> QueuedJob:
        found = (place for place in self.places(job.hardware) if place.job == job)
        return next(found, None) or self._unplaced(job, None)

    def _unplaced(self, job: Job, position: int | None) -> QueuedJob:
        """Describe a job by what the best-matching runner lacks for it."""
        needs, hardware = self.queue.needs(job), f"hardware:{job.hardware}"
        offered = (set(status.runner.tags) for status in self._ready if hardware in status.runner.tags)
        best = min(offered, key=lambda tags: len(needs - tags), default=set[str]())
        missing = sorted(needs - best) if best else [hardware, *needs & {VLLM_ENGINE}, *sorted(_flags(needs))]
        willing = (each for each, jobs in self._declined.items() if job.pk not in jobs)
        if not missing and job.revision and not any(runner.fits(needs) for runner in willing):
            missing = [f"base:{cast(PatchManifest, job.revision.manifest).patch.base[:12]}"]
        # The command replaces the runner's list, so it repeats what is allowed already.
        command = command_to_allow(tag.removeprefix(ENGINE_FLAG) for tag in _flags(needs | best))
        is_mended = any(tag.startswith((VLLM_ENGINE, ENGINE_FLAG)) for tag in missing)
        return QueuedJob(job, position, missing, None, command if is_mended else "")

    @cached_property
    def _ready(self) -> list[RunnerStatus]:
        return [status for status in self.statuses if status.state in ("busy", "idle")]

    @cached_property
    def _declined(self) -> dict[Runner, frozenset[int]]:
        """The waiting patches whose base each runner lacks."""
        return {status.runner: self.queue.declined_by(status.runner) for status in self._ready}

    @cached_property
    def _durations(self) -> dict[tuple[str, ...], float]:
        done = Attempt.objects.filter(state=Attempt.State.DONE, ended_at__isnull=False).select_related("job")
        samples = defaultdict(list)
        for attempt in done.order_by("-pk")[:_RECENT_ATTEMPTS]:
            assert attempt.ended_at
            for key in _duration_keys(attempt.job):
                samples[key].append((attempt.ended_at - attempt.started_at).total_seconds())
        return {key: fmean(seconds) for key, seconds in samples.items()}

    def _duration(self, job: Job) -> float:
        return next((self._durations[each] for each in _duration_keys(job) if each in self._durations), _UNKNOWN)

    def _remaining(self, attempt: Attempt | None) -> float:
        if attempt is None:
            return 0
        return max(1, self._duration(attempt.job) - (timezone.now() - attempt.started_at).total_seconds())


def _flags(tags: set[str]) -> set[str]:
    return {tag for tag in tags if tag.startswith(ENGINE_FLAG)}


def _duration_keys(job: Job) -> list[tuple[str, ...]]:
    """Return the keys under which jobs of a similar duration are grouped, the most specific first."""
    work = "survey" if job.revision_id is None else "timing" if job.first_rung in TIMED_RUNGS else "ladder"
    return [(job.hardware, work, job.target_name), (job.hardware, work)]
