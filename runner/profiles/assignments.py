"""Moves kernels to the operators that a person names, and their time with them."""

from collections import defaultdict
from collections.abc import Mapping

from runner.profiles import naming
from runner.results.breakdown import KernelTime, OperatorShare, StepBreakdown
from runner.results.ceiling import Interval
from runner.results.evidence import Bound

NO_OPERATOR = "none"
"""Assigning a kernel to this takes it from the operator to which it was wrongly matched."""

Label = str | None


def apply(breakdown: StepBreakdown, assigned: Mapping[int, str]) -> StepBreakdown:
    """Return the breakdown with an operator assigned to each of these places in its list of kernels.

    The timeline is gone by now, so a kernel takes its former operator's share along in proportion to its time. That is
    exact unless kernels overlap.
    """
    rows = {row.operator: row for row in breakdown.operators}
    before: dict[Label, Interval] = {None: _unlabelled(breakdown), **{name: row.share for name, row in rows.items()}}
    totals = breakdown.us_by_operator
    kernels = [_with_distance(kernel, rows) for kernel in breakdown.kernels]
    after = defaultdict[Label, Interval](lambda: Interval(0, 0, 0), before)
    changed = set()
    for place, operator in assigned.items():
        kernel, label = kernels[place], None if operator == NO_OPERATOR else operator
        moved = _moved_parts(kernel) if label else kernel.us_by_operator
        for former, us in moved.items():
            if former in before and us:
                after[former] = _plus(after[former], before[former], -us / totals[former])
                after[label] = _plus(after[label], before[former], us / totals[former])
        kernels[place] = _assigned(kernel, label, moved)
        changed |= {label, *moved}
    for name in sorted(filter(None, changed)):
        rows.pop(name, None)
        if own := [kernel for kernel in kernels if name in kernel.us_by_operator]:
            rows[name] = _row(name, after[name], own)
    operators = sorted(rows.values(), key=lambda row: -row.ceiling)
    return breakdown.model_copy(update={"kernels": kernels, "operators": operators})


def _unlabelled(breakdown: StepBreakdown) -> Interval:
    """Return the share of the kernels that have no row."""
    share = max(breakdown.busy_fraction - sum(row.share.value for row in breakdown.operators), 0)
    overlap = sum(phase.overlapped.get("kernels", 0) for phase in breakdown.phases)
    overlap = max(overlap - sum(kernel.waiting_us for kernel in breakdown.kernels) / 1e6, 0) / breakdown.seconds
    return Interval(share, max(share - overlap, 0), min(share + overlap, breakdown.busy_fraction))


def _with_distance(kernel: KernelTime, rows: Mapping[str, OperatorShare]) -> KernelTime:
    """Earlier releases stored distances only for operators. An operator's only kernel has the same one."""
    row = rows.get(kernel.operator or "")
    if row and row.distance and not kernel.distance and row.calls == kernel.calls:
        return kernel.model_copy(update={"distance": row.distance, "bound": row.bound})
    return kernel


def _moved_parts(kernel: KernelTime) -> dict[Label, float]:
    """Of a kernel that is partly matched, the calls that the trace itself ties to an operator stay there."""
    parts = kernel.us_by_operator
    return {label: us for label, us in parts.items() if not naming.is_operator(label)} or parts


def _assigned(kernel: KernelTime, label: Label, moved: Mapping[Label, float]) -> KernelTime:
    split = {name: us for name, us in kernel.split_us.items() if name not in moved}
    if label and split.keys() - {label}:
        split[label] = round(kernel.total_us - sum(us for name, us in split.items() if name != label), 3)
    else:
        split = {}
    return kernel.model_copy(update={"operator": label, "split_us": split, "is_assigned": True})


def _plus(share: Interval, more: Interval, times: float) -> Interval:
    pairs = (share.value, more.value), (share.low, more.low), (share.high, more.high)
    return Interval(*(min(max(own + times * other, 0), 1) for own, other in pairs))


def _row(operator: str, share: Interval, kernels: list[KernelTime]) -> OperatorShare:
    floors, rated_us = defaultdict[Bound | None, float](float), 0.0
    for kernel in kernels:
        if kernel.distance:
            floors[kernel.bound] += kernel.total_us / kernel.distance
            rated_us += kernel.total_us
    calls = sum(each.calls * _part(each, operator) for each in kernels)
    return OperatorShare(
        operator=operator,
        share=share,
        method="profile",
        calls=round(calls),
        distance=rated_us / sum(floors.values()) if rated_us else None,
        bound=max(floors, key=floors.__getitem__, default=None),
        is_assigned=True,
    )


def _part(kernel: KernelTime, operator: str) -> float:
    return kernel.us_by_operator[operator] / kernel.working_us if kernel.working_us else 1
