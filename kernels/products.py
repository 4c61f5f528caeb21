"""Lists the products of sizes that give the elements of an operator's tensors."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import prod

from kernels.size_domain import Names
from kernels.spec import Dims, Spec


@dataclass(frozen=True)
class Product:
    dims: Names
    """The first is the one that can be made huge at no cost to the reference, if there is such a one."""
    ratio: float

    @property
    def name(self) -> str:
        return "*".join(self.dims)

    def size(self, sizes: Dims) -> int:
        """Multiply the sizes. One that the call does not give counts as 0."""
        return prod(sizes.get(dim, 0) for dim in self.dims)

    def elements(self, sizes: Dims) -> int:
        return int(self.ratio * self.size(sizes))


def product_of(spec: Spec, names: Names, ratio: float = 1) -> Product:
    domain = spec.size_domain
    bases = [domain.derived.get(name, (name, 1)) for name in names]
    dims = sorted((dim for dim, _ in bases), key=lambda dim: dim not in (*domain.repeated, *domain.spread))
    return Product(tuple(dims), ratio * prod(each for _, each in bases))


def tensors_of(spec: Spec) -> Mapping[str, Product]:
    """Return the product of each input and output, by name."""
    outputs = zip(spec.outputs, spec.size_domain.outputs, strict=False)
    named = {**spec.tensors, **{name if name in spec.written else f"the output {name}": dims for name, dims in outputs}}
    return {name: product_of(spec, dims) for name, dims in named.items()}


def workspaces_of(spec: Spec) -> list[Product]:
    return [product_of(spec, *each) for each in spec.size_domain.workspaces.items()]


def searched(spec: Spec) -> list[Product]:
    """List each product of several sizes once, for the smallest of its tensors that is no mere table of scales."""
    whole = [each for each in tensors_of(spec).values() if len(each.dims) > 1 and each.ratio >= 1]
    products: dict[frozenset[str], Product] = {}
    for each in (*sorted(whole, key=lambda each: each.ratio), *workspaces_of(spec)):
        products.setdefault(frozenset(each.dims), each)
    return list(products.values())
