"""Defines an operator's domain: the scalars, magnitudes and distributions on which its kernels must be right."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from kernels.draw import Draw, Tensors
from kernels.spec import Dims, Scalar

RECORDED = "recorded from a real model"

_INPUT = {"float16": (-20, 15), "bfloat16": (-126, 127), "float32": (-126, 127)}
"""The powers of two by which an input may be multiplied. What would overflow becomes the dtype's largest number."""
_STORED = {"float16": (-10, 10), "bfloat16": (-104, 112), "float32": (-104, 112)}
"""The same for a result, with room for its largest element, and above the subnormals that a GPU may flush."""


@dataclass(frozen=True)
class Distribution:
    """A distribution gives inputs a shape that ordinary values lack. It returns only the inputs that it changes."""

    values: Callable[[Draw], Tensors]
    dims: Dims = field(default_factory=dict)
    """Small sizes, at which it is tried in each dtype."""
    wide: Dims = field(default_factory=dict)
    """Real sizes, at which it is tried once. By default that is a long reduction."""
    scalars: Mapping[str, Scalar] = field(default_factory=dict)
    """The scalars that it needs. If it names none, it is tried with each combination of the domain's."""


@dataclass(frozen=True, kw_only=True)
class Domain:
    """A product is written as "x * weight". It stands for a quantity that grows with each of those inputs."""

    inputs: tuple[str, ...]
    """The inputs whose magnitudes are searched, as far as the dtype, `stored` and `products` allow."""
    stored: tuple[str, ...] = ()
    """The products that a right kernel may round to the call's dtype: its outputs, and what plain PyTorch keeps."""
    products: tuple[str, ...] = ()
    """The products that must fit float32, in whatever order their factors are multiplied or divided."""
    reach: int = 100
    """The most that the exponents in one of `products` may add up to. The rest of float32's range is for sums."""
    inverses: Mapping[str, str] = field(default_factory=dict)
    """Maps an input to another that shrinks as much as it grows."""
    alike: Mapping[str, str] = field(default_factory=dict)
    """Maps an input to another whose magnitude it shares."""
    scalars: Mapping[str, tuple[Scalar, ...]] = field(default_factory=dict)
    """Both ends of each scalar's range, in rising order, with any value between them that needs a place too."""
    distributions: Mapping[str, Distribution]
    """One of them is `RECORDED`."""

    def furthest(self, direction: Mapping[str, float], dtype: str, own_dtypes: Mapping[str, str]) -> dict[str, int]:
        """Return the exponents that lie as far in the given direction as the domain goes."""

        def steps() -> Iterator[tuple[float, tuple[int, int]]]:
            for name, step in direction.items():
                yield step, _INPUT[own_dtypes.get(name, dtype)]
            for product in self.stored:
                yield sum(direction.get(name, 0) for name in factors(product)), _STORED[dtype]
            for product in self.products:
                yield sum(abs(direction.get(name, 0)) for name in factors(product)), (0, self.reach)

        distance = min((high if step > 0 else low) / step for step, (low, high) in steps() if step)
        exponents = {name: int(distance * step) for name, step in direction.items()}
        exponents |= {other: -exponents[name] for name, other in self.inverses.items() if name in exponents}
        return exponents | {name: exponents[other] for name, other in self.alike.items() if other in exponents}


def factors(product: str) -> list[str]:
    return product.split(" * ")
