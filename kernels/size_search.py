"""Plans the cases that take each size, and each product of sizes, as far as the envelope and the engines go.

Each case is a small call, its core, stretched to the full sizes. So the reference never sees anything huge.
"""

import random
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import cycle, islice
from math import ceil, gcd

from kernels import products
from kernels.cases import Case
from kernels.envelope import LARGEST_DIM
from kernels.planner import Planner
from kernels.products import Product
from kernels.size_budget import WRAPS, Budget
from kernels.size_domain import SizeDomain
from kernels.spec import ORDINARY, Dims, Spec

_PERIODS = (61, 13, 3)
"""The rows of a core. Each is odd, so an index that wraps at a power of two lands on a row that differs."""
_SENT_ELEMENTS = 2**22
_REQUESTS, _MOST_COPIES = 128, 512
_MANY_TOKENS = 256
_AWKWARD_SHARES = (0.26, 0.71)
_BATCH = ("tokens", "requests")
_FURTHEST = 2**23
"""A size with no limit may go this far, beyond what engines use, if only that takes a tensor past a wrap."""


@dataclass(frozen=True)
class Probe:
    """A case, and the size to reduce if it fails or does not fit."""

    case: Case
    dim: str
    product: Product | None = None

    def in_dtype(self, dtype: str) -> "Probe":
        return replace(self, case=replace(self.case, dtype=dtype))


