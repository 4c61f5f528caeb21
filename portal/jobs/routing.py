"""Which runner may take which job: one that offers all that the job needs. Both are sets of plain words."""

from collections.abc import Iterator, Set
from functools import lru_cache
from itertools import count

from django.db.models import Exists, OuterRef, Q, QuerySet

from kernels.patches import PatchManifest
from kernels.submission import Submission, needs_nvcc
from kernels.targets import CPU, FOUR_H100, H100, TARGETS, Target
from portal.jobs.models import Job
from portal.reviews import models as reviews
from portal.reviews.heads import Head, current_head, number_of
from portal.targets.queries import find_target
from runner.results.evidence import RUNGS, TIMED_RUNGS
from runner.worker.protocol import ANY_TARGET, NVCC, TIMING, Offer, vllm_words

CONFINEMENT = "runner:confined"
HEADS = "runner:heads"
_FIRST_RELEASE = {"language:c", "language:cuda", "language:ptx", "language:triton", NVCC, TIMING}
_PAGE = 50


def submission_needs(submission: Submission, hardware: str) -> set[str]:
    """To be judged, or seated in a head, on this kind of hardware. `runner.worker.capabilities` has the other side."""
    if isinstance(submission.manifest, PatchManifest):  # Its target names the engine.
        return set()
    needs = {f"language:{submission.manifest.language}"}
    if hardware != CPU.kind and needs_nvcc(submission):
        needs.add(NVCC)
    return needs


def timing_needs(target: Target) -> set[str]:
    """For the timed rungs and surveys, besides what the checks need."""
    device = "cuda" if target.hardware.is_gpu else "cpu"
    return {TIMING, *vllm_words(device)} if target.seats_in_vllm else {TIMING}


def job_needs(job: Job, head: Head) -> set[str]:
    needs = {f"hardware:{job.hardware}"}
    if head.target.takes_patches:
        needs.add(f"engine:{head.target.engine}")
    for revision in filter(None, [job.revision, *(move.revision for move in head.seated)]):
        needs |= _stored_needs(revision.submission_id, job.hardware)
        if not revision.is_own_code:
            needs.add(CONFINEMENT)
    if not job.revision or job.first_rung in TIMED_RUNGS:
        needs |= timing_needs(head.target)
    if head.target.seats_in_vllm or head.target.hardware not in (CPU, H100, FOUR_H100):
        needs.add(ANY_TARGET)
    if not job.revision or job.rungs != RUNGS or job.target_name not in TARGETS or head.number:
        needs.add(HEADS)
    return needs


def offered(offer: Offer) -> set[str]:
    """All that a claim says of its runner, in the words of `job_needs`."""
    words = {f"hardware:{kind}" for kind in offer.hardware}
    words.update(_FIRST_RELEASE if offer.offers is None else offer.offers)
    flags = {CONFINEMENT: not offer.own_code_only, HEADS: offer.knows_heads}
    return words | {word for word, holds in flags.items() if holds}


class Line:
    """The jobs that wait, in their order. It keeps the heads that it has looked up, so make one for each request."""

    def __init__(self) -> None:
        self._heads: dict[str, Head] = {}
        self.jobs = Job.objects.filter(state=Job.State.QUEUED, is_held=False).order_by("lane", "turn", "pk")

    def head_of(self, job: Job) -> Head:
        """That it would be measured against, if it started now."""
        if job.target_name not in self._heads:
            self._heads[job.target_name] = current_head(find_target(job.target_name))
        head = self._heads[job.target_name]
        return head if job.revision else head.at(number_of(job.head))

    def needs(self, job: Job) -> set[str]:
        return job_needs(job, self.head_of(job))

    def hardware(self) -> list[str]:
        return sorted(self.jobs.order_by().values_list("hardware", flat=True).distinct())

    def on(self, hardware: str) -> QuerySet[Job]:
        return self.jobs.filter(hardware=hardware).select_related("revision__review__author")

    def next_for(self, offers: Set[str]) -> Job | None:
        """Turns on two kinds of hardware do not compare, so between those the older job goes first."""
        kinds = [word.removeprefix("hardware:") for word in offers if word.startswith("hardware:")]
        on_its_gpu = self.jobs.filter(revision=OuterRef("revision"), hardware__in=set(kinds) - {CPU.kind})
        is_needless = Q(Exists(on_its_gpu), hardware=CPU.kind)
        firsts = [next(self._fitting(self.on(kind).exclude(is_needless), offers), None) for kind in kinds]
        return min(filter(None, firsts), key=lambda job: (job.lane, job.pk), default=None)

    def _fitting(self, jobs: QuerySet[Job], offers: Set[str]) -> Iterator[Job]:
        for start in count(step=_PAGE):
            page = list(jobs[start : start + _PAGE])
            yield from (job for job in page if self.needs(job) <= offers)
            if len(page) < _PAGE:
                return


@lru_cache(maxsize=2**14)
def _stored_needs(digest: str, hardware: str) -> frozenset[str]:
    """Files are stored under their hash, so the answer never changes."""
    return frozenset(submission_needs(reviews.Submission.objects.get(pk=digest).content, hardware))
