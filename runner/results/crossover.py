"""Finds the concurrency at which a kernel turns from faster to slower than the head, and proposes an envelope."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from math import log

from kernels import traffic
from kernels.envelope import LARGEST_DIM, Limits
from kernels.manifest import Manifest
from kernels.spec import Shape
from kernels.targets import BLOCK_TOKENS, Target, Workload
from runner.results.evidence import Outcome, WorkloadRun

_ENOUGH = 0.5
"""A proposal must return at least this fraction of each failed guard's calls to the head, or is not worth a run."""


@dataclass(frozen=True)
class Crossover:
    before: WorkloadRun
    after: WorkloadRun

    @property
    def concurrency(self) -> float:
        """The concurrency at which the gain is 1, interpolated on a logarithmic axis."""
        way = (1 - self.before.gain.value) / (self.after.gain.value - self.before.gain.value)
        return float(self.before.concurrency * (self.after.concurrency / self.before.concurrency) ** way)

    def __str__(self) -> str:
        sides = (f"{run.gain.value:.2f}× at {run.concurrency}" for run in (self.before, self.after))
        return f"The curves cross near {self.concurrency:.0f} concurrent requests: the gain is {', and '.join(sides)}."


@dataclass(frozen=True)
class Proposal:
    dims: dict[str, Limits]
    """The limits that change."""
    kept: float
    """The fraction of its calls in the target's workload that the kernel keeps."""
    given_up: float
    """The least fraction that goes back to the head, over the guards that failed."""

    @property
    def lines(self) -> list[str]:
        """The limits as lines of TOML, for `[envelope.dims]`."""
        tables = {dim: limits.model_dump(mode="json", exclude_defaults=True) for dim, limits in self.dims.items()}
        return [
            f"{dim} = {{ {', '.join(f'{key} = {size}' for key, size in table.items())} }}"
            for dim, table in tables.items()
        ]

    def __str__(self) -> str:
        return (
            f"With {' and '.join(self.lines)} the baseline takes {self.given_up:.0%} of the calls in the guards that "
            f"failed, and the kernel keeps {self.kept:.0%} of those in the target's workload."
        )


def findings(serving: Outcome, manifest: Manifest, target: Target) -> list[str]:
    return [str(each) for each in (*crossovers(serving.sweep), propose(serving, manifest, target)) if each]


def crossovers(sweep: Sequence[WorkloadRun]) -> list[Crossover]:
    """Return where the gain crosses 1×, but only if some point is clearly slower: noise makes crossovers too."""
    if not any(run.gain.high < 1 for run in sweep):
        return []
    return [Crossover(*pair) for pair in pairwise(sweep) if (pair[0].gain.value < 1) != (pair[1].gain.value < 1)]


def propose(serving: Outcome, manifest: Manifest, target: Target) -> Proposal | None:
    """Propose limits that keep the workloads where the kernel wins, and leave its failed guards to the head."""
    known = {each.label: each for each in (*traffic.sweep(target), *target.guards, target.workload)}
    runs = [run for run in (*serving.workloads, *serving.sweep) if run.label in known]
    failed = [known[run.label] for run in runs if run.is_missed]
    if not failed or target.workload in failed or not target.has_engine or manifest.is_change:
        return None

    def shapes(workload: Workload) -> list[Shape]:
        return manifest.covered(replace(target, workload=workload))

    won = [known[run.label] for run in runs if run.gain.value >= 1]
    won.sort(key=lambda each: abs(log(each.concurrency / target.workload.concurrency)))
    own, lost = shapes(target.workload), list(map(shapes, failed))
    # A win may have the sizes of a loss. Then wins are given up, beginning with the least like the target's workload.
    for count in range(len(won), -1, -1):
        kept = [shape for workload in (target.workload, *won[:count]) for shape in shapes(workload)]
        dims = dict(_limits(manifest, kept, [shape for each in lost for shape in each]))
        if dims and (given_up := min(1 - _inside(dims, each) for each in lost)) >= _ENOUGH:
            return Proposal(dims, _inside(dims, own), given_up)
    return None


def _limits(manifest: Manifest, kept: list[Shape], lost: list[Shape]) -> Iterator[tuple[str, Limits]]:
    """Narrow each dimension to the sizes that are kept, on the sides where that still shuts out a loss."""
    for dim in manifest.spec.dims:
        sizes, limits = [shape.dims[dim] for shape in kept], manifest.envelope.limits(dim)
        low, high = min(sizes), _as_padded(dim, max(sizes))
        low *= dim != "context"  # A shape gives its longest context, and every request begins shorter.
        narrowed = {"min": low} if any(shape.dims[dim] < low for shape in lost) else {}
        narrowed |= {"max": high} if any(shape.dims[dim] > high for shape in lost) else {}
        if narrowed:
            yield dim, limits.model_copy(update=narrowed)
            lost = [shape for shape in lost if low <= shape.dims[dim] <= high]


def _as_padded(dim: str, size: int) -> int:
    """Round a size up as the engine rounds batches and tables, since an envelope must cover the rounded sizes."""
    if dim == "context":
        return traffic.table_width(size) * BLOCK_TOKENS
    return min(1 << (size - 1).bit_length(), LARGEST_DIM) if dim == "tokens" else size


def _inside(dims: dict[str, Limits], shapes: list[Shape]) -> float:
    inside = [shape for shape in shapes if all(limits.admits(shape.dims[dim]) for dim, limits in dims.items())]
    return sum(shape.calls for shape in inside) / max(sum(shape.calls for shape in shapes), 1)
