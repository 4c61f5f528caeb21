"""Measures the operator's share of the step and the kernel's local speedup. This rung can only reject.

Engines differ in how an operator can be timed, so each folder of `runner.ladder.engines` has its own function.
"""

from runner.ladder.rung import RungSpec

RUNG = RungSpec(
    position=900,
    description="It is not shown to be slower than the baseline, nor its ceiling to be under the margin.",
    evaluate=None,
    is_timed=True,
    article="measuring",
)
