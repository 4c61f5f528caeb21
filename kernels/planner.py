"""Plans each rung's cases from an operator's spec, a kernel's envelope and a seed."""

import random
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import combinations, cycle
from math import ceil

from kernels import products
from kernels.cases import GPU, Case, DeviceLimits
from kernels.envelope import LARGEST_DIM, Envelope
from kernels.layouts import ALIGNED_ELEMENTS, ALIGNED_INSTEAD, FAR, HALVES
from kernels.spec import Dims, Scalar, Shape, Spec
from kernels.targets import Target

_PRIMES = (7, 13, 97, 131, 1009)
_MOST_TOKENS_OF_AN_EDGE = 256
_SANITIZED_ELEMENTS = 2**17
_WHOLE_VECTORS, _MANY_TILES = 16 * 19, 16 * 73
"""No usual tile above 16 divides these, and none covers them in a multiple of four steps."""
_CORE_EXPERTS, _CORE_TOKENS = (13, 7, 3), 2039
"""The sizes of a call that stands for one whose experts are too large. They are odd, as in the search over sizes."""
_COMMON = (1, 2, 4, 12, 16, 32, 48, 64, 80, 96, 128, 256, 2048)


@dataclass(frozen=True)
class Planner:
    spec: Spec
    envelope: Envelope
    target: Target
    device_limits: DeviceLimits
    seed: int

    def can_judge(self, case: Case) -> bool:
        """Return whether this device can run the case. The search over sizes has a budget of its own."""
        return case.core is not None or (
            case.dtype in self.device_limits.dtypes
            and max(self.spec.elements(case.dims), self._in_tables(case.dims)) <= self.device_limits.elements
            and (self.device_limits.far_offsets or not set(FAR) & set(case.arrangements.values()))
            and (not self.device_limits.is_interpreter or self._is_quick(case))
        )

    def within_reach(self, case: Case) -> Case:
        """Give a core to a call of vLLM's whose experts are too large for a GPU's reference. See `kernels.stretch`."""
        is_as_served = not case.same_buffers and not any(isinstance(each, str) for each in case.arrangements.values())
        is_too_large = self._in_tables(case.dims) > self.device_limits.elements and not case.core
        if is_too_large and is_as_served and self.device_limits.far_offsets and self.target.seats_in_vllm:
            for experts in _CORE_EXPERTS:
                most = dict.fromkeys(self.spec.size_domain.repeated, _CORE_TOKENS)
                most |= dict.fromkeys(self._tables, experts)
                cut = replace(case, core={dim: min(case.dims[dim], size) for dim, size in most.items()})
                if self.can_judge(cut.inner):
                    return cut
        return case

    def can_dry_run(self, case: Case) -> bool:
        """Return whether the call can be made with its launches intercepted, which needs no values."""
        return self.device_limits.far_offsets or self._in_tables(self.for_dry_run(case).dims) <= GPU.elements

    def for_dry_run(self, case: Case) -> Case:
        """Return the call with fewer experts if theirs are too large to allocate, and the envelope allows that."""
        whole = replace(case, core=None)
        cut = replace(self, device_limits=GPU).within_reach(whole).inner
        return cut if cut.is_inside(self.envelope) else whole

    def serve(self, shape: Shape) -> Case:
        return Case(shape.seat, shape.dims, self.target.dtype, shape.values, shape.scalars, shape.arrangements)

    def served(self) -> list[Case]:
        """Return the calls that the envelope covers, exactly as the target makes them.

        Controls are also tried for variants that the target does not compute. All its calls then lend their sizes.
        """
        shapes = self.spec.served_as(self.envelope.variants, self.target) or self.spec.served(self.target)
        cases = map(self.serve, shapes)
        return [self.within_reach(case) for case in cases if case.is_inside(self.envelope)]

    def parity(self) -> list[Case]:
        """Plan the served calls, and smaller ones like them in each of the envelope's dtypes."""
        cases = self.served()
        for case in self.served():
            caps = {dim: axis.shrunk for dim, axis in self.spec.axes.items()}
            caps = (
                caps if self.device_limits.is_interpreter or case.core or not self.can_judge(case) else {"tokens": 64}
            )
            wanted = {dim: min(size, caps.get(dim, size)) for dim, size in case.dims.items()}
            for dim, divisor in self.spec.multiples.items():  # Groups of one would hide every fault in grouping.
                grouped = 2 * self.envelope.limits(divisor).nearest(wanted[divisor])
                wanted[dim] = max(wanted[dim], min(grouped, case.dims[dim]))
            if dims := self.fit(wanted):
                cases += [replace(case, dims=dims, dtype=dtype, core=None) for dtype in self.envelope.dtypes]
        return _distinct(cases)

    def boundaries(self, edge_values: Mapping[str, Dims], brought: Iterable[Case] = ()) -> list[Case]:
        """Plan awkward sizes, values and layouts.

        Calls that the dispatcher keeps from the kernel are left out. The few others that lie outside the envelope come
        last, so as to hide no fault inside it.
        """
        patterns = [self._case(values, dims, values=values) for values, dims in edge_values.items()]
        inside = [*self._mixing_features(self._sizes()), *patterns, *self._scalars(), *self._sequences()]
        cases = self.with_features([*brought, *inside, *self._ranks(), *self._arrangements(), *self._other_contexts()])
        cases = [case for case in cases if case.may_reach(self.envelope)]
        return sorted(cases, key=lambda case: not case.is_inside(self.envelope))

    def numerics(self, hard_values: Iterable[str]) -> list[Case]:
        """Plan each kind of hard values in each dtype, with a short reduction and a long one."""
        dim, axis = self.spec.reduced, self.spec.axes[self.spec.reduced]
        long = min(2**14, axis.interpreted if self.device_limits.is_interpreter else axis.largest)
        sizes = ({"tokens": 4}, {"tokens": 2, dim: long})
        cases = _distinct(
            replace(self._case(f"{values} values", dims, values=values), dtype=dtype)
            for dims in sizes
            for values in hard_values
            for dtype in self.envelope.dtypes
        )
        return self.with_features(cases)

    def sanitized(self, edge_values: Mapping[str, Dims]) -> list[Case]:
        """Plan a few small cases with tails and padding, for a sanitizer that slows every access."""
        sizes = [self._case("awkward size", self.spec.several_tiles), self._case("small size")]
        patterns = [self._case(values, dims, values=values) for values, dims in edge_values.items()]
        cases = self.with_features([*sizes, *patterns])
        return [case for case in cases if self.spec.elements(case.dims) <= _SANITIZED_ELEMENTS]

    def with_features(self, cases: Iterable[Case]) -> list[Case]:
        """Plan the cases, and then the same with every feature on that the kernel has and that they do not name.

        A case that needs a feature which the kernel lacks is left out.
        """
        kept, on = [case for case in cases if not case.uses(self.envelope.without)], self._features
        return kept + [replace(case, scalars={**on, **case.scalars}) for case in kept if on.keys() - case.scalars]

    def smaller(self, case: Case, dim: str) -> Case | None:
        """Return the case with one dimension about halved, or None if that would leave the envelope."""
        dims = self.fit({**case.dims, dim: case.dims[dim] // 2})
        if not dims or (dim == "tokens" and case.leading is not None) or set(FAR) & set(case.arrangements.values()):
            return None
        is_smaller = not case.core and dims != case.dims and all(size <= case.dims[each] for each, size in dims.items())
        return replace(case, dims=dims) if is_smaller else None

    def fit(self, wanted: Dims) -> dict[str, int] | None:
        """Find valid sizes inside the envelope, near those wanted.

        A dimension that is not named gets its small size.
        """
        dims = {}
        for dim, axis in self.spec.axes.items():
            dims[dim] = self.envelope.limits(dim).nearest(wanted.get(dim, axis.small), axis.step)
        for dim, divisor in self.spec.multiples.items():
            limits = self.envelope.limits(dim)
            if divisor not in wanted and dim in wanted:
                fitting = [size for size in range(dims[divisor], 0, -1) if dims[dim] % size == 0]
                dims[divisor] = next(filter(self.envelope.limits(divisor).admits, fitting), dims[divisor])
            group = self.spec.axes[dim].small // self.spec.axes[divisor].small
            dims[dim] = limits.nearest(wanted.get(dim, group * dims[divisor]), dims[divisor])
        return dims if self._is_valid(dims) and self.envelope.covers(dims, self.envelope.dtypes[0]) else None

    def nearest(self, wanted: Dims) -> Dims:
        """Return sizes near those wanted. The last resort is a served shape, which is valid and inside the envelope."""
        return self.fit(wanted) or self.fit({}) or self.served()[0].dims

    @property
    def judged_dtypes(self) -> list[str]:
        """Return the envelope's dtypes that this device can judge."""
        return [dtype for dtype in self.envelope.dtypes if dtype in self.device_limits.dtypes]

    @property
    def _tables(self) -> set[str]:
        return self.spec.size_domain.tables & self.spec.axes.keys()

    def _in_tables(self, dims: Dims) -> int:
        """Count the elements of all the experts' weights, which are drawn however few of them a call reads."""
        tables = [names for names in self.spec.tensors.values() if names[0] in self._tables]
        return sum(products.product_of(self.spec, names).elements(dims) for names in tables)

    def _is_valid(self, dims: Dims) -> bool:
        steps = {dim: axis.step for dim, axis in self.spec.axes.items()}
        steps |= {dim: dims[divisor] for dim, divisor in self.spec.multiples.items()}
        return all(dims[dim] % step == 0 for dim, step in steps.items())

    def _is_quick(self, case: Case) -> bool:
        """Return whether the interpreter is quick enough.

        An edge may pass the limits, as only one dimension is large.
        """
        if case.name == case.values:
            return case.dims.get("tokens", 0) <= _MOST_TOKENS_OF_AN_EDGE
        return all(size <= self.most_interpreted(dim) for dim, size in case.dims.items())

    def most_interpreted(self, dim: str) -> int:
        """Return the interpreter's largest size for a dimension, stretched to reach a size that the envelope names."""
        axis, limits = self.spec.axes[dim], self.envelope.limits(dim)
        named = [limits.nearest(1), limits.max, *limits.one_of]
        if divisor := self.spec.multiples.get(dim):
            named.append(self.envelope.limits(divisor).nearest(1) * axis.small // self.spec.axes[divisor].small)
        most = max([axis.interpreted, axis.shrunk, *(size for size in named if size <= 4 * axis.interpreted)])
        return most + max(axis.step, limits.multiple_of)

    @property
    def _dtypes(self) -> list[str]:
        """Return the envelope's dtypes that can be judged here, the most precise first."""
        return sorted(self.judged_dtypes or self.envelope.dtypes, reverse=True)

    @property
    def row_inputs(self) -> list[str]:
        return [name for name, dims in self.spec.tensors.items() if dims[0] in ("tokens", "keys")]

    def _case(self, name: str, wanted: Dims | None = None, *, values: str = "ordinary") -> Case:
        features = {each: size for each, size in (wanted or {}).items() if each in self.spec.features}
        return Case(name, self.nearest(wanted or {}), self._dtypes[0], values, features)

    @property
    def _features(self) -> dict[str, Scalar]:
        return {name: on for name, on in self.spec.features.items() if name not in self.envelope.without}

    def _mixing_features(self, cases: Iterable[Case]) -> Iterator[Case]:
        """Give the first case each choice of the kernel's features, and every other case one that is drawn."""
        on, draw = self._features, random.Random(self.seed)
        off = {name: type(value)() for name, value in on.items()}
        choices = [off | dict(some) for count in range(len(on) + 1) for some in combinations(on.items(), count)]
        for index, case in enumerate(cases):
            for features in [draw.choice(choices)] if index else choices:
                yield replace(case, scalars={**features, **case.scalars})

    def _sizes(self) -> Iterator[Case]:
        draw = random.Random(self.seed)
        cases = [self._case("awkward size", self.spec.several_tiles)]
        for dim, axis in reversed(list(self.spec.axes.items())):
            drawn = draw.randint(axis.small, max(axis.small, min(axis.interpreted, 4000)))
            for size in sorted({*self._edges(dim), drawn}):
                cases.append(self._case("awkward size", {"tokens": 3 if size < 2**11 else 2, dim: size}))
        for case, dtype in zip(_distinct(cases), cycle(self._dtypes)):
            yield replace(case, dtype=dtype)
        for dtype in self.envelope.dtypes:
            yield replace(self._case("odd sizes", {"tokens": 5, self.spec.reduced: 37}), dtype=dtype)
        yield from self._large_grids()
        empty = self._case("no tokens")
        yield replace(empty, dims={**empty.dims, "tokens": 0})

    def _large_grids(self) -> list[Case]:
        """Make every long dimension awkward at once. The order in which tiles are visited shows only in such a grid."""
        long = [dim for dim, axis in self.spec.axes.items() if axis.largest > _MANY_TILES]
        sizes = dict.fromkeys(long, _MANY_TILES if self.device_limits.far_offsets else _WHOLE_VECTORS)
        case = replace(self._case("many tiles each way", {**self.spec.several_tiles, **sizes}), dtype=self._dtypes[-1])
        return [case] if len(long) > 1 else []

    def _edges(self, dim: str) -> list[int]:
        """List the sizes one step to each side of every power of two, some usual sizes, and the declared limits."""
        axis, limits = self.spec.axes[dim], self.envelope.limits(dim)
        step = max(axis.step, limits.multiple_of)
        powers = [2**exponent for exponent in range(axis.largest.bit_length())]
        edges = [power + side * step for power in powers for side in (-1, 1)]
        # On a CPU each program costs the same, so a few usual sizes must do.
        usual = [size for size in (*_COMMON, *_PRIMES) if size <= axis.largest]
        usual = [1, *usual[self.seed % 3 :: 3]] if self.device_limits.is_interpreter else usual
        # A kernel may have a path of its own for whole vectors, whose tail no odd size reaches.
        usual += [_WHOLE_VECTORS] * (axis.largest >= _WHOLE_VECTORS)
        declared = [limits.min, *limits.one_of, *([limits.max] if limits.max < LARGEST_DIM else [])]
        return [size for size in (*usual, *edges, *declared) if size > 0]

    def _scalars(self) -> Iterator[Case]:
        for name, (_, *others) in self.spec.scalars.items():
            for value in others:
                yield replace(self._case(f"another {name}"), scalars={name: value})

    def _sequences(self) -> Iterator[Case]:
        wanted = {"tokens": 9} | {
            dim: 3 * axis.small for dim, axis in self.spec.axes.items() if dim == self.spec.reduced
        }
        longer = {dim: min(wanted[dim], axis.largest) for dim, axis in self.spec.axes.items() if dim in wanted}
        yield self._case("a long call", longer)
        yield self._case("a short call after a long one")
        yield self._case("the same shape again")
        yield replace(self._case("the same buffers with new contents"), same_buffers=True)

    def _ranks(self) -> Iterator[Case]:
        if not self.spec.any_rank:
            return
        case = self._case("")
        tokens = case.dims["tokens"]
        factor = next((factor for factor in (2, 3, 5) if tokens % factor == 0), 1)
        split = (factor, tokens // factor)
        yield replace(case, name="no leading dimension", dims={**case.dims, "tokens": 1}, leading=())
        yield replace(case, name="two leading dimensions", leading=split)
        yield replace(case, name="three leading dimensions", leading=(1, *split))
        for name, leading, arrangement in (
            ("a dimension of size 1 with a large stride", (tokens, 1), "unit_stride"),
            ("heads viewed in a fused QKV row", split, "fused_heads"),
            ("two leading dimensions, transposed", split, "transposed"),
        ):
            arrangements = dict.fromkeys(self.row_inputs, arrangement)
            yield replace(case, name=name, leading=leading, arrangements=arrangements)

    def _arrangements(self) -> Iterator[Case]:
        def arranged(name: str, arrangements: Mapping[str, str], wanted: Dims | None = None) -> Case:
            if self.envelope.aligned:  # A view of whole rows is aligned only if their width is.
                widths = {dims[-1] for dims in self.spec.tensors.values()} & self.spec.axes.keys()
                whole = {dim: ceil(self.spec.axes[dim].small / ALIGNED_ELEMENTS) * ALIGNED_ELEMENTS for dim in widths}
                wanted = {**whole, **(wanted or {})}
                arrangements = {each: ALIGNED_INSTEAD.get(kind, kind) for each, kind in arrangements.items()}
            return replace(self._case(name, wanted), arrangements=arrangements)

        tensors, rows = self.spec.tensors, self.row_inputs
        written = self.spec.outputs if self.spec.is_in_place else ()
        yield arranged("inputs at a storage offset", dict.fromkeys(tensors, "offset"))
        # One input at a time: a kernel may honour, or refuse, one stride and overlook another.
        for name, dims in tensors.items():
            kinds = ["stepped", *(["padded", "transposed"] * (len(dims) > 1)), *(["fused_heads"] * (len(dims) > 2))]
            if dims[0] == "tokens" and name not in (*self.envelope.mutates, *written):
                kinds.append("broadcast")
            for kind in kinds:
                yield arranged(f"{name} {'as a view of wider rows' if kind == 'fused_heads' else kind}", {name: kind})
        if len(rows) == len(HALVES) and len({tensors[name] for name in rows}) == 1:
            yield arranged("two halves of one tensor", dict(zip(rows, HALVES, strict=True)))
        if "kv_heads" in self.spec.axes:
            single = {"q_heads": 1, "kv_heads": 1}
            yield arranged("a dimension of size 1 with a large stride", dict.fromkeys(tensors, "unit_stride"), single)
        far = arranged("a row past 2^31 elements", dict.fromkeys(rows, "far_rows"), {"tokens": 3})
        yield replace(far, dtype=self.target.dtype)
        if caches := [name for name, dims in tensors.items() if dims[0] == "blocks"]:
            far = arranged("cache blocks past 2^31 elements", dict.fromkeys(caches, "far_blocks"))
            yield replace(far, dtype=self.target.dtype)
            if self.target.seats_in_vllm and "kv_heads" in self.spec.axes:
                yield arranged("keys beside values in one cache", dict(zip(caches, HALVES, strict=True)))
                yield arranged("caches laid out by head", dict.fromkeys(caches, "heads_first"))

    def _other_contexts(self) -> Iterator[Case]:
        """Plan contexts that the envelope leaves out, since a table that it admits may hold any shorter one."""
        if (limits := self.envelope.dims.get("context")) and "context" in self.spec.axes:
            case = self._case("outside the envelope", {"tokens": 2})
            for size in sorted({1, limits.nearest(1) - 1, case.dims["context"] - 1, case.dims["context"] + 1}):
                if size > 0 and not limits.admits(size):
                    yield replace(case, dims={**case.dims, "context": size})


def _distinct(cases: Iterable[Case]) -> list[Case]:
    return list({str(case): case for case in cases}.values())
