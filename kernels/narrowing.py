"""Finds the change to an envelope that leaves a failing case out, and keeps every call that the target serves.

It moves the case towards one that passes, one trait at a time. The trait whose change makes it pass is the cause.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from math import gcd, lcm
from typing import Any

from kernels.cases import Case
from kernels.envelope import LAYOUTS, Envelope, Limits
from kernels.layouts import ALIGNED_INSTEAD
from kernels.manifest import Manifest, build_manifest
from kernels.planner import Planner
from kernels.size_budget import budget_for
from kernels.size_search import SizeSearch
from kernels.spec import Dims

Change = dict[str, Any]
"""The keys of an envelope that get new values."""


@dataclass(frozen=True)
class Narrower:
    manifest: Manifest
    planner: Planner
    """Plans for the manifest's envelope."""
    passes: Callable[[Case], bool | None]
    """Runs the kernel. The answer is None if the case cannot be judged here."""

    def without(self, case: Case) -> Envelope | None:
        """Return an envelope that leaves out the failing case and what is like it, or None if there is none."""
        for name in self._traits(case):
            changed = self._usual(case, name)
            result = None if changed in (None, case) else changed and self.passes(changed)
            if changed and result is False:
                case = changed
            elif changed and result:
                envelopes = map(self._if_it_serves, self._changes(case, changed, name))
                if found := next((each for each in envelopes if each and not case.is_inside(each)), None):
                    return found
        return None

    def _traits(self, case: Case) -> list[str]:
        """List what an envelope can limit. The dtype comes last, since a coarser one can hide any fault."""
        spec, usual = self.planner.spec, self._usual_sizes
        sizes = [dim for dim in spec.limitable if dim in case.sizes]
        return ["layout", *spec.features, *sorted(sizes, key=lambda dim: -case.sizes[dim] / usual[dim]), "dtype"]

    @cached_property
    def _usual_sizes(self) -> Dims:
        """Return the sizes of a served call, or of a smaller one like it if this device cannot run that."""
        planner, spec = self.planner, self.planner.spec
        small = [case.dims for case in planner.parity() if planner.can_judge(case) and not case.core]
        counts = {name: int(spec.scalars[name][0]) for name in spec.at_most}
        return {**min(small or [planner.nearest({})], key=spec.elements), **counts}

    def _usual(self, case: Case, trait: str) -> Case | None:
        if trait == "layout":
            return replace(case, arrangements={})
        if trait == "dtype":
            served = self.manifest.dtype_on(self.planner.target)
            others = sorted(set(self.planner.judged_dtypes) - {case.dtype}, key=lambda each: (each != served, each))
            return replace(case, dtype=others[0]) if others and case.dtype != served else None
        if trait in self.planner.spec.features:
            value = case.scalars.get(trait)
            return replace(case, scalars={**case.scalars, trait: type(value)()}) if value else None
        return self._resized(case, trait, self._usual_sizes[trait])

    def _resized(self, case: Case, dim: str, size: int) -> Case | None:
        """Return the case with exactly that size. A size that must divide it, or be its multiple, follows."""
        spec = self.planner.spec
        if dim == "tokens" and case.leading is not None:
            return None
        if dim in spec.at_most:
            return replace(case, scalars={**case.scalars, dim: size})
        wanted = {each: old for each, old in case.sizes.items() if each != spec.multiples.get(dim)} | {dim: size}
        if case.core:
            found = self._search.case_near(case.name, wanted, case.values, case.dtype)
            found = found and replace(case, dims=found.dims, core=found.core)
        else:
            dims = self.planner.fit({**case.dims, dim: size})
            dims = dims if dims and dims[dim] == size else self.planner.fit(wanted)
            tied = [each for pair in spec.multiples.items() if dim in pair for each in pair]
            moved = {each: dims[each] for each in (dim, *tied)} if dims else {}
            found = replace(case, dims={**case.dims, **moved}, same_buffers=False)
        return found if found and found.dims[dim] == size else None

    @property
    def _search(self) -> SizeSearch:
        return SizeSearch(self.planner, budget_for(self.planner.device_limits))

    def _changes(self, case: Case, passing: Case, trait: str) -> Iterator[Change]:
        """Yield the changes that could leave the case out, the mildest first."""
        envelope = self.manifest.envelope
        if trait == "layout":
            kinds = {name: ALIGNED_INSTEAD.get(str(kind), kind) for name, kind in case.arrangements.items()}
            if case.is_misaligned and self.passes(replace(case, arrangements=kinds)):
                yield {"aligned": True}
            yield {"layouts": LAYOUTS[: LAYOUTS.index(case.layout)]}
        elif trait == "dtype":
            yield {"dtypes": [each for each in envelope.dtypes if each != case.dtype]}
        elif trait in self.planner.spec.features:
            yield {"without": [*envelope.without, trait]}
        else:
            for limits in self._limits(case, trait, passing.sizes[trait]):
                dims = {trait: limits} | self._other_factors(case, trait)
                yield {"dims": envelope.dims | {dim: _tidied(envelope.limits(dim), dim, dims[dim]) for dim in dims}}

    def _other_factors(self, case: Case, dim: str) -> dict[str, Change]:
        """Hold the other sizes of a product that was too large, or each would pass the same wrap again."""
        probes = self._search.probes() if case.core else []
        product = next((each.product for each in probes if each.case.name == case.name and each.product), None)
        others = set(product.dims if product and dim in product.dims else ()) & set(self.planner.spec.dims) - {dim}
        return {each: {"max": max(case.dims[each], *self._served(each))} for each in sorted(others)}

    def _served(self, dim: str) -> list[int]:
        shapes = self.manifest.covered(self.planner.target)
        return sorted({int({**self._usual_sizes, **shape.scalars, **shape.dims}[dim]) for shape in shapes})

    def _limits(self, case: Case, dim: str, good: int) -> Iterator[Change]:
        """Tell a size that is too large or too small from one that is awkward, by trying a power of two beyond it."""
        bad, served, old = case.sizes[dim], self._served(dim), self.manifest.envelope.limits(dim)

        def holds(size: int) -> bool | None:
            resized = self._resized(case, dim, size)
            return self.passes(resized) if resized else None

        if not bad:
            yield {"min": 1}
            return
        takes_only_a_max = dim == "context" or dim in self.planner.spec.at_most
        step = lcm(old.multiple_of, self.planner.spec.axes[dim].step if dim in self.planner.spec.axes else 1)
        if bad > served[-1] and (takes_only_a_max or not holds(1 << (bad - 1).bit_length())):
            yield {"max": _last_that_holds(holds, max(good, served[-1]), bad, step, is_exact=not case.core)}
        if takes_only_a_max:
            return
        if bad < served[0] and not holds(1 << bad.bit_length() - 1):
            yield {"min": _last_that_holds(holds, good if good > bad else served[0], bad, step, is_exact=True)}
        common = gcd(*served)
        for multiple in (lcm(step, 2**exponent) for exponent in range(1, (common & -common).bit_length())):
            tried = (factor * multiple for factor in (3, 5, bad // multiple | 1))
            results = (holds(size) for size in tried) if bad % multiple else iter([False])
            if next(results) and False not in results:
                yield {"multiple_of": multiple}
        if axis := self.planner.spec.axes.get(dim):
            yield {"one_of": [2**exponent for exponent in range(max(axis.largest, axis.most).bit_length())]}
        yield {"one_of": served}

    def _if_it_serves(self, change: Change) -> Envelope | None:
        """Return the changed envelope, if the manifest stays valid and the kernel keeps the same served calls."""
        manifest, target = self.manifest, self.planner.target
        try:
            envelope = Envelope.model_validate(dict(manifest.envelope) | change)
            narrowed = build_manifest(dict(manifest) | {"envelope": envelope})
            narrowed.check_serves(target)
        except ValueError:
            return None
        return envelope if narrowed.covered(target) == manifest.covered(target) else None


def _last_that_holds(holds: Callable[[int], bool | None], good: int, bad: int, step: int, *, is_exact: bool) -> int:
    """Find the limit between two sizes: first among the powers of two, since others may fail for another cause."""
    powers = [2**exponent for exponent in range(31) if min(good, bad) < 2**exponent < max(good, bad)]
    for power in sorted(powers, key=lambda each: abs(each - bad)):
        if result := holds(power):
            good = power
            break
        bad = bad if result is None else power
    step = step if bad > good else -step
    if not (is_exact and abs(bad - good) > abs(step) and holds(good + step)):
        return good
    while steps := (bad - good) // step // 2:
        middle = good + steps * step
        good, bad = (middle, bad) if holds(middle) else (good, middle)
    return good


def _tidied(old: Limits, dim: str, change: Change) -> Change:
    """Add the change to the limits, and leave out what the rest implies."""
    limits = dict(old) | change
    limits["max"] = min(limits["max"], old.max)
    if limits["one_of"]:
        kept = (size for size in limits["one_of"] if old.admits(size) and limits["min"] <= size <= limits["max"])
        return {"one_of": [size for size in kept if size % limits["multiple_of"] == 0] or [0]}
    return limits | ({"min": 0} if dim != "tokens" and limits["min"] <= limits["multiple_of"] else {})
