"""Sets the claim beside the measurement, and says in one sentence why they differ."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from kernels.manifest import Claim
from runner.results.causes import NEGLIGIBLE, Cause, causes
from runner.results.ceiling import Interval, ceiling, measured_ceiling
from runner.results.evidence import Contribution, Evidence, Status
from runner.results.ladder import Rung


def claimed_ceiling(claim: Claim) -> float | None:
    return ceiling(claim.share, claim.local_speedup) if claim.share and claim.local_speedup else None


def is_library_swap(by_rung: Mapping[Rung, Evidence]) -> bool:
    """Tell if a library does all the work: `dispatch` found only its calls, and `build` found nothing to compile."""
    build, dispatch = by_rung.get("build"), by_rung.get("dispatch")
    failure = dispatch.failure if dispatch and dispatch.status is Status.FAIL else None
    return bool(build and not build.tables and failure and failure.is_library_only)


@dataclass(frozen=True)
class Comparison:
    claim: Claim
    share: Interval | None
    local_speedup: Interval | None
    gain: Interval | None
    stopped_at: Rung | None
    """The rung that failed, if one did."""
    share_method: str = "removal"
    causes: Sequence[Cause] = ()
    """The reasons why the gain misses the claimed ceiling or the measured one."""
    contributions: Sequence[Contribution] = ()

    @property
    def claimed_ceiling(self) -> float | None:
        return claimed_ceiling(self.claim)

    @property
    def measured_ceiling(self) -> Interval | None:
        return measured_ceiling(self.share, self.local_speedup) if self.share and self.local_speedup else None

    @property
    def explanation(self) -> str:
        if not (self.share and self.local_speedup):
            if self.stopped_at and not self.local_speedup:
                return f"Nothing was timed, because the kernel failed at {self.stopped_at}."
            if self.local_speedup:
                return "It was timed against its author's reference. No model calls it, so it has no share."
            return "Nothing has been timed yet, so the claim is untested."
        limit = measured_ceiling(self.share, self.local_speedup)
        return f"{self._explain_claim(self.share, self.local_speedup, limit)}{self._explain_gain(limit)}."

    def _explain_claim(self, share: Interval, local_speedup: Interval, limit: Interval) -> str:
        claimed_share, claimed_speedup = self.claim.share, self.claim.local_speedup
        if not (claimed_share and claimed_speedup):
            return f"A {self.claim.kind} claims no speedup, and {_speed(local_speedup, '.2f')}"
        claimed = ceiling(claimed_share, claimed_speedup)
        if limit.low - NEGLIGIBLE <= claimed <= limit.high + NEGLIGIBLE:
            return "The claimed ceiling lies within the noise of the measured one"
        # Blame the figure whose correction alone moves the claim further towards the measurement.
        sign = 1 if claimed > limit.value else -1
        by_share = sign * (claimed - ceiling(share.value, claimed_speedup))
        by_speedup = sign * (claimed - ceiling(claimed_share, local_speedup.value))
        form = ".2f" if abs(local_speedup.value - claimed_speedup) < 0.5 else ".1f"
        subject = "change" if self.contributions else "operator"
        cause = (
            f"the {subject} takes {share.value:.1%} of the time, not {claimed_share:.1%}"
            if by_share >= by_speedup
            else f"{_speed(local_speedup, form)}, not {claimed_speedup:{form}}×"
        )
        return f"The claim is too {'high' if sign > 0 else 'low'}, mainly because {cause}"

    def _explain_gain(self, limit: Interval) -> str:
        if self.gain is None:
            return ""
        if self.gain.overlaps(limit) or abs(self.gain.value - limit.value) < NEGLIGIBLE:
            noise = "is within noise, and " * self.gain.is_within_noise
            return f"; the served gain {noise}agrees with the measured ceiling"
        where = "in service than in the profile" if self.share_method == "profile" else "in the model than alone"
        if self.gain.value < limit.value:
            return f"; the served gain falls short of the ceiling, so the kernel saves less {where}"
        return f"; the served gain passes the ceiling, so the kernel saves more {where}"


def _speed(local_speedup: Interval, form: str) -> str:
    if local_speedup.is_within_noise:
        return "the kernel's speed is within noise of the baseline's"
    return f"the kernel runs at {local_speedup.value:{form}}× the baseline's speed"


def compare(claim: Claim, by_rung: Mapping[Rung, Evidence]) -> Comparison:
    micro, serving = by_rung.get("microbenchmark"), by_rung.get("serving")
    return Comparison(
        claim,
        share=micro.share if micro else None,
        local_speedup=micro.operator_seconds.speedup() if micro and micro.operator_seconds else None,
        gain=serving.gain if serving else None,
        stopped_at=next((rung for rung, record in by_rung.items() if record.status is Status.FAIL), None),
        share_method=micro.share_method if micro else "removal",
        causes=causes(claim, micro, serving),
        contributions=micro.contributions if micro else (),
    )
