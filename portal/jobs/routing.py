"""Routes jobs by tags: a runner may take a job if it has every tag that the job needs."""

import heapq
from collections.abc import Iterator, Set
from functools import cached_property, lru_cache
from itertools import count

from django.db.models import Exists, OuterRef, Q, QuerySet

from kernels.own_base import has_own_base, judged_on
from kernels.patches import PatchManifest
from kernels.submission import Submission, needs_nvcc
from kernels.targets import CPU, Target
from portal.jobs.models import Evidence, Job, Runner
from portal.reviews import models as reviews
from portal.reviews.heads import Head, current_head, number_of
from portal.targets.queries import find_target
from runner.engine.installed import ADDABLE
from runner.ladder.rungs import TIMED_RUNGS
from runner.worker.protocol import NVCC, TIMING, Capabilities, engine_tags, flag_tags

CONFINEMENT = "runner:confined"
_PAGE = 50


def submission_needs(submission: Submission, hardware: str) -> set[str]:
    """List the tags needed to build a submission on this hardware. `runner.worker.capabilities` lists a runner's."""
    if isinstance(submission.manifest, PatchManifest):  # Its target names the engine.
        return set()
    needs = {f"language:{part.language}" for part in submission.manifest.parts}
    if environment := submission.manifest.source.environment:
        needs.add(f"environment:{environment}")
    if hardware != CPU.kind and needs_nvcc(submission):
        needs.add(NVCC)
    return needs


def timing_needs(target: Target) -> set[str]:
    """List the further tags that the timed rungs and surveys need."""
    device = "cuda" if target.hardware.is_gpu else "cpu"
    must_be_added = target.engine_name in ADDABLE and not target.takes_patches
    engine = engine_tags(target.engine_name, device) | flag_tags(target.engine_flags)
    return {TIMING, *engine} if must_be_added else {TIMING}


def job_needs(job: Job, head: Head) -> set[str]:
    needs = {f"hardware:{job.hardware}"}
    if head.target.takes_patches:
        needs |= {f"engine:{head.target.engine}", *flag_tags(head.target.engine_flags)}
    for revision in filter(None, [job.revision, *(move.revision for move in head.seated)]):
        needs |= _stored_needs(revision.submission_id, job.hardware)
        if not revision.is_own_code:
            needs.add(CONFINEMENT)
    if not job.revision or job.first_rung in TIMED_RUNGS:
        needs |= timing_needs(head.target)
    return needs


def runner_tags(capabilities: Capabilities) -> set[str]:
    """Express a runner's capabilities as the tags that `job_needs` returns."""
    tags = {*capabilities.tags, *(f"hardware:{kind}" for kind in capabilities.hardware)}
    return tags if capabilities.own_code_only else tags | {CONFINEMENT}


class Queue:
    """The waiting jobs, in order. It caches the heads that it looks up, so make a new one for each request."""

    def __init__(self) -> None:
        self._heads: dict[str, Head] = {}
        self.jobs = Job.objects.filter(state=Job.State.QUEUED, is_held=False).order_by("lane", "round", "pk")

    def head_of(self, job: Job) -> Head:
        """Return the head that the job would be measured against if it started now."""
        if job.target_name not in self._heads:
            self._heads[job.target_name] = current_head(find_target(job.target_name))
        head = self._heads[job.target_name]
        patch = _stored_patch(job.revision.submission_id) if job.revision and head.target.engine else None
        if patch and has_own_base(patch, head.target):
            return Head(judged_on(patch, head.target))
        return head if job.revision and not job.is_recheck else head.at(number_of(job.head))

    def declined_by(self, runner: Runner) -> frozenset[int]:
        """Return the waiting jobs whose base this runner has said that it lacks. They wait for another."""
        return frozenset(job for job, by in self._declined if by == runner.pk)

    @cached_property
    def _declined(self) -> list[tuple[int, int]]:
        rows = Evidence.objects.filter(attempt__job__state=Job.State.QUEUED, data__lacks_base=True)
        return list(rows.values_list("attempt__job", "attempt__runner"))

    def in_order_of(self, runner: Runner) -> Iterator[Job]:
        """Yield the jobs that a runner may take."""
        return (job for job in self.in_order_for(set(runner.tags)) if job.pk not in self.declined_by(runner))

    def needs(self, job: Job) -> set[str]:
        return job_needs(job, self.head_of(job))

    def on(self, hardware: str) -> QuerySet[Job]:
        return self.jobs.filter(hardware=hardware).select_related("revision__review__author")

    def next_for(self, tags: Set[str]) -> Job | None:
        return next(self.in_order_for(tags), None)

    def in_order_for(self, tags: Set[str]) -> Iterator[Job]:
        """Yield the jobs that a runner fits. Each hardware counts its own rounds, so across kinds the oldest wins."""
        kinds = [tag.removeprefix("hardware:") for tag in tags if tag.startswith("hardware:")]
        on_its_gpu = self.jobs.filter(revision=OuterRef("revision"), hardware__in=set(kinds) - {CPU.kind})
        is_needless = Q(Exists(on_its_gpu), hardware=CPU.kind)
        queues = [self._fitting(self.on(kind).exclude(is_needless), tags) for kind in kinds]
        return heapq.merge(*queues, key=lambda job: (job.lane, job.pk))

    def _fitting(self, jobs: QuerySet[Job], tags: Set[str]) -> Iterator[Job]:
        for start in count(step=_PAGE):
            page = list(jobs[start : start + _PAGE])
            yield from (job for job in page if self.needs(job) <= tags)
            if len(page) < _PAGE:
                return


@lru_cache(maxsize=2**14)
def _stored_patch(digest: str) -> PatchManifest | None:
    manifest = reviews.Submission.objects.get(pk=digest).content.manifest
    return manifest if isinstance(manifest, PatchManifest) else None


@lru_cache(maxsize=2**14)
def _stored_needs(digest: str, hardware: str) -> frozenset[str]:
    """Look up a stored submission's needs. It is stored under its hash, so the answer can be cached for ever."""
    return frozenset(submission_needs(reviews.Submission.objects.get(pk=digest).content, hardware))
