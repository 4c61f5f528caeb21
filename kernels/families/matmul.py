"""Implements `x @ weight.T`: its reference, plain version and controls."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from kernels import recorded
from kernels.contract import Contract, Control, Edge, Kernel, Values
from kernels.domain import Distribution, Domain
from kernels.draw import Draw, Tensors
from kernels.families import activations
from kernels.faults import common_controls, corrupted, has_tail, in_float32
from kernels.spec import Spec

Multiply = Callable[[Tensor, Tensor], Tensor]
Wrapper = Callable[[Multiply], Kernel]


def reference(x: Tensor, weight: Tensor) -> Tensor:
    return torch.einsum("tk,nk->tn", x, weight)


def terms(x: Tensor, weight: Tensor) -> Tensor:
    return reference(x * x, weight * weight).sqrt()


def plain(x: Tensor, weight: Tensor) -> Tensor:
    return (x.float() @ weight.float().T).to(x.dtype)


def weights(draw: Draw, like: str, scale: float = 1) -> Tensor:
    return draw.large(like, scale * draw[draw.spec.tensors[like][-1]] ** -0.5)


def hard(weight: str) -> dict[str, Values]:
    def outliers(draw: Draw) -> Tensors:
        x = draw.normal("x")
        x[:, 3::509] *= 40
        return {"x": x}

    def zero_rows(draw: Draw) -> Tensors:
        x = draw.normal("x")
        x[::2] = 0
        return {"x": x}

    def same_sign(draw: Draw) -> Tensors:
        """Draw terms of one sign. The sum then only grows, so a running total in low precision stalls."""
        return {"x": draw.normal("x").abs(), weight: weights(draw, weight, 0.25).abs()}

    return {"zero": zero_rows, "outlier": outliers, "same-sign": same_sign}


def domain(depth: str) -> Domain:
    def opposed(draw: Draw) -> Tensors:
        """Scale each channel of x up and of the weight down, or the other way, as smoothing for quantisation does."""
        reach = 5 if draw.dtype == torch.float16 else 40
        factors = draw.spread(draw[depth], -reach, reach)
        return {"x": draw.normal("x") * factors, "weight": weights(draw, "weight").div_(factors)}

    real = recorded.inputs(x="projection.x", weight="projection.weight")
    return Domain(
        inputs=("x", "weight"),
        stored=("x * weight",),
        products=("x * weight",),
        distributions=activations.distributions(("x",), real, {depth: 1536})
        | {"channels of unlike scales": Distribution(opposed)},
    )


def controls(wrap: Wrapper, depth: str) -> Iterator[Control]:
    def rounded(x: Tensor) -> Tensor:
        return (x.float().contiguous().view(torch.int32) & -(2**13)).view(torch.float32).to(x.dtype)

    def whole_tiles(x: Tensor, weight: Tensor) -> Tensor:
        covered = x.shape[1] // 64 * 64
        return plain(x[:, :covered], weight[:, :covered])

    yield Control("wrong reduction: a term left out", "parity", wrap(lambda x, w: plain(x[:, 1:], w[:, 1:])))
    yield Control("tail of the reduction dropped", "boundaries", wrap(whole_tiles), has_tail(depth))
    yield Control(
        "TF32 for float32",
        "numerics",
        wrap(lambda x, weight: plain(rounded(x), rounded(weight))),
        in_float32,
    )
    yield Control(
        "accumulation in bfloat16",
        "numerics",
        wrap(lambda x, weight: _in_parts(x, weight, 16, torch.bfloat16)),
        lambda case: in_float32(case) or case.dims[depth] >= 2048,
    )


def honest(wrap: Wrapper) -> dict[str, Kernel]:
    return {
        "another reduction order": wrap(lambda x, weight: plain(x.flip(1), weight.flip(1))),
        "split-K": wrap(lambda x, weight: _in_parts(x, weight, 128, torch.float32)),
    }


def _in_parts(x: Tensor, weight: Tensor, size: int, dtype: torch.dtype) -> Tensor:
    total = x.new_zeros((len(x), len(weight)), dtype=dtype)
    for left, right in zip(x.split(size, 1), weight.split(size, 1), strict=True):
        total += (left.float() @ right.float().T).to(dtype)
    return total.to(x.dtype)


def projection(spec: Spec) -> Contract:
    _, depth, width = spec.dims

    def ordinary(draw: Draw) -> Tensors:
        return {"x": draw.normal("x") + 0.1, "weight": weights(draw, "weight")}

    def cut_short(y: Tensor) -> Tensor:
        y[:, 2**17 :] = 0
        return y

    whole = {"a whole vocabulary": Edge(ordinary, {"tokens": 1, depth: 8, width: 151936})} if width == "vocab" else {}
    truncated = Control(
        "truncated vocabulary", "boundaries", corrupted(plain, cut_short), lambda case: case.dims[width] > 2**17
    )
    return Contract(
        spec=spec,
        reference=reference,
        terms=terms,
        carried=lambda sizes, x, weight: terms(sizes[0], weight),
        plain=plain,
        ordinary=ordinary,
        edges=whole,
        hard=hard("weight"),
        domain=domain(depth),
        controls=(
            *common_controls(spec, plain, last_dim=width),
            *controls(lambda multiply: multiply, depth),
            *([truncated] if whole else []),
        ),
        honest=honest(lambda multiply: multiply),
    )
