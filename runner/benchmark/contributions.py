"""Divides a change's time among its kernels, from the profiles of one step on both sides.

On the candidate's side a kernel is known by its launches. On the head's, it is known by the operators that it replaces.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cache

from kernels.targets import Target
from runner.benchmark import regions
from runner.benchmark.attribution import operators_of
from runner.benchmark.regions import Step

Launches = Mapping[str, Collection[tuple[str, ...]]]
"""For each operator of a change, the names that one call of its kernel may launch, in order."""

_SURVEYED_AS = {"qk_norm": "qk_norm_rope", "rope": "qk_norm_rope"}
"""A profile does not tell these apart in a model that has both."""


def microseconds(head: Step, candidate: Step, launches: Launches, target: Target) -> dict[str, tuple[float, float]]:
    """Return each kernel's time in the head's step and in the candidate's. One that this step does not run has none."""
    ours, theirs = defaultdict[str, float](float), defaultdict[str, float](float)
    added, names = regions.added_times(candidate.kernels), [kernel.name for kernel in candidate.kernels]
    for operator, span in _matches(names, launches, cache(lambda name, launch: regions.is_own(name, [launch]))):
        ours[operator] += sum(added[span])
    # A kernel that both sides run, such as the router's product, is not replaced, whichever operator it is filed under.
    own = {name for calls in launches.values() for call in calls for name in call}
    gone = {at for span, _ in regions.differing(head, candidate, own) for at in range(span.start, span.stop)}
    added = [time * (at in gone) for at, time in enumerate(regions.added_times(head.kernels))]
    runs = list(operators_of([kernel.name for kernel in head.kernels], head.phase, target))
    replaced = {operator: _as_surveyed(operator) for operator in ours}
    for operator, span in _matches([label for label, _ in runs], replaced, str.__eq__):
        theirs[operator] += sum(sum(added[kernels]) for _, kernels in runs[span])
    return {operator: (theirs[operator], time) for operator, time in ours.items()}


def _as_surveyed(operator: str) -> list[tuple[str, ...]]:
    parts = operator.split("+")
    return [tuple(parts), tuple(dict.fromkeys(_SURVEYED_AS.get(each, each) for each in parts))]


def _matches(
    names: Sequence[str], patterns: Launches, is_match: Callable[[str, str], bool]
) -> Iterator[tuple[str, slice]]:
    """Yield the runs of names that belong to each operator.

    Kernels may share a name, so the longest whole pattern wins. A name outside any goes to the first that has it.
    """
    whole = [(operator, pattern) for operator, each in patterns.items() for pattern in each if pattern]
    singly = [(operator, (name,)) for operator, pattern in whole for name in pattern]
    choices, start = [*sorted(whole, key=lambda pair: -len(pair[1])), *singly], 0
    while start < len(names):
        for operator, pattern in choices:
            run = names[start : start + len(pattern)]
            if len(run) == len(pattern) and all(map(is_match, run, pattern)):
                yield operator, slice(start, start := start + len(run))
                break
        else:
            start += 1
