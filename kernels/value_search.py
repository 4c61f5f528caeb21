"""Plans seeded cases from an operator's domain. Their sizes are those of other cases, so little is compiled anew."""

import random
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product
from math import ceil

from kernels.cases import CPU, Case
from kernels.domain import RECORDED, Distribution, Domain
from kernels.planner import Planner
from kernels.spec import Dims, Scalar

_ROWS = {"tokens": 7}
_LONGEST = 2**14
_MOST_CALLS = 4

Exponents = dict[str, tuple[int, int]]


def plan(planner: Planner, domain: Domain) -> list[Case]:
    """Plan the whole search at small sizes in each dtype, and its main cases at large sizes in one."""
    search = _Search(planner, domain)
    small = [case for dtype in planner.envelope.dtypes for case in search.small(dtype)]
    cases = planner.with_features(map(search.within_limits, (*small, *search.large())))
    return list({str(case): case for case in cases}.values())


@dataclass(frozen=True)
class _Search:
    planner: Planner
    domain: Domain

    def small(self, dtype: str) -> Iterator[Case]:
        case, inputs = self._case("scaled values", _ROWS, dtype), self.domain.inputs
        for name in inputs:
            if (rows := self._by_row(case, name)) and case.dims["tokens"] > 1:
                yield replace(case, exponents=rows)
            else:
                yield from self._both_ways(case, {name: 1})
        if len(inputs) > 1:
            draw = random.Random(f"{self.planner.seed} {dtype}")
            yield from self._both_ways(case, dict.fromkeys(inputs, 1))
            yield from self._both_ways(case, dict.fromkeys(inputs, -1) | {inputs[0]: 1})
            yield next(self._both_ways(case, {name: draw.uniform(-1, 1) for name in inputs}))
        for scalars in filter(None, self._corners):
            # A scalar such as eps matters only beside values of its own size.
            yield replace(case, name="scalars at their ends", scalars=scalars, exponents=self._by_row(case, *inputs))
        for name, distribution in self.domain.distributions.items():
            for scalars in [distribution.scalars] if distribution.scalars or name == RECORDED else self._corners:
                wanted = {**_ROWS, **distribution.dims}
                case = replace(self._case(name, wanted, dtype), values=name, scalars=scalars)
                yield case
                # An envelope of few tokens gets its kinds of row in several calls, each with a seed of its own.
                calls = ceil(wanted["tokens"] / case.dims.get("tokens", wanted["tokens"]))
                for call in range(1, min(calls, _MOST_CALLS)):
                    yield replace(case, name=f"{name}, call {call + 1}")

    def large(self) -> Iterator[Case]:
        """Yield cases at a long reduction and at served sizes, where a kernel may take other paths."""
        planner, judged = self.planner, self.planner.judged_dtypes
        dtype = planner.target.dtype if planner.target.dtype in judged else max(judged or planner.envelope.dtypes)
        served = [case for case in planner.parity() if case.dtype == dtype and planner.can_judge(case)]
        served.sort(key=lambda case: (case.dims.get("tokens", 0), planner.spec.elements(case.dims)))
        on_a_gpu = planner.device_limits.elements > CPU.elements
        for case in (self._case("", self._long, dtype), *served[:1], *served[-1:] * on_a_gpu):
            case = replace(case, name="scaled values")
            yield from self._both_ways(case, dict.fromkeys(self.domain.inputs, 1))
            if on_a_gpu and (rows := self._by_row(case, *self.domain.inputs)):
                yield replace(case, exponents=rows)
        for name, distribution in self.domain.distributions.items():
            if name != RECORDED or distribution.wide:
                scalars = distribution.scalars or self._corners[len(self._corners) // 2]
                yield replace(self._widest(name, distribution, dtype), values=name, scalars=scalars)

    def within_limits(self, case: Case) -> Case:
        """Lower each scalar that counts something, such as k, to the envelope's limit. Set those that it fixes."""
        counts = {name: int(case.scalars[name]) for name in self.planner.spec.at_most if name in case.scalars}
        lowered = {name: min(count, self.planner.envelope.limits(name).max) for name, count in counts.items()}
        return replace(case, scalars={**case.scalars, **lowered, **self.planner.envelope.scalars})

    @property
    def _corners(self) -> list[Mapping[str, Scalar]]:
        ends = {**self.domain.scalars, **{name: (only,) for name, only in self.planner.envelope.scalars.items()}}
        return [dict(zip(ends, values, strict=True)) for values in product(*ends.values())]

    @property
    def _long(self) -> Dims:
        dim, is_interpreter = self.planner.spec.reduced, self.planner.device_limits.is_interpreter
        axis = self.planner.spec.axes.get(dim)
        return {"tokens": 4, dim: min(_LONGEST, axis.interpreted if is_interpreter else axis.largest)} if axis else {}

    def _widest(self, name: str, distribution: Distribution, dtype: str) -> Case:
        """Return the distribution's wide case, with fewer rows and then shorter ones if it would be slow here."""
        wide = {**self._long, **distribution.dims, **distribution.wide}
        fewer = {**wide, **distribution.dims}
        cases = [self._case(name, dims, dtype) for dims in (wide, fewer, {**self._long, **distribution.dims})]
        most = self.planner.device_limits.elements // 4
        return next((case for case in cases if self.planner.spec.elements(case.dims) <= most), cases[-1])

    def _case(self, name: str, wanted: Dims, dtype: str) -> Case:
        return Case(name, self.planner.nearest(wanted), dtype)

    def _both_ways(self, case: Case, direction: Mapping[str, float]) -> Iterator[Case]:
        for sign in (1, -1) if direction else ():
            exponents = self._furthest(case, {name: sign * step for name, step in direction.items()})
            yield replace(case, exponents={name: (exponent, exponent) for name, exponent in exponents.items()})

    def _by_row(self, case: Case, *names: str) -> Exponents:
        """Spread the rows of those inputs that have one for each token over their whole range."""
        by_token = [name for name in names if self.planner.spec.tensors.get(name, ())[:1] == ("tokens",)]
        rows = [name for name in by_token if name not in self.domain.inverses]
        if not rows:
            return {}
        low, high = (self._furthest(case, dict.fromkeys(rows, sign)) for sign in (-1, 1))
        return {name: (low[name], high[name]) for name in rows}

    def _furthest(self, case: Case, direction: Mapping[str, float]) -> dict[str, int]:
        return self.domain.furthest(direction, case.dtype, self.planner.spec.own_dtypes)
