"""Checks a custom operator against the reference that its author supplied, which runs in a sandbox of its own."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import islice
from typing import Any

import torch
from pydantic import BaseModel
from torch import Tensor

from kernels import recorded
from kernels.cases import Case, DeviceLimits
from kernels.contract import Contract, Control, Edge, Kernel
from kernels.custom_operator import USUAL_ELEMENTS
from kernels.domain import RECORDED, Distribution, Domain
from kernels.draw import Draw, Tensors
from kernels.families import activations
from kernels.faults import corrupted
from kernels.manifest import Manifest
from kernels.planner import Planner
from kernels.spec import Scalar, Shape
from kernels.targets import Target
from kernels.tolerance import FLOORS, Bound, allowed_error
from runner.correctness.candidate import OUT_OF_MEMORY
from runner.correctness.oracle import Oracle, is_upcastable
from runner.sandbox.messages import Call, unpack
from runner.sandbox.process import Child
from runner.system.errors import ReferenceUnavailable

_PIECE = 2**24
_WHOLE_OUTPUT = 2**27
"""An output with more elements is compared a piece at a time, since a comparison makes several copies in float64."""
_MAX_ARRANGEMENTS = 24
SIGNED = "signed"
_HARD: dict[str, Callable[[Tensor], Tensor]] = {
    "tiny": lambda x: 1e-4 * x,
    "large": lambda x: 100 * x,
    "zero": lambda x: x * (torch.arange(len(x), device=x.device) % 2).view(-1, *[1] * (x.dim() - 1)),
}
"""Each of these changes the first float input, which is assumed to be the activations."""
_REACH = 24
"""The magnitudes go past float16's at both ends. Their fourth powers still fit float32, whatever the formula is."""
_MOST_SCALED = 4
_NUDGE, _MOST_CONDITION = 8, 4


class _Answer(BaseModel):
    raised: str = ""
    arguments: list[Scalar | str | None] = []


