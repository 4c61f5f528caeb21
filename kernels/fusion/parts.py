"""Follows the values through a run: what each part takes from the earlier ones, and what from the fusion's caller."""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

from kernels.cases import Case
from kernels.families.fp8_spec import QUANTISERS
from kernels.fusion import heads_projection_spec
from kernels.fusion.runs import ATTENDING, ON_HEADS
from kernels.spec import Dims, Spec

T = TypeVar("T")

_GIVES = {"add_rms_norm": ("x", "residual")} | dict.fromkeys(ON_HEADS, ("q", "k"))
_GIVES |= dict.fromkeys(QUANTISERS, ("codes", "scales"))


@dataclass(frozen=True)
class Part:
    spec: Spec
    own: Mapping[str, str]
    """Maps each argument that the fusion's caller gives to the fusion's name for it. Earlier parts give the rest."""
    gives: tuple[str, ...]
    """The arguments of later parts that its outputs become."""
    renamed: Mapping[str, str]
    """The fusion's name for each dimension that has another here."""

    @property
    def fed(self) -> list[str]:
        return [name for name in self.spec.arguments if name not in self.own]

    def in_the_fusion(self, dims: Sequence[str]) -> tuple[str, ...]:
        return tuple(self.renamed.get(dim, dim) for dim in dims)

    def by_fusions_dims(self, by_dim: Mapping[str, T]) -> dict[str, T]:
        return dict(zip(self.in_the_fusion(list(by_dim)), by_dim.values(), strict=True))

    def by_fusions_arguments(self, by_argument: Mapping[str, T]) -> dict[str, T]:
        """Rename the entries of its own arguments, and leave out the others."""
        return {self.own[name]: each for name, each in by_argument.items() if name in self.own}

    def sizes(self, dims: Dims) -> Dims:
        """Return the fusion's sizes under the names that they have here."""
        return {**dims, **{dim: dims[other] for dim, other in self.renamed.items()}}

    def case(self, case: Case) -> Case:
        """Return a case of the fusion with the names that its sizes and scalars have here."""
        scalars = {name: case.scalars[own] for name, own in self.own.items() if own in case.scalars}
        return replace(case, dims=self.sizes(case.dims), scalars=scalars)


@dataclass(frozen=True)
class Run:
    parts: tuple[Part, ...]

    @classmethod
    def of(cls, specs: Sequence[Spec]) -> "Run":
        parts: list[Part] = []
        live, taken = set[str](), set[str]()
        for spec, following in zip(specs, [*specs[1:], None], strict=True):
            gives = spec.written or _GIVES.get(spec.name, ("x",))
            if spec.name == "qkv_projection" and following:
                spec, gives = heads_projection_spec.by_head(spec), ("q", "k", "v")
            own = {name: _unused(name, taken) for name in spec.arguments if name not in live}
            renamed = {"hidden": parts[-1].spec.dims[-1]} if spec.name in QUANTISERS else {}
            parts.append(Part(spec, own, gives, renamed))
            live, taken = live - set(spec.arguments) | set(gives), taken | set(own.values())
        return cls(tuple(parts))

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(part.spec.name for part in self.parts)

    @property
    def attends(self) -> bool:
        return self.names[-1] in ATTENDING

    @property
    def lead(self) -> Part:
        """Return the part whose dimensions and hard values come first: attention, or else the first part."""
        return self.parts[-self.attends]

    @cached_property
    def arguments(self) -> tuple[str, ...]:
        """Return each part's own arguments in turn, except that attention's q is first, as its output is like it."""
        names = [name for part in self.parts for name in part.own.values()]
        return tuple(sorted(names, key=lambda name: not (self.attends and name == "q")))

    @cached_property
    def written(self) -> tuple[str, ...]:
        return tuple(name for part in self.parts for name in part.spec.written)

    def name_for(self, index: int, name: str, taken: Container[str]) -> str:
        """Name a part's values or control in the fusion, where another part may have one of the same name."""
        return f"{name} in part {index + 1}" if name in taken else name

    def walk(
        self, args: Sequence[Any], compute: Callable[[int, list[Any]], Sequence[Any]], stop: int | None = None
    ) -> dict[str, Any]:
        """Pass the arguments through the parts before `stop`. `compute` is given a part's index and its inputs.

        Return the values that no part has taken, the latest first.
        """
        given, live = dict(zip(self.arguments, args, strict=True)), dict[str, Any]()
        for index, part in enumerate(self.parts[:stop]):
            inputs = [given[part.own[name]] if name in part.own else live.pop(name) for name in part.spec.arguments]
            live = dict(zip(part.gives, compute(index, inputs), strict=True)) | live
        return live

    def results(self, args: Sequence[Any], compute: Callable[[int, list[Any]], Sequence[Any]]) -> tuple[Any, ...]:
        """Walk the whole run, and return what the fusion returns. That leaves out what it writes in place."""
        return tuple(value for name, value in self.walk(args, compute).items() if name not in self.written)

    def kernel(self, kernels: Sequence[Callable[..., Any]]) -> Callable[..., Any]:
        """Compose one function for each part into one with the fusion's signature."""

        def compute(index: int, inputs: list[Any]) -> Sequence[Any]:
            spec, result = self.parts[index].spec, kernels[index](*inputs)
            return [inputs[spec.arguments.index(name)] for name in spec.written] or several(result)

        return lambda *args: one_or_all(self.results(args, compute))


def several(result: Any) -> tuple[Any, ...]:
    return tuple(result) if isinstance(result, tuple | list) else (result,)


def one_or_all(results: tuple[Any, ...]) -> Any:
    return results[0] if len(results) == 1 else results


def _unused(name: str, taken: set[str]) -> str:
    return next(each for prefix in ("", "next_", "third_", "fourth_") if (each := prefix + name) not in taken)
