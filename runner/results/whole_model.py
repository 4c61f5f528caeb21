"""Estimates the gain in a whole model from what was measured in a slice of its layers. It never decides a verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from kernels.layers import Experts
from kernels.manifest import Manifest
from kernels.model import Model
from kernels.targets import Target
from runner.results.ceiling import Interval
from runner.results.comparison import Comparison
from runner.results.evidence import Contribution, Evidence
from runner.results.ladder import Rung

_BUSY = 0.9
"""The part of a block that the device works for, below which the host sets the pace."""


@dataclass(frozen=True)
class WholeModel:
    layers: int
    gain: Interval
    """Its interval holds only the noise of the slice's measurement, and not the error of the estimate."""
    is_from_ceiling: bool
    """Set if the estimate is of the ceiling: the kernel was not served, or the slice waited for the host."""
    calls: float
    """The kernel's calls in the whole model for each one in the slice."""
    time: float
    """The time of the whole model's block over the slice's."""

    def __str__(self) -> str:
        figure = "ceiling" if self.is_from_ceiling else "gain"
        return (
            f"In all {self.layers} layers the estimated {figure} is {self.gain}: "
            f"{self.calls:.3g}× the calls, in a step {self.time:.3g}× as long. This was not measured."
        )


def estimate(
    manifest: Manifest, target: Target, comparison: Comparison, by_rung: Mapping[Rung, Evidence]
) -> WholeModel | None:
    """Scale the time saved by the kernel's calls, and the layers' time by the weights that a step reads."""
    deep, micro = target.sliced_from, by_rung.get("microbenchmark")
    # While the slice waits for the host, its served gain says little of what the kernel saves on the device.
    waits = bool(micro and micro.layers_share and micro.layers_share + (micro.after_layers_share or 0) < _BUSY)
    served = None if waits and comparison.measured_ceiling else comparison.gain
    if not (deep and (measured := served or comparison.measured_ceiling)):
        return None
    whole = replace(target, model=deep, sliced_from=None)
    read, read_by_all = (_layer_bytes(each.model, target) for each in (target, whole))
    if target.takes_patches:  # What a patch changes is taken to lie in the layers.
        calls = read_by_all / read
    else:
        calls = _more_calls(manifest, target, whole, micro.contributions if micro else [])
    if micro and micro.layers_share:
        layers, rest = micro.layers_share, micro.after_layers_share or 0
    else:
        layers = read / (read + deep.vocab * deep.hidden * target.element_bytes)
        rest = 1 - layers
    # The host's time overlaps the device's, so a slice that waited for the host hides that much of the further layers.
    time = max(rest + layers * read_by_all / read, 1)

    def scaled(gain: float) -> float:
        return time / max(time - (1 - 1 / gain) * calls, time / 1000)

    gain = Interval(*map(scaled, (measured.value, measured.low, measured.high)))
    return WholeModel(deep.layers, gain, is_from_ceiling=served is None, calls=calls, time=time)


def _more_calls(manifest: Manifest, target: Target, whole: Target, contributions: Sequence[Contribution]) -> float:
    """Return the calls in the whole model for each one in the slice. A change's kernels count by what they save."""

    def count(part: Manifest, of: Target) -> int:
        return sum(shape.calls for shape in part.covered(of))

    ratios = {part.operator: count(part, whole) / max(count(part, target), 1) for part in manifest.parts}
    saved = {each.operator: each.saved for each in contributions if each.operator in ratios and each.saved > 0}
    return fmean([ratios[operator] for operator in saved], list(saved.values())) if saved else min(ratios.values())


def _layer_bytes(model: Model, target: Target) -> float:
    """Count the weights that a decode step reads in the layers, where tokens choose their experts at random."""
    total = 0.0
    for part in (part for layer in model.stack for part in layer.parts):
        chosen = (
            1 - (1 - part.per_token / part.count) ** target.workload.concurrency if isinstance(part, Experts) else 1
        )
        size = model.quantisation.weight_bytes(target.element_bytes, of_experts=isinstance(part, Experts))
        total += chosen * part.parameters(model.hidden) * size
    return total
