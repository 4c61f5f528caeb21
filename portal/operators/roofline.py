"""Compares a microbenchmark's calls with the machine's roofline, and places them on a log-log plot."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from math import floor, log10

from kernels.spec import Spec
from kernels.targets import Target
from portal.calculators.roofline import query_for
from portal.core.ticks import Scale
from portal.operators import old_evidence
from runner.results.evidence import Evidence, Roofline

SIDES = {"head": "baseline", "torch.compile": "compiled", "candidate": "kernel"}
"""Maps the evidence's name for each side to the page's. The last is drawn on top."""
_NAMES = {"kernel": "this kernel", "compiled": "torch.compile", "baseline": "the baseline"}
_DENSE = 10
"""An operator that stays below this many FLOPs a byte is nowhere near the compute roof of any GPU."""
_LEFT, _RIGHT, _TOP, _BOTTOM = 58, 402, 12, 262
_PREFIXES = ("", "k", "M", "G", "T", "P", "E")


@dataclass(frozen=True)
class Call:
    label: str
    bytes_moved: int
    flops: int
    seconds: dict[str, float]
    """The median time of a call, by side."""
    cache: str
    roofline: Roofline | None
    """The roofs that were measured in the same run, at the rate of this operator's products."""
    inputs: Mapping[str, object] = field(default_factory=dict)
    """The roofline calculator's inputs for this call."""

    @property
    def calculation(self) -> dict[str, object]:
        """The inputs with which the calculator gives this call's floor, and the kernel's distance from it."""
        if not (self.inputs and self.roofline):
            return {}
        measured = {
            "time_us": self.seconds["kernel"] * 1e6,
            "launch_us": self.roofline.launch_seconds * 1e6,
            "bandwidth_gb_s": self.roofline.bytes_per_second / 1e9,
            "tflops": self.roofline.flops_per_second / 1e12,
        }
        return {**self.inputs, **{name: f"{value:.7g}" for name, value in measured.items()}}

    @property
    def by_side(self) -> list[float | None]:
        return [self.seconds.get(side) for side in SIDES.values()]

    @property
    def floor(self) -> tuple[float, str] | None:
        return self.roofline.floor(self.bytes_moved, self.flops) if self.roofline else None

    @property
    def distance(self) -> float | None:
        return self.seconds["kernel"] / self.floor[0] if self.floor and self.floor[0] else None

    @property
    def beating(self) -> str:
        """Say which sides are faster than the roofline, and why. The result is empty if none is."""
        least, bound = self.floor or (0, "")
        faster = " and ".join(name for side, name in _NAMES.items() if self.seconds.get(side, least) < least)
        return faster and f"beaten{' from the cache' * (self.cache == 'warm' and bound == 'memory')} by {faster}"


@dataclass(frozen=True)
class Axis:
    label: str
    scale: Scale

    @property
    def ticks(self) -> list[tuple[float, str]]:
        return self.scale.labelled(_with_prefix)


@dataclass(frozen=True)
class Plot:
    x: Axis
    y: Axis
    marks: list[tuple[str, float, float, int]]
    """Each mark's side, its x and y, and the number of its call."""
    numbers: list[tuple[float, float, str]]
    roof: list[tuple[float, float]]
    limits: str

    @property
    def legend(self) -> list[tuple[str, str]]:
        return [(side, name) for side, name in _NAMES.items() if any(mark[0] == side for mark in self.marks)]


def calls(record: Evidence, spec: Spec, target: Target) -> list[Call]:
    """Return the calls at which the kernel was timed, from the fewest bytes moved to the most."""
    result, roofline = [], record.roofline and record.roofline.for_operator(spec, target.hardware)
    for call in record.timed_calls or old_evidence.timed_calls(record, spec):
        seconds = {SIDES[side]: each for side, each in call.seconds.items() if side in SIDES and each > 0}
        if "kernel" in seconds and call.dims.keys() == set(spec.dims):
            work, inputs = spec.work_on(target, call.dims), query_for(spec, target, call.dims)
            result.append(Call(call.label, *work, seconds, call.cache, roofline, inputs))
    return sorted(result, key=lambda call: (call.bytes_moved, call.label))


def plot(timed: list[Call]) -> Plot | None:
    """Plot FLOP/s by intensity or, where that would stack all shapes in one column, bytes a second by bytes."""
    if not timed or not all(call.bytes_moved for call in timed):
        return None
    roofline = timed[0].roofline
    is_dense = all(call.flops for call in timed) and any(call.flops > _DENSE * call.bytes_moved for call in timed)
    points = [
        (side, call.flops / call.bytes_moved, call.flops / seconds, number)
        if is_dense
        else (side, call.bytes_moved, call.bytes_moved / seconds, number)
        for side in SIDES.values()
        for number, call in enumerate(timed, 1)
        if (seconds := call.seconds.get(side))
    ]
    labels = ("FLOPs a byte", "FLOPs a second") if is_dense else ("Bytes moved by a call", "Bytes a second")
    xs, ys, corners, limits = [point[1] for point in points], [point[2] for point in points], [], ""
    if roofline:
        memory = f"memory, {roofline.bytes_per_second / 1e9:,.0f} GB/s"
        if is_dense:
            slope, peak = roofline.bytes_per_second, roofline.flops_per_second
            limits = f"Its slope is {memory}, and its top is compute, {peak / 1e12:,.3g} TFLOP/s."
        else:
            slope, peak = 1 / max(roofline.launch_seconds, 1e-9), roofline.bytes_per_second
            limits = (
                f"Its slope is the shortest call, {roofline.launch_seconds * 1e6:,.2f} µs, and its top is {memory}."
            )
        xs.append(peak / slope)
    x = _axis(labels[0], xs, _LEFT, _RIGHT)
    if roofline:
        corners = [(each, min(slope * each, peak)) for each in (x.scale.ticks[0], peak / slope, x.scale.ticks[-1])]
    y = _axis(labels[1], [*ys, *(corner[1] for corner in corners)], _BOTTOM, _TOP)
    marks = [(side, x.scale.at(across), y.scale.at(up), number) for side, across, up, number in points]
    return Plot(x, y, marks, _numbers(marks), [(x.scale.at(across), y.scale.at(up)) for across, up in corners], limits)


def _numbers(marks: list[tuple[str, float, float, int]]) -> list[tuple[float, float, str]]:
    """Label the kernel's marks with their calls' numbers. Marks that almost coincide share one label."""
    groups: dict[tuple[float, float], list[str]] = defaultdict(list)
    for side, x, y, number in marks:
        if side == "kernel":
            groups[next((at for at in groups if abs(at[0] - x) < 12 and abs(at[1] - y) < 12), (x, y))].append(
                str(number)
            )
    return [(x, y, ", ".join(numbers)) for (x, y), numbers in groups.items()]


def _axis(label: str, values: list[float], start: int, end: int) -> Axis:
    """Make a logarithmic axis with a margin, so that no mark lies on the frame."""
    return Axis(label, Scale.around([min(values) / 1.1, max(values) * 1.1], start, end, is_log=True))


def _with_prefix(value: float) -> str:
    """Write a number with an SI prefix, such as 20G."""
    group = floor(log10(value) / 3)
    return f"{value / 1000**group:g}{_PREFIXES[group]}" if 0 < group < len(_PREFIXES) else f"{value:g}"
