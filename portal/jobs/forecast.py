"""Who is doing what, and when each waiting job should start, going by how long recent ones took."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from django.utils import timezone

from kernels.targets import ADD_VLLM
from portal.jobs.models import Attempt, Job, Runner
from portal.jobs.routing import Line
from runner.results.evidence import TIMED_RUNGS
from runner.worker.protocol import VLLM_ENGINE

SHOWN = 100
"""Of each hardware's line."""
_RECENT_ATTEMPTS = 100
_UNKNOWN = float("inf")


@dataclass(frozen=True)
class Post:
    runner: Runner
    attempt: Attempt | None

    @property
    def state(self) -> str:
        runner = self.runner
        if not runner.is_alive:
            is_mute = runner.seen_at and not (runner.is_registered or runner.has_left or self.attempt)
            return "unknown" if is_mute else "offline"
        return "busy" if self.attempt else "paused" if runner.problem else "idle"


@dataclass(frozen=True)
class Place:
    job: Job
    position: int | None
    """From 1. None past `SHOWN`."""
    lacks: list[str]
    """If no runner that is online fits the job, what the nearest one does not offer."""
    seconds: float | None
    """Until it starts. None if there is nothing to go by."""

    @property
    def missing_command(self) -> str:
        """What a runner's owner has to run for this job to start."""
        return ADD_VLLM if any(word.startswith(VLLM_ENGINE) for word in self.lacks) else ""


class Forecast:
    def __init__(self) -> None:
        self.line = Line()

    @cached_property
    def posts(self) -> list[Post]:
        running = Attempt.objects.filter(state=Attempt.State.RUNNING).select_related("job__revision")
        held = {attempt.runner_id: attempt for attempt in running}
        return [Post(each, held.get(each.pk)) for each in Runner.objects.filter(is_revoked=False).order_by("name")]

    def places(self, hardware: str) -> list[Place]:
        """Plays the line through: each job goes to the first runner to be free among those that fit it."""
        free = {post.runner: self._remaining(post.attempt) for post in self._ready}
        fitting: dict[frozenset[str], list[Runner]] = {}
        places = []
        for position, job in enumerate(self.line.on(hardware)[:SHOWN], 1):
            needs = frozenset(self.line.needs(job))
            if needs not in fitting:
                fitting[needs] = [runner for runner in free if runner.fits(needs)]
            runner = min(fitting[needs], key=free.__getitem__, default=None)
            start = free[runner] if runner else _UNKNOWN
            places.append(Place(job, position, [] if runner else self.lacks(job), None if start == _UNKNOWN else start))
            if runner:
                free[runner] += self._duration(job)
        return places

    def place_of(self, job: Job) -> Place:
        found = (place for place in self.places(job.hardware) if place.job == job)
        return next(found, None) or Place(job, None, self.lacks(job), None)

    def lacks(self, job: Job) -> list[str]:
        needs, hardware = self.line.needs(job), f"hardware:{job.hardware}"
        gaps = [needs.difference(post.runner.offers) for post in self._ready if hardware in post.runner.offers]
        return min(map(sorted, gaps), key=len, default=[hardware, *needs & {VLLM_ENGINE}])

    @cached_property
    def _ready(self) -> list[Post]:
        return [post for post in self.posts if post.state in ("busy", "idle")]

    @cached_property
    def _durations(self) -> dict[tuple[str, ...], float]:
        done = Attempt.objects.filter(state=Attempt.State.DONE, ended_at__isnull=False).select_related("job")
        samples = defaultdict(list)
        for attempt in done.order_by("-pk")[:_RECENT_ATTEMPTS]:
            assert attempt.ended_at
            for likeness in _likenesses(attempt.job):
                samples[likeness].append((attempt.ended_at - attempt.started_at).total_seconds())
        return {likeness: fmean(seconds) for likeness, seconds in samples.items()}

    def _duration(self, job: Job) -> float:
        return next((self._durations[each] for each in _likenesses(job) if each in self._durations), _UNKNOWN)

    def _remaining(self, attempt: Attempt | None) -> float:
        if attempt is None:
            return 0
        return max(1, self._duration(attempt.job) - (timezone.now() - attempt.started_at).total_seconds())


def _likenesses(job: Job) -> list[tuple[str, ...]]:
    """What it has in common with jobs that take about as long, the closest first."""
    work = "survey" if job.revision_id is None else "timing" if job.first_rung in TIMED_RUNGS else "climb"
    return [(job.hardware, work, job.target_name), (job.hardware, work)]
