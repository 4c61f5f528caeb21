"""Finds each kernel's step and operator, by following its correlation id to the host's call that launched it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from runner.profiles import engines, naming, spans
from runner.profiles.spans import Spans, Times

Labels = NDArray[np.uint8]
"""Labels are indices into `naming.LABELS`."""

NO_STEP = len(engines.STEPS)


class Launches:
    def __init__(self, launches: Spans) -> None:
        order = np.argsort(launches["key"], kind="stable").astype(np.uint32)
        self._launches, self._order, self._keys = launches, order, launches["key"][order]

    def __len__(self) -> int:
        return len(self._keys)

    def of(self, work: Spans) -> tuple[NDArray[np.intp], Spans]:
        """Return the indices of the work whose launch is in the trace, and those launches."""
        if not self:
            return np.empty(0, np.intp), self._launches
        places = np.minimum(np.searchsorted(self._keys, work["key"]), len(self) - 1)
        found = np.flatnonzero(self._keys[places] == work["key"])
        return found, self._launches[self._order[places[found]]]


@dataclass(frozen=True)
class Steps:
    """The device's timeline, cut into steps where one hands over to the next."""

    starts: Times
    kinds: NDArray[np.intp]
    """Each step's kind is an index into `engines.STEPS`, or NO_STEP."""

    def kind_at(self, times: Times) -> NDArray[np.intp]:
        return self.kinds[np.searchsorted(self.starts, times, "right") - 1]


def steps(on_host: Spans, on_device: Spans, work: list[Spans], launches: Launches) -> Steps:
    """Cut the timeline into steps.

    A step begins when the host begins it or, if the host runs ahead, when the device has finished the one before.
    """
    follows_launches = bool(len(on_host) and len(launches))
    marked = spans.outermost(on_host if follows_launches or not len(on_device) else on_device)
    starts, kinds = np.array(marked["start"]), marked["label"].astype(np.intp)
    if not len(marked):
        return Steps(np.array([-np.inf]), np.array([NO_STEP]))
    if follows_launches:
        # Index 0 is for what was launched before the first step. Sampling is launched after its step's range ends.
        first, last = np.full(len(marked) + 1, np.inf), np.full(len(marked) + 1, -np.inf)
        for batch in (group[batch] for group in work for batch in spans.batches(group)):
            found, launch = launches.of(batch)
            step = np.searchsorted(starts, launch["start"], "right")
            np.minimum.at(first, step, batch["start"][found])
            np.maximum.at(last, step, batch["end"][found])
        if np.isfinite(first[1]):
            last[0] = max(group["end"].max(where=group["start"] < first[1], initial=-np.inf) for group in work)
        starts = np.maximum.accumulate(np.minimum(np.maximum(starts, np.maximum.accumulate(last)[:-1]), first[1:]))
    if any((group["start"] < starts[0]).any() for group in work):
        return Steps(np.append(-np.inf, starts), np.append(NO_STEP, kinds))
    return Steps(np.append(-np.inf, starts[1:]), kinds)


def operators(kernels: Spans, by_name: Labels, scopes: Spans, launches: Launches, steps: Steps) -> tuple[Labels, int]:
    """Return each kernel's operator label, and the number of kernels whose launch is not in the trace.

    A name that tells the operator wins over the scope from which the kernel was launched.
    """
    labels, orphans = np.empty(len(kernels), np.uint8), 0
    is_generic = np.array([label is None or label in naming.FAMILIES for label in naming.LABELS])
    for batch in spans.batches(kernels):
        group = kernels[batch]
        label = by_name[group["label"]]
        found, launch = launches.of(group)
        orphans += len(group) - len(found)
        scope = np.zeros_like(label)
        scope[found] = _scope(launch, scopes)
        label = np.where(is_generic[label] & (scope > 0), scope, label)
        kind = steps.kind_at(group["start"])
        for step in ("prefill", "decode"):
            is_marked = (label == naming.LABELS.index("attention")) & (kind == engines.STEPS.index(step))
            label[is_marked] = naming.LABELS.index(f"attention_{step}")
        labels[batch] = label
    return labels, orphans


def _scope(launches: Spans, scopes: Spans) -> Labels:
    labels = np.zeros(len(launches), np.uint8)
    if len(launches):
        scopes = spans.during(scopes, launches["start"].min(), launches["start"].max())
    for thread in np.intersect1d(launches["label"], scopes["key"]):
        places, own = np.flatnonzero(launches["label"] == thread), scopes[scopes["key"] == thread]
        for label in map(naming.LABELS.index, reversed(naming.SCOPE_LABELS)):
            if len(named := own[own["label"] == label]):
                labels[places[spans.depth(named, launches["start"][places]) > 0]] = label
    return labels
