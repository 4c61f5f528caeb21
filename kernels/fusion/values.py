"""Composes the inputs of a fusion's cases from those of its parts, each of which draws its own arguments."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise, product
from typing import Any

from kernels.cases import Case
from kernels.contract import Contract, Edge
from kernels.domain import Distribution, Domain, factors
from kernels.draw import Draw, Tensors, Values
from kernels.families.fp8_spec import QUANTISERS
from kernels.fusion.parts import Part, Run
from kernels.spec import Scalar, Spec
from kernels.variants import Variants

Factors = tuple[str, ...]

_TINY = 2.0**-50


@dataclass(frozen=True)
class Inputs:
    run: Run
    spec: Spec
    contracts: Sequence[Contract]

    def fields(self) -> dict[str, Any]:
        """Return the fields of the fusion's contract that draw its inputs."""
        domain = self.domain()
        domain = replace(domain, distributions={**domain.distributions, **self._tiny_rows(domain)})
        return {"ordinary": self.ordinary, "edges": self.edges(), "hard": self.hard(), "domain": domain}

    def ordinary(self, draw: Draw) -> Tensors:
        drawn = (self._of(index, contract.ordinary)(draw) for index, contract in enumerate(self.contracts))
        return {name: tensor for each in drawn for name, tensor in each.items()}

    def edges(self) -> dict[str, Edge]:
        return {
            name: replace(edge, values=self._of(index, edge.values), dims=part.by_fusions_dims(edge.dims))
            for index, part in enumerate(self.run.parts)
            for name, edge in self.contracts[index].edges.items()
            if self._changes_an_argument(index, edge.values)
        }

    def hard(self) -> dict[str, Values]:
        hard: dict[str, Values] = {}
        for index, contract in enumerate(self.contracts):
            for name, values in contract.hard.items():
                if self._changes_an_argument(index, values):
                    hard[self.run.name_for(index, name, hard)] = self._of(index, values)
        return hard

    def domain(self) -> Domain:
        """Widen the first part's domain by each later one's own inputs.

        What a part is fed may grow with the inputs of any earlier product, or with none.
        """
        inputs, stored, products = dict[str, None](), dict[Factors, None](), dict[Factors, None]()
        sources: dict[Factors, None] = {(): None}
        scalars, distributions = dict[str, tuple[Scalar, ...]](), dict[str, Distribution]()
        for index, (part, contract) in enumerate(zip(self.run.parts, self.contracts, strict=True)):
            if part.spec.name in QUANTISERS:
                break
            domain, through = contract.domain, partial(_substituted, part, list(sources))
            kept, multiplied = (list(map(factors, each)) for each in (domain.stored, domain.products))
            inputs |= part.by_fusions_arguments(dict.fromkeys(domain.inputs))
            stored |= dict.fromkeys(through([*([name] for name in part.fed), *kept]))
            products |= dict.fromkeys(through(multiplied))
            sources |= dict.fromkeys(through([*kept, *(list(dict.fromkeys(each)) for each in multiplied)]))
            scalars |= part.by_fusions_arguments(domain.scalars)
            for name, each in domain.distributions.items():
                if name not in distributions and self._changes_an_argument(index, each.values):
                    distributions[name] = replace(each, values=self._of(index, each.values))
        return replace(
            self.contracts[0].domain,
            inputs=tuple(inputs),
            stored=tuple(" * ".join(each) for each in stored if each),
            products=tuple(" * ".join(each) for each in products if each),
            scalars=scalars,
            distributions=distributions,
        )

    def _tiny_rows(self, domain: Domain) -> dict[str, Distribution]:
        """Give every norm rows as small as its least eps. No search of magnitudes gets there through a product."""
        parts, tiny = self.run.parts, list[str]()
        for part, following in pairwise(parts):
            if part.spec.cold and "eps" in following.own:
                weights = part.spec.cold[-1:] if part.spec.name == "gated_mlp" else part.spec.cold
                tiny += [part.own[name] for name in weights]
        if not tiny:
            return {}
        for norm in (part for part in parts if "eps" in part.own):
            tiny += [norm.own[name] for name in ("x", "residual") if name in norm.own]

        def values(draw: Draw) -> Tensors:
            return {name: each * _TINY for name, each in self.ordinary(draw).items() if name in tiny}

        least = {name: ends[0] for name, ends in domain.scalars.items()}
        return {"tiny rows for every norm": Distribution(values, scalars=least)}

    def _of(self, index: int, values: Values) -> Values:
        part = self.run.parts[index]

        def make(draw: Draw) -> Tensors:
            own = replace(draw, spec=part.spec, case=part.case(draw.case), seed=draw.seed + index)
            return part.by_fusions_arguments(values(own))

        return make

    def _changes_an_argument(self, index: int, values: Values) -> bool:
        """Return whether the values reach the fusion. Those that a later part has for what it is fed do not."""
        case = Case("small", {dim: axis.small for dim, axis in self.spec.axes.items()}, "float32")
        return not index or bool(self._of(index, values)(Draw(self.spec, case, 0, "cpu", Variants(), 1)))


def _substituted(part: Part, sources: Sequence[Factors], products: Sequence[Sequence[str]]) -> Iterator[Factors]:
    """Restate a part's products in the fusion's inputs, with each source in turn in the place of what it is fed."""
    for names, source in product(products, sources):
        yield tuple(each for name in names for each in ([part.own[name]] if name in part.own else source))