class CustomOperatorOracle(Oracle):
    def __init__(self, manifest: Manifest, child: Child, device: str, seed: int, most_elements: int) -> None:
        """`most_elements` is the most that the inputs and outputs of one call may have together."""
        self.child, self.most_elements = child, most_elements
        self._exact: dict[str, tuple[Tensor, ...]] = {}
        self._argument_lists: dict[str, list[Scalar | str | None]] = {}
        self._activations: Tensors = {}
        self._dtype = dtype = manifest.envelope.dtypes[0]

        @cache
        def count(*sizes: tuple[str, int]) -> int:
            return child.parse(int, child.call("elements", dims=dict(sizes), dtype=dtype).result)

        spec = replace(manifest.spec, elements=lambda dims: count(*dims.items()))
        contract = Contract(
            spec=spec,
            plain=self._as_kernel,
            ordinary=self._ordinary,
            edges={SIGNED: Edge(partial(self._signed, lambda x: x))},
            hard={name: partial(self._signed, change) for name, change in _HARD.items()},
            domain=self._domain(child.parse(list[str], child.call("floats", dtype=dtype).result)[:_MOST_SCALED]),
            controls=_controls(self._as_kernel),
        )
        super().__init__(self._adapted(contract), device, seed)

    def request(self, case: Case, *, uninitialised: bool = False) -> tuple[Call, Tensors]:
        self.plain(case)  # Raises if the reference cannot answer, so that the kernel is not asked either.
        return Call(case=case, arguments=self._argument_lists[repr(case)]), self.inputs(case)

    def names(self, case: Case) -> Sequence[str]:
        return [f"output{index}" for index in range(len(self.plain(case)))]

    def fits(self, case: Case) -> bool:
        reply = self.child.call("elements_with_outputs", dims=dict(case.dims), dtype=self._dtype)
        return self.child.parse(int, reply.result) <= self.most_elements

    def bounds(self, case: Case, outputs: tuple[Tensor, ...]) -> Iterator[Bound]:
        if not self._has_large_output(case):
            yield from super().bounds(case, outputs)
            return
        if case.exponents or case.values in self.contract.domain.distributions:
            raise ReferenceUnavailable("its outputs are too large for a search over values")
        for name, *wholes in zip(self.names(case), outputs, self._in_float64(case), self.plain(case), strict=True):
            width = wholes[0].shape[-1] if wholes[0].dim() else 1
            step = _PIECE // width * width if 0 < width <= _PIECE else _PIECE
            gots, exacts, plains = (whole.reshape(-1).split(step) for whole in wholes)
            scale = sum(each.double().nan_to_num(0, 0, 0).abs().sum() for each in exacts) / wholes[0].numel()
            for index, piece in enumerate(zip(gots, exacts, plains, strict=True)):
                got, exact, plain = (each.view(-1, width) if 0 < width <= _PIECE else each for each in piece)
                allowed = _allowed(case, exact, plain, scale)
                yield Bound(f"{name}, from element {index * step:,} on, ", got, exact, allowed)

    def prepare(self, case: Case) -> None:
        """Have the reference answer, and give its memory back."""
        self._in_float64(case)
        self.child.call("release")
        torch.cuda.empty_cache()

    def release(self) -> None:
        self._cache.pop(self._large_key, None)
        self._exact, self._activations = {}, {}
        self.child.call("release")
        torch.cuda.empty_cache()

    def _adapted(self, contract: Contract) -> Contract:
        return contract

    def _rescaled(self, x: Tensor, draw: Draw) -> Tensor:
        return x.mul_(draw.random.uniform(0.6, 1.0))

    def _has_large_output(self, case: Case) -> bool:
        return any(each.numel() > _WHOLE_OUTPUT for each in self.plain(case))

    def _domain(self, floats: Sequence[str]) -> Domain:
        """Assume that every float input may have any magnitude. The reference says where that is not so."""

        def replaced(make: Callable[[Draw, Tensor], Tensor]) -> Distribution:
            return Distribution(
                lambda draw: {name: make(draw, x).to(x.dtype) for name, x in self._activations.items() if x.dim()}
            )

        def negative(draw: Draw, x: Tensor) -> Tensor:
            return -(x.abs() + 1) * min(2**_REACH, torch.finfo(x.dtype).max / 8)

        distributions = {
            activations.SHAPED: replaced(lambda draw, x: activations.shaped(draw.normal(x.shape))),
            "rows far below zero": replaced(negative),
            RECORDED: replaced(lambda draw, x: recorded.fitted(draw, "norm.sum", x.shape)),
        }
        return Domain(
            inputs=(*floats,), stored=(*floats,), products=(*floats,), reach=_REACH, distributions=distributions
        )

    def _ordinary(self, draw: Draw) -> Tensors:
        """Return the author's inputs, rescaled so that no two cases are alike even if the author fixed a seed."""
        case, seed = draw.case, draw.random.getrandbits(32)
        answer, tensors = self._ask("inputs", {}, dims=dict(case.dims), dtype=case.dtype, seed=seed)
        self._argument_lists[repr(case)] = answer.arguments
        floats = [str(name) for name in answer.arguments if name in tensors and is_upcastable(tensors[str(name)])]
        self._activations = {name: self._rescaled(tensors[name], draw) for name in floats[:1]}
        return tensors | self._activations

    def _signed(self, change: Callable[[Tensor], Tensor], draw: Draw) -> Tensors:
        """Give random signs to the activations that were just generated, and apply `change` to them."""
        return {
            name: change(x.where(draw.normal(x.shape) < 0, -x)).to(x.dtype)
            for name, x in self._activations.items()
            if x.dim()
        }

    def _run_plain(self, case: Case) -> tuple[Tensor, ...]:
        inputs = self.inputs(case)
        outputs = self._run(Call(case=case, arguments=self._argument_lists[repr(case)]), inputs)
        if not outputs or any((each.float() if each.itemsize == 1 else each).isnan().any() for each in outputs):
            raise ReferenceUnavailable("it gives NaN, or nothing")
        return outputs

    def _reference(self, case: Case) -> Iterator[tuple[Tensor, Tensor | float]]:
        pairs = zip(self._in_float64(case), self.plain(case), strict=True)
        bounds = [(exact, _allowed(case, exact, plain)) for exact, plain in pairs]
        if case.exponents or case.values in self.contract.domain.distributions:
            self._require_stable(case, bounds)
        return iter(bounds)

    def _require_stable(self, case: Case, bounds: Sequence[tuple[Tensor, Tensor | float]]) -> None:
        """Raise if the answer swings when the inputs move a little, as right kernels would then disagree."""
        generator, step = torch.Generator(self.device).manual_seed(0), _NUDGE * FLOORS[getattr(torch, case.dtype)]
        nudged = {
            name: (x * torch.empty_like(x).uniform_(1 - step, 1 + step, generator=generator)) if is_upcastable(x) else x
            for name, x in self.inputs(case).items()
        }
        moved = self._run(Call(case=case, arguments=self._argument_lists[repr(case)]), nudged)
        for (reference, allowed), other in zip(bounds, moved, strict=False):
            most = _NUDGE * _MOST_CONDITION * allowed
            if other.shape != reference.shape or not ((other.double() - reference.double()).abs() <= most).all():
                raise ReferenceUnavailable("rounding decides the answer for such values")

    def _in_float64(self, case: Case) -> tuple[Tensor, ...]:
        if repr(case) not in self._exact:
            self._exact.clear()
            plain = exact = self.plain(case)
            try:
                call = Call(case=case, arguments=self._argument_lists[repr(case)])
                exact = self._run(call, self.inputs(case), in_float64=True)
            except ReferenceUnavailable as error:  # The reference may not support float64.
                if OUT_OF_MEMORY.search(str(error)):
                    raise
            if [each.shape for each in exact] != [each.shape for each in plain]:
                raise ReferenceUnavailable("its shapes depend on the dtype")
            self._exact[repr(case)] = exact
        return self._exact[repr(case)]

    def _as_kernel(self, *arguments: Any) -> Any:
        tensors = {
            f"input{at}": each.contiguous().clone() for at, each in enumerate(arguments) if isinstance(each, Tensor)
        }
        names = [f"input{at}" if isinstance(each, Tensor) else each for at, each in enumerate(arguments)]
        return self._run(Call(case=Case("", {}, ""), arguments=names), tensors)

    def _run(self, call: Call, tensors: Tensors, *, in_float64: bool = False) -> tuple[Tensor, ...]:
        wide = [name for name, each in tensors.items() if in_float64 and is_upcastable(each)]
        return unpack(self._ask("run", tensors, call=call.model_dump(), wide=wide)[1])

    def _ask(self, method: str, tensors: Tensors, **arguments: Any) -> tuple[_Answer, Tensors]:
        reply = self.child.call(method, tensors, **arguments)
        answer = self.child.parse(_Answer, reply.result)
        if answer.raised:
            raise self.child.find_host_fault(answer.raised) or ReferenceUnavailable(answer.raised)
        return answer, {name: tensor.to(self.device) for name, tensor in reply.tensors.items()}