@dataclass(frozen=True)
class SizeSearch:
    planner: Planner
    budget: Budget

    def probes(self) -> list[Probe]:
        """Plan one size at a time first, so that a fault is put down to the size that causes it.

        The kernel will serve as far in every dtype of its envelope, so the furthest cases are tried in each.
        """
        if not self._dtypes:
            return []
        ends, large, strides = [*self._far_ends(), *self._full_tables()], [*self._products()], [*self._far_strides()]
        # An offset that wraps at 2^31 is wrong past 2^32 too, so other dtypes get only the largest of each product.
        furthest = [*ends, *{probe.product: probe for probe in large}.values(), *strides]
        again = [probe.in_dtype(dtype) for dtype in self._dtypes[1:] for probe in furthest if probe]
        found = [*ends, *self._awkward(), *large, *strides, *again, *self._drawn()]
        distinct = {repr(replace(probe.case, name="")): probe for probe in found if probe}.values()
        return [replace(probe, case=case) for probe in distinct for case in self.planner.with_features([probe.case])]

    def smaller(self, probe: Probe) -> Iterator[Probe]:
        """Yield the probe with its size at each lower power of two."""
        case, dim = probe.case, probe.dim
        size = case.sizes[dim]
        for exponent in reversed(range((size - 1).bit_length() * (not case.arrangements))):
            found = self.case_near(case.name, {**case.sizes, dim: 2**exponent}, case.values, case.dtype)
            if found and found.sizes[dim] < size:
                size = found.sizes[dim]
                yield replace(probe, case=replace(found, scalars={**case.scalars, **found.scalars}))

    def is_beyond_engines(self, probe: Probe) -> bool:
        """Return whether no engine makes the call. The kernel may then raise, but must still not be wrong."""
        return probe.case.sizes[probe.dim] > self._limit(probe.dim) and not self._is_limited(probe.dim)

    def elements(self, sizes: Dims, *, in_memory: bool = False) -> int:
        """Count the elements of a call's tensors and workspaces."""
        spec, has_gaps = self._spec, in_memory and self.budget.has_free_gaps
        free = [name for name, dims in spec.tensors.items() if has_gaps and dims[0] in self._domain.spread]
        tensors = [each for name, each in products.tensors_of(spec).items() if name not in free]
        return sum(each.elements(sizes) for each in (*tensors, *products.workspaces_of(spec)))

    def _far_ends(self) -> Iterator[Probe | None]:
        domain, axes = self._domain, self._spec.axes
        for dim in domain.interpreted if self.budget.is_quick else (*axes, *domain.counts):
            limit = self._limit(dim, is_quick=self.budget.is_quick)
            is_fixed = dim in axes and limit <= axes[dim].largest and dim not in (*domain.values, *domain.spread)
            if is_fixed and len(self._dtypes) == 1:
                continue  # The fixed cases reach it, each in one dtype.
            batches: list[Dims] = [{"requests": 1} if domain.is_ragged else {}]
            if domain.is_ragged and dim == "context" and not self.budget.is_quick:
                batches.append({"requests": 2, "tokens": 2})  # A batch in decode often takes another path.
            if (larger := self._within.get(dim)) and not self.budget.is_quick:
                batches.append({larger: self._limit(larger)})
            for batch in batches:
                wanted = {**self._start, **batch, dim: limit}
                others = [] if domain.is_ragged and dim == "tokens" else [each for each in axes if each != dim]
                yield self._probe(f"the largest {dim}", wanted, dim, others)

    def _full_tables(self) -> Iterator[Probe]:
        """Put every expert to use at once, which no core does."""
        for dim in self._domain.tables & self._spec.axes.keys() if self._is_gpu else ():
            dims = self.planner.fit({dim: self._limit(dim), "tokens": 4 * self._limit(dim)})
            if dims and self._is_affordable(
                case := Case(f"all {dim} in use", dims, self._dtypes[0]), self.budget.drawn
            ):
                yield Probe(case, dim)

    def _awkward(self) -> Iterator[Probe | None]:
        """Make all sizes large and odd at once, which the fixed cases never do and a draw does only by luck."""
        axes, search = self._spec.axes, replace(self, budget=self.budget.drawn)
        for share in _AWKWARD_SHARES if axes and not self.budget.is_quick else ():
            wanted = {dim: int(share * min(axis.largest, self._limit(dim))) | 1 for dim, axis in axes.items()}
            dim = max(wanted, key=wanted.__getitem__)
            long = [each for each in axes if wanted[each] > _MANY_TOKENS]
            batch = {"requests": 3} if self._domain.is_ragged else {}
            yield search._probe("large and odd sizes", wanted | batch, dim, long, "")

    def _products(self) -> Iterator[Probe]:
        """Carry each tensor past each wrap. Where that cannot be, make it as large as can be."""
        found: list[Probe] = []

        def band(product: Product, probe: Probe) -> tuple[int, int]:
            elements = product.elements(probe.case.dims)
            passed = sum(elements > wrap for wrap in self.budget.wraps)
            return passed, 0 if passed else elements

        for product in products.searched(self._spec):
            is_reachable = product.dims[0] in self._domain.tables or not self.budget.has_free_gaps
            for wrap in self.budget.wraps if is_reachable else [self.budget.elements // 4]:
                probe = self._past(product, wrap)
                if not probe or (self._is_interpreted and not band(product, probe)[0]):
                    continue
                if band(product, probe) not in [band(product, each) for each in found]:
                    found.append(probe)
                    yield probe

    def _past(self, product: Product, wrap: int) -> Probe | None:
        """Start from a model's sizes, and double the one with the most room until the first can pass the wrap."""
        first, *rest = product.dims
        sizes = self._like_served(rest) if self._is_gpu else dict(self._start)
        if wrap == WRAPS[-1] and self._is_gpu and "tokens" in sizes:  # Each wrap meets another of a kernel's paths.
            sizes["tokens"] = _MANY_TOKENS
        sizes |= {dim: self._at_least(dim, sizes.get(dim, self._small(dim))) for dim in rest}
        if is_batch := self._domain.is_ragged and first == "tokens" and not self.budget.is_quick:
            sizes["requests"] = _REQUESTS

        def needed() -> int:
            size = wrap // max(product.elements({**sizes, first: 2**10}) >> 10, 1) + 1
            size += min(_PERIODS[0], self._limit(first) // 8)
            return ceil(size / _REQUESTS) * _REQUESTS if is_batch or first == "requests" else size

        while needed() > self._limit(first) and (open_ := [dim for dim in rest if sizes[dim] < self._limit(dim)]):
            dim = max(open_, key=lambda dim: self._limit(dim) / sizes[dim])
            sizes[dim] = self._at_least(dim, 2 * sizes[dim])
        sizes[first] = self._at_least(first, needed())
        is_stretched = first in (*self._domain.repeated, *self._domain.spread)
        if self._is_gpu and is_stretched and sizes[first] < needed() <= _FURTHEST and not self._is_limited(first):
            sizes[first] = needed()
        if first == "requests":
            sizes["tokens"] = sizes[first]
        probe = self._probe(f"a large {' × '.join(product.dims)}", sizes, first, [], product.name)
        return probe and replace(probe, product=product)

    def _like_served(self, kept: Iterable[str]) -> dict[str, int]:
        """Keep the model's sizes where they add no work. Others are multiples of 16, as Triton has compiled for."""
        small = {dim: size if size < 16 else ceil(size / 16) * 16 for dim, size in self._start.items()}
        served = self.planner.served()[0].dims
        free = [dim for dim in served if self._flops({**small, dim: served[dim]}) == self._flops(small)]
        return small | {dim: served[dim] for dim in (*kept, *free) if dim in served and dim not in _BATCH}

    def _far_strides(self) -> Iterator[Probe | None]:
        if self.budget.wraps == WRAPS and self._domain.outputs:
            wanted = {**self._start, "tokens": 4} | ({"requests": 1} if self._domain.is_ragged else {})
            case = self.case_near("a row past 2^32 elements", wanted, ORDINARY, self._dtypes[0])
            if case and 4 <= case.dims["tokens"] <= _PERIODS[0]:
                case = replace(case, arrangements=dict.fromkeys(self.planner.row_inputs, "farther_rows"))
                yield Probe(case, "tokens") if case.is_inside(self.planner.envelope) else None

    def _drawn(self) -> Iterator[Probe | None]:
        """Draw every size at once, evenly on a logarithmic scale."""
        draw, axes, multiples = random.Random(f"sizes {self.planner.seed}"), self._spec.axes, self._spec.multiples
        search = replace(self, budget=self.budget.drawn)
        names = [*axes, *(dim for dim in self._domain.counts if dim not in self._domain.spread)]
        for dtype in islice(cycle(self._dtypes), self.budget.draws * bool(names)):
            wanted: dict[str, int] = {}
            for dim in names:
                limit = self._limit(dim)
                if self._is_interpreted:
                    limit = min(limit, axes[dim].interpreted if dim in axes else 8)
                limit = min([limit, *(wanted[each] for each, divisor in multiples.items() if divisor == dim)])
                small = min(self._small(dim), limit)
                wanted[dim] = round(small * (limit / small) ** draw.random())
            dim = max(names, key=lambda dim: wanted[dim] / (axes[dim].largest if dim in axes else 32))
            yield search._probe("drawn sizes", wanted, dim, names, "", dtype)

    def _probe(
        self, name: str, wanted: Dims, dim: str, others: Iterable[str], focus: str | None = None, dtype: str = ""
    ) -> Probe | None:
        """Make a probe within the budget, by cutting down the `others` together, and only then `dim`."""
        sizes, axes, values = dict(wanted), self._spec.axes, self._domain.values
        cuts = ([each for each in others if each in sizes], 8 if self._domain.outputs else 2), ([dim], 1)
        for group, least in cuts:
            while True:
                far = [each for each in values if sizes.get(each, 0) > (axes[each].largest if each in axes else 0)]
                kind = values.get(dim if focus is None else focus) or (values[far[0]] if far else ORDINARY)
                if case := self.case_near(name, sizes, kind, dtype or self._dtypes[0]):
                    return Probe(case, dim)
                if not (cut := {each: self._reduced(each, sizes[each]) for each in group if sizes[each] > least}):
                    break
                sizes |= cut
        return None

    def _reduced(self, dim: str, size: int) -> int:
        """Take a fifth off. Many tokens stay a multiple of their requests, and other large sizes stay odd or even."""
        if self._domain.is_ragged and dim == "tokens" and size > 16 * _REQUESTS:
            return size * 4 // 5 // _REQUESTS * _REQUESTS
        return size * 2 // 5 * 2 + size % 2 if size > 16 else size * 4 // 5

    def case_near(self, name: str, wanted: Dims, values: str, dtype: str) -> Case | None:
        """Make a case near the wanted sizes, or return None if the envelope or the budget has no room for one."""
        spec, sizes = self._spec, dict(wanted)
        for lesser, larger in (self._within | {divisor: dim for dim, divisor in spec.multiples.items()}).items():
            if sizes.get(lesser, 0) > sizes.get(larger, 0):
                sizes[larger] = sizes[lesser]
        if not (dims := self.planner.fit(sizes)):
            return None
        if self._repeats_states_evenly(dims):
            dims = self.planner.fit({**dims, **{dim: dims[dim] // 4 * 3 for dim in _BATCH}}) or dims
        dims |= {dim: sizes[dim] for dim in self._domain.counts if dim in sizes and dim not in spec.scalars}
        scalars = {count: min(sizes[count], dims[dim]) for count, dim in spec.at_most.items() if count in sizes}
        case = Case(name, dims, dtype, values, scalars, core=self._core(dims))
        return case if self._is_affordable(case, self.budget) else None

    def _repeats_states_evenly(self, dims: Dims) -> bool:
        """Tell if the requests' states pass a wrap, and copies of a core would give equal ones to requests 2ⁿ apart."""
        states = [each for each in self._domain.outputs if self._domain.is_ragged and each[0] == "requests"]
        if not any(products.product_of(self._spec, each).elements(dims) > min(self.budget.wraps) for each in states):
            return False
        return dims["requests"].bit_count() == 1 and dims["requests"] % 4 == dims["tokens"] % 4 == 0

    def _core(self, dims: Dims) -> Dims:
        """Choose the sizes that the reference is computed at: as many rows as are cheap."""
        domain, core = self._domain, dict[str, int]()
        units = {dim: round(1 / ratio) for dim, ratio in domain.derived.values() if ratio < 1}

        def is_cheap() -> bool:
            sizes, budget = {**dims, **core}, self.budget
            return (
                sum(products.product_of(self._spec, each).elements(sizes) for each in domain.outputs) <= _SENT_ELEMENTS
                and self._core_elements(sizes) <= budget.core_elements // 8
                and self._flops(sizes) <= budget.core_flops // 8
            )

        for period in _PERIODS:
            if domain.is_ragged:
                copies = gcd(dims["tokens"], dims["requests"], _MOST_COPIES)
                core |= {dim: dims[dim] // copies for dim in _BATCH}
            for dim in dims.keys() & {*domain.spread, *(() if domain.is_ragged else domain.repeated)}:
                core[dim] = min(dims[dim], period * units.get(dim, 1))
            if is_cheap():
                return dict(sorted(core.items()))
        heads = dict.fromkeys((*self._spec.multiples, *self._spec.multiples.values()), 1) if domain.outputs else {}
        return dict(sorted(core.items())) | heads

    def _is_affordable(self, case: Case, budget: Budget) -> bool:
        dims, core = case.dims, case.inner.dims
        if self._is_interpreted and any(dims[dim] > self._most_interpreted(dim) for dim in self._spec.axes):
            return False
        most_in_core = budget.core_elements if self._domain.outputs else min(budget.core_elements, _SENT_ELEMENTS)
        return (
            self.elements(dims, in_memory=True) <= budget.elements
            and self._flops(dims) * max([1, *map(int, case.scalars.values())]) <= budget.flops
            and self._flops(core) <= budget.core_flops
            and self._core_elements(core) <= most_in_core
        )

    def _core_elements(self, core: Dims) -> int:
        return max(self._spec.elements({dim: core[dim] for dim in self._spec.axes}), self.elements(core))

    def _flops(self, sizes: Dims) -> int:
        return (self._domain.flops or self._spec.flops)(sizes)

    def _limit(self, dim: str, *, is_quick: bool = False) -> int:
        """Return the envelope's limit or, where it has none, the largest size that an engine uses."""
        limits, axis = self.planner.envelope.limits(dim), self._spec.axes.get(dim)
        most = max(axis.most, axis.largest) if axis else self._domain.counts[dim]
        if self._is_limited(dim):
            most = limits.max
        if is_quick or self._is_interpreted:
            most = min(most, self._domain.interpreted.get(dim, axis.interpreted if axis else 1))
        return limits.nearest(most, axis.step if axis else 1)

    def _is_limited(self, dim: str) -> bool:
        limits = self.planner.envelope.limits(dim)
        return bool(limits.one_of) or limits.max < LARGEST_DIM

    def _at_least(self, dim: str, size: int) -> int:
        """Return the least size from this one up that the envelope admits, or else the limit."""
        limits, step = self.planner.envelope.limits(dim), self._spec.axes[dim].step if dim in self._spec.axes else 1
        near = (limits.nearest(each, step) for each in (size, size + step * limits.multiple_of, *limits.one_of))
        return min([self._limit(dim), *(each for each in near if each >= size)])

    def _most_interpreted(self, dim: str) -> int:
        return max(self.planner.most_interpreted(dim), self._domain.interpreted.get(dim, 0))

    def _small(self, dim: str) -> int:
        return self._spec.axes[dim].small if dim in self._spec.axes else 1

    @property
    def _start(self) -> Dims:
        """Return the sizes to use while another is large. In the interpreter each token and each head takes time."""
        sizes = {dim: axis.small for dim, axis in self._spec.axes.items()}
        single = (*_BATCH, *self._spec.multiples, *self._spec.multiples.values())
        sizes |= {"requests": 1} if self._domain.is_ragged else {}
        return sizes | {dim: 1 for dim in single if dim in sizes and self._is_interpreted}

    @property
    def _dtypes(self) -> list[str]:
        """Return the dtypes that can be judged here, with the target's first."""
        return sorted(self.planner.judged_dtypes, key=lambda dtype: dtype != self.planner.target.dtype)

    @property
    def _within(self) -> dict[str, str]:
        return {**self._spec.at_most, **self._domain.within}

    @property
    def _is_gpu(self) -> bool:
        return self.budget.place == "gpu"

    @property
    def _is_interpreted(self) -> bool:
        return self.budget.place == "interpreter"

    @property
    def _spec(self) -> Spec:
        return self.planner.spec

    @property
    def _domain(self) -> SizeDomain:
        return self._spec.size_domain
