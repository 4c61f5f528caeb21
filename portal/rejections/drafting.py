"""Drafts a rejection's cause, conclusion and condition for a retry, from the evidence alone."""

from dataclasses import dataclass

from portal.jobs.queries import Progress
from portal.rejections.models import Cause
from runner.ladder.rungs import RUNG_SPECS
from runner.results.comparison import Comparison, is_library_swap
from runner.results.evidence import Evidence

_BY_SHORTFALL = {
    "the engine already fuses this": Cause.FUSED,
    "overlapped": Cause.OVERLAPPED,
    "shape not served": Cause.SHAPE_NOT_SERVED,
    "host-bound": Cause.HOST_BOUND,
    "share overstated": Cause.SMALL_SHARE,
    "local speedup overstated": Cause.SMALL_SPEEDUP,
}
_RETRY = {
    Cause.SMALL_SHARE: "The operator has a larger share, on another workload or baseline, or is fused with another.",
    Cause.SMALL_SPEEDUP: "The kernel is faster at the served shapes, between the model's other kernels.",
    Cause.SLOWER: "Another design beats the baseline at the served shapes.",
    Cause.FUSED: "One kernel does all that the engine's fused one does, in the layouts that the engine has there.",
    Cause.OVERLAPPED: "The work that hides this operator has become shorter.",
    Cause.HOST_BOUND: "The host no longer sets the pace, as with CUDA graphs or larger batches.",
    Cause.SHAPE_NOT_SERVED: "The envelope covers the shapes that the target serves.",
    Cause.GUARD: "It is no slower on {case}, or its envelope leaves those shapes to the baseline.",
    Cause.LATENCY: "It holds the target's latency bars.",
    Cause.WRONG: "It is right on {case}.",
    Cause.NONDETERMINISTIC: "Its sums have a fixed order, or the envelope no longer promises determinism.",
    Cause.IN_THE_MODEL: "In the served model it is called, and keeps fidelity.",
    Cause.BUILD: "It compiles for the target's architecture.",
    Cause.NOT_A_KERNEL: "The author's own kernel computes the result, and any fallback is declared.",
    Cause.OUT_OF_SCOPE: "It has a kernel of its own. This says nothing on whether the library is faster.",
    Cause.CLAIM: "The claim is possible, and the envelope covers a shape that the target serves.",
}
_DETAIL = 1500


@dataclass(frozen=True)
class Draft:
    cause: Cause = Cause.OTHER
    rung: str = ""
    conclusion: str = ""
    retry_when: str = ""
    finding: str = ""


def from_evidence(progress: Progress) -> Draft:
    """Draft a rejection from the rung that failed. The draft is empty if none did."""
    comparison, target = progress.comparison, progress.head.target
    if not comparison.stopped_at:
        return Draft()
    record, required = progress.rungs[comparison.stopped_at], progress.required_gain
    failure, cause = record.failure, _cause(record, comparison, required)
    if is_library_swap(progress.rungs):
        cause = Cause.OUT_OF_SCOPE
    baseline = progress.baseline
    against = f", against {baseline.head} in {baseline.engine}" if baseline.is_measured and baseline.engine else ""
    where = f"It failed the {record.rung} check for {target.name}, on {record.environment.device}{against}."
    sentences = [where, record.headline]
    if comparison.share:
        sentences += [comparison.explanation, *(each.evidence for each in comparison.causes[:2])]
    case = failure and failure.case
    usual = _RETRY.get(cause, "").format(case=case or "the case that failed")
    retry = _break_even(cause, comparison, required) or usual
    facts = [*(f"{name}: {fact}" for name, fact in failure.facts.items()), failure.detail[-_DETAIL:]] if failure else []
    conclusion = " ".join(each[:_DETAIL].rstrip(".") + "." for each in sentences)
    return Draft(cause, record.rung, conclusion, retry[:_DETAIL], "\n".join([record.statement, *facts]).strip())


def _cause(record: Evidence, comparison: Comparison, required: float) -> Cause:
    if not (record.operator_seconds or record.workloads):
        spec = RUNG_SPECS.get(record.rung)  # An imported review may have a rung that this portal lacks.
        return Cause.SHAPE_NOT_SERVED if record.calls_left else Cause(spec.cause) if spec else Cause.WRONG
    missed = next((run for run in record.workloads if run.is_missed), None)
    if record.workloads and not missed:
        return Cause.LATENCY if record.replay and record.replay.misses else Cause.IN_THE_MODEL
    if missed and missed.is_guard:
        return Cause.GUARD
    if any(_BY_SHORTFALL[each.name] is Cause.FUSED for each in comparison.causes):
        return Cause.FUSED
    if any(each and each.high < 1 for each in (comparison.local_speedup, comparison.gain)):
        return Cause.SLOWER
    cause = _BY_SHORTFALL[comparison.causes[0].name] if comparison.causes else Cause.SMALL_SPEEDUP
    # With such a share, even a kernel that took no time at all would miss the margin.
    is_share_too_small = comparison.share and comparison.share.value <= 1 - 1 / required
    return Cause.SMALL_SHARE if is_share_too_small and cause is Cause.SMALL_SPEEDUP else cause


def _break_even(cause: Cause, comparison: Comparison, required: float) -> str:
    """Say at what share or local speedup the kernel would clear the margin, by solving the ceiling for it."""
    if not (comparison.share and comparison.local_speedup) or comparison.stopped_at != "microbenchmark":
        return ""
    share, speedup, saving = comparison.share.value, comparison.local_speedup.value, 1 - 1 / required
    if cause is Cause.SMALL_SHARE and 0 < saving < 1 - 1 / speedup:
        needed = saving / (1 - 1 / speedup)
        return f"The operator takes more than {needed:.1%} of the time, as in a fusion. Here it took {share:.1%}."
    if cause in (Cause.SMALL_SPEEDUP, Cause.SLOWER) and 0 < saving < share:
        return (
            f"A kernel runs at more than {share / (share - saving):.2f}× the baseline. This one ran at {speedup:.2f}×."
        )
    return ""