def _allowed(case: Case, exact: Tensor, plain: Tensor, scale: Tensor | float | None = None) -> Tensor | float:
    """Return the tolerance of an output, or of a piece of one whose mean magnitude is `scale`."""
    if not plain.is_floating_point():
        if not torch.equal(exact.double(), plain.double()):
            raise ReferenceUnavailable("its integers depend on rounding")
        return 0.0
    finite = exact.double().nan_to_num(0, 0, 0)
    kept = plain.double().where(plain.double() != exact.double(), finite).to(plain.dtype)
    mean = finite.abs().mean() if scale is None else torch.as_tensor(scale)
    rows = torch.maximum(finite.abs().mean(-1, keepdim=True), mean) if finite.dim() else mean
    try:
        return allowed_error(finite, kept, rows, max(case.dims.values(), default=1))
    except ArithmeticError:
        raise ReferenceUnavailable("it disagrees with itself in float64") from None


def _controls(right: Kernel) -> tuple[Control, ...]:
    return (
        Control("wrong shape that broadcasts", "parity", corrupted(right, lambda output: output[None])),
        Control("wrong values", "parity", corrupted(right, lambda y: (1.5 * y.double() + 1).to(y.dtype))),
    )


@dataclass(frozen=True)
class CustomOperatorPlanner(Planner):
    """Plans cases from nothing but the names of the operator's dimensions and the ranks of its inputs."""

    oracle: Oracle

    @classmethod
    def of(
        cls, manifest: Manifest, oracle: Oracle, target: Target, device_limits: DeviceLimits, seed: int
    ) -> "CustomOperatorPlanner":
        assert isinstance(oracle, CustomOperatorOracle)
        target = replace(target, dtype=manifest.dtype_on(target))
        usual = replace(device_limits, elements=min(device_limits.elements, USUAL_ELEMENTS), far_offsets=False)
        planner = cls(oracle.spec, manifest.envelope, target, usual, seed, oracle)
        # What no size changes, such as a definition's weights, may be larger than a usual case.
        fixed = oracle.spec.elements(planner.fit({}) or manifest.spec.served(target)[0].dims)
        elements = min(2 * fixed, device_limits.elements, max(oracle.most_elements // 2, usual.elements))
        return replace(planner, device_limits=replace(usual, elements=max(usual.elements, elements)))

    def can_dry_run(self, case: Case) -> bool:
        return self.spec.elements(case.dims) <= self.device_limits.elements

    def serve(self, shape: Shape) -> Case:
        """Return a served shape's case, halved until this runner can check it, as far as the envelope allows."""
        case = super().serve(shape)
        cut = self.halved_until(case, self.can_dry_run) if case.is_inside(self.envelope) else None
        return replace(cut, name=f"{shape.seat}, cut down to fit") if cut and cut != case else case

    def too_large(self) -> list[Case]:
        """Return the author's shapes that no usual case reaches."""
        cases = (Planner.serve(self, shape) for shape in self.spec.served(self.target))
        inside = (case for case in cases if case.is_inside(self.envelope) and case.dtype in self.device_limits.dtypes)
        return [case for case in inside if not self.can_dry_run(case)]

    def halved(self, case: Case) -> Case | None:
        by_size = sorted(case.dims, key=case.dims.__getitem__, reverse=True)
        return next(filter(None, (self.smaller(case, dim) for dim in by_size)), None)

    def halved_until(self, case: Case, fits: Callable[[Case], bool]) -> Case | None:
        found: Case | None = case
        while found and not fits(found):
            found = self.halved(found)
        return found

    def parity(self) -> list[Case]:
        cases = super().parity()
        return [*cases, *(replace(case, name=f"{case.name}, with both signs", values=SIGNED) for case in cases)]

    def numerics(self, hard_values: Iterable[str]) -> list[Case]:
        long = {dim: axis.shrunk for dim, axis in self.spec.axes.items() if dim == self.spec.reduced}
        return [
            replace(self._case(f"{values} values", dims, values=values), dtype=dtype)
            for dims in ({}, long)
            for values in hard_values
            for dtype in self.envelope.dtypes
        ]

    def _sizes(self) -> Iterator[Case]:
        cases = (
            self._case("awkward size", {dim: size})
            for dim, axis in self.spec.axes.items()
            for size in sorted(self._edges(dim))
            if size <= axis.largest + 1
        )
        yield from {str(case): case for case in cases}.values()

    def _arrangements(self) -> Iterator[Case]:
        small, inputs = self._case(""), Tensors()
        with suppress(ReferenceUnavailable):
            inputs = self.oracle.inputs(small) if self.can_judge(small) else {}
        cases = (
            replace(small, name=f"{name} {kind}", arrangements={name: kind})
            for name, tensor in inputs.items()
            for kind in ("stepped", "padded", "transposed")[: 1 if tensor.dim() == 1 else 3 * bool(tensor.dim())]
        )
        yield from islice(cases, _MAX_ARRANGEMENTS)
