"""Judges from a profile's kernels whether it holds whole steps of a model. Only then can it give a share."""

from collections.abc import Collection

from runner.profiles import naming
from runner.results.breakdown import StepBreakdown

GRAPH_OPTION = "--cuda-graph-trace=node"

_PRODUCTS = {"gemm", "block_scaled_gemm", "moe_layer", "moe_layer_fp8", *naming.members("gemm")}
_ATTENTION = {"attention", *naming.members("attention")}
_FEWEST_KINDS = 4
"""A step has at least matrix products, attention, norms and an activation."""
_FEWEST_PRODUCTS = 16
"""A step of only four layers has this many."""
_MOST_FOR_ONE_KERNEL = 0.95
_MOST_UNKNOWN = 0.25
"""Kernels whose names tell nothing may be any work. With more of the time in them, no work can be called missing."""


def why_no_share(breakdown: StepBreakdown) -> str:
    """Say why no fraction of this profile is a share of a step, or return "" if one is."""
    kernels = breakdown.kernels
    if breakdown.source == "ncu":
        return "Its launches were chosen and replayed one at a time, so they do not add up to a step."
    if len(kernels) < 2:
        return f"It holds {'one' if kernels else 'no'} kernel, and not the rest of a step."
    if breakdown.missing_fraction:
        return f"It was filtered: by its own percentages, {breakdown.missing_fraction:.0%} of the time is missing."
    if graphs_hide_kernels(breakdown):
        return "The model's layers seem to be missing, as when CUDA graphs hide their kernels."
    if any(phase.name in ("prefill", "decode") for phase in breakdown.phases):
        return ""
    if len(kernels) < _FEWEST_KINDS:
        return f"It holds only {len(kernels)} kernels, too few for a step of a model."
    if len({kernel.operator or kernel.name for kernel in kernels}) < _FEWEST_KINDS:
        return "Its kernels do too few kinds of work for a step of a model."
    if (largest := max(kernel.working_us for kernel in kernels)) > _MOST_FOR_ONE_KERNEL * breakdown.working_us:
        return f"One kernel holds {largest / breakdown.working_us:.0%} of its kernel time, as in a microbenchmark."
    if _names_tell(breakdown) and not _calls(breakdown, _PRODUCTS):
        return "It holds no matrix product, so no whole step of a model."
    return ""


def graphs_hide_kernels(breakdown: StepBreakdown) -> bool:
    """Tell whether an nsys report has the work that engines run outside their CUDA graphs, and too little besides.

    The sampler runs outside them once a step. With piecewise graphs, attention does too.
    """
    if breakdown.source != "nsys" or len(breakdown.kernels) < _FEWEST_KINDS or not _names_tell(breakdown):
        return False
    products = _calls(breakdown, _PRODUCTS)
    steps = max((kernel.calls for kernel in breakdown.kernels if kernel.operator == "sampling"), default=0)
    return not breakdown.missing_fraction and (
        products < _FEWEST_PRODUCTS * steps or 2 * products < _calls(breakdown, _ATTENTION)
    )


def _calls(breakdown: StepBreakdown, labels: Collection[str]) -> int:
    return sum(kernel.calls for kernel in breakdown.kernels if kernel.operator in labels)


def _names_tell(breakdown: StepBreakdown) -> bool:
    unknown = sum(kernel.working_us for kernel in breakdown.kernels if not kernel.operator)
    return unknown <= _MOST_UNKNOWN * breakdown.working_us
