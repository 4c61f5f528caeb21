"""Works out from the timings why a gain misses its ceiling.

Each cause is a share of the head's time that the claim, or the measured ceiling, counted on saving.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from kernels.manifest import Claim
from runner.results.ceiling import Interval, measured_ceiling
from runner.results.evidence import Outcome

NEGLIGIBLE = 0.005
"""Gains that differ by less than half a point are called equal."""
_NAMED_KERNELS, _NAME_LENGTH = 3, 100
_HOST_BOUND = 0.9
"""A host that waits for the GPU less than a tenth of the time sets the pace."""

CauseName = Literal[
    "the engine already fuses this",
    "overlapped",
    "shape not served",
    "host-bound",
    "share overstated",
    "local speedup overstated",
]


@dataclass(frozen=True)
class Cause:
    name: CauseName
    lost: float
    evidence: str


def causes(claim: Claim, micro: Outcome | None, serving: Outcome | None) -> list[Cause]:
    """Return the causes that matter, the largest first."""
    if not (micro and micro.share and micro.operator_seconds):
        return []
    share, speedup = micro.share, micro.operator_seconds.speedup()
    limit, found = measured_ceiling(share, speedup), list[Cause]()
    fusion = list(_fusion_causes(claim.local_speedup or 1, speedup, share, micro))
    if claim.share and claim.local_speedup:
        claimed = claim.share * (1 - 1 / claim.local_speedup)
        if claimed > 1 - 1 / limit.high + NEGLIGIBLE:
            found += _share_causes(claim.share, 1 - 1 / claim.local_speedup, share, micro)
            found += () if fusion else _speedup_causes(claim.local_speedup, speedup, share, micro)
    if serving and serving.gain and serving.gain.high < limit.low and serving.gain.value < limit.value - NEGLIGIBLE:
        found.append(_serving_cause(serving.gain, limit, share, speedup, serving.host_busy, micro))
    total = sum(cause.lost for cause in found)
    notable = [*fusion, *(cause for cause in found if cause.lost > total / 20)]
    return sorted(notable, key=lambda cause: cause.lost, reverse=True)


def _share_causes(claimed: float, saved: float, share: Interval, micro: Outcome) -> Iterator[Cause]:
    """Explain a share below the claim: first by shapes left out, then by hidden time, and the rest as overstated."""
    blocks = micro.removal_seconds or micro.doubling_seconds
    assert blocks
    assert micro.operator_seconds
    everywhere = max(share.value, micro.share_everywhere.value if micro.share_everywhere else 0)
    isolated = fmean(micro.operator_seconds.head) / fmean(blocks.head)
    hidden = isolated - share.value if isolated > share.high and not micro.is_from_profile else 0
    covered, critical, worked = (min(claimed, each) for each in (share.value, everywhere, everywhere + hidden))
    if critical > covered:
        yield Cause(
            "shape not served",
            saved * (critical - covered),
            f"{micro.calls_left:,} calls in a block lie outside the envelope. "
            f"The operator takes {everywhere:.1%} of the time, and the covered shapes {share.value:.1%}.",
        )
    if worked > critical:
        frees = (
            f"Timed alone, its calls would fill {isolated:.1%} of a block, yet they add only {share.value:.1%} to it"
        )
        if _is_host_bound(micro.host_busy):
            yield Cause("host-bound", saved * (worked - critical), f"{frees}: {_host_wait_text(micro.host_busy)}.")
        else:
            yield Cause("overlapped", saved * (worked - critical), f"{frees}. Other work hides the rest.")
    if claimed > worked:
        yield Cause(
            "share overstated",
            saved * (claimed - worked),
            f"The claim gives it {claimed:.1%} of the time, and it has {everywhere:.1%}.",
        )


def _fusion_causes(claimed: float, speedup: Interval, share: Interval, micro: Outcome) -> Iterator[Cause]:
    """Yield a cause if the seat undoes a fusion of the engine's compiler, and the kernel does not make up for it."""
    if (micro.fused or micro.split_off) and speedup.low <= 1 and speedup.high < claimed:
        fused = (
            f"The engine computes it together with other work, in {_kernel_list(micro.fused)}. " if micro.fused else ""
        )
        yield Cause(
            "the engine already fuses this",
            share.value * (1 / speedup.value - 1 / claimed),
            f"{fused}The region that the seat changes runs at {_speed(speedup)}.{_split_off_text(micro)}",
        )


def _speed(speedup: Interval) -> str:
    return "the baseline's speed, within noise" if speedup.is_within_noise else f"{speedup.value:.2f}×"


def _split_off_text(micro: Outcome) -> str:
    return (
        f" With the kernel seated, the engine must also run {_kernel_list(micro.split_off)}." if micro.split_off else ""
    )


def _kernel_list(kernels: Sequence[str]) -> str:
    names = [name if len(name) <= _NAME_LENGTH else f"{name[:_NAME_LENGTH]}…" for name in kernels[:_NAMED_KERNELS]]
    return ", ".join(names) + (f" and {len(kernels) - len(names)} more" if len(kernels) > len(names) else "")


def _speedup_causes(claimed: float, speedup: Interval, share: Interval, micro: Outcome) -> Iterator[Cause]:
    if speedup.high < claimed:
        yield Cause(
            "local speedup overstated",
            share.value * (1 / speedup.value - 1 / claimed),
            f"The claim says {claimed:.2f}×. At the served shapes, timed as served, it runs at {_speed(speedup)}."
            + _split_off_text(micro),
        )


def _serving_cause(
    gain: Interval, limit: Interval, share: Interval, speedup: Interval, busy: float | None, micro: Outcome
) -> Cause:
    lost = 1 / gain.value - 1 / limit.value
    if _is_host_bound(busy):
        return Cause("host-bound", lost, f"With the kernel seated, {_host_wait_text(busy)}.")
    seated = share.value / (share.value / speedup.value + lost)
    evidence = f"Alone it runs at {speedup.value:.2f}×. Between the model's other kernels that comes to {seated:.2f}×."
    if micro.is_from_profile:
        evidence = f"In the profile it runs at {speedup.value:.2f}×. In service that comes to {seated:.2f}×."
    return Cause("local speedup overstated", lost, evidence)


def _is_host_bound(busy: float | None) -> bool:
    return busy is not None and busy > _HOST_BOUND


def _host_wait_text(busy: float | None) -> str:
    return f"the host waits for the GPU only {1 - (busy or 0):.0%} of the time"
