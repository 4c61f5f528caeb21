"""Implements root-mean-square normalisation over the last dimension: its reference, plain version and controls."""

from collections.abc import Callable, Iterator, Mapping

import torch
from torch import Tensor

from kernels.cases import Case
from kernels.contract import Control, Kernel
from kernels.domain import Domain
from kernels.draw import Draw, Values
from kernels.families import activations
from kernels.faults import in_float32
from kernels.spec import Dims
from kernels.variants import Variants

Norm = Callable[[Tensor, Tensor, float], Tensor]
Wrapper = Callable[[Norm], Kernel]
"""Builds the whole operator from a function that normalises."""


def reference(variants: Variants) -> Norm:
    def norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
        return x * (weight + variants.one_plus_weight) / torch.sqrt((x * x).sum(-1, keepdim=True) / x.shape[-1] + eps)

    return norm


def carried(variants: Variants, size: Tensor, x: Tensor, weight: Tensor, eps: float) -> Tensor:
    """Carry errors in x, relative to `size`, through the norm. Each moves its output, and the row's scale."""
    gain, squares = (weight + variants.one_plus_weight).abs(), (x * x).sum(-1, keepdim=True) + eps * x.shape[-1]
    of_the_scale = (x * size).norm(dim=-1, keepdim=True) / squares
    return torch.hypot(size, x * of_the_scale) * gain * (squares / x.shape[-1]).rsqrt()


def plain(variants: Variants) -> Norm:
    def norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
        wide = x.to(torch.float32)
        normed = wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + eps)
        if variants.one_plus_weight:
            return (normed * (1 + weight.float())).to(x.dtype)
        return weight * normed.to(x.dtype)

    return norm


def rows(draw: Draw, name: str) -> Tensor:
    """Draw rows that differ in scale and have a mean, so that a shared or a centred statistic shows."""
    return (draw.normal(name) + 0.3) * 2 * (0.4 * draw.normal(name)[..., :1]).exp()


def weights(draw: Draw, name: str) -> Tensor:
    return 1 + 0.6 * draw.normal(name)


def hard(*names: str) -> dict[str, Callable[[Draw], dict[str, Tensor]]]:
    def outliers(x: Tensor) -> Tensor:
        x[..., 3::509] *= 150
        return x

    def zero_rows(x: Tensor) -> Tensor:
        x[::2] = 0
        return x

    def each(change: Callable[[Tensor], Tensor]) -> Callable[[Draw], dict[str, Tensor]]:
        return lambda draw: {name: change(draw.normal(name)) for name in names}

    return {
        "tiny": each(lambda x: 1e-4 * x),
        "zero": each(zero_rows),
        "large": each(lambda x: 280 * x.sign() + 30 * x),
        "outlier": each(outliers),
    }


def domain(weighted: Mapping[str, str], recorded: Values, dims: Dims, stored: tuple[str, ...] = ()) -> Domain:
    """Declare a norm's domain, given the weight of each input that is normalised, and the recording with its sizes."""
    weights = tuple(dict.fromkeys(weighted.values()))
    return Domain(
        inputs=(*weighted, *weights),
        stored=(*weights, *stored),
        products=tuple(f"{x} * {other}" for x, weight in weighted.items() for other in (x, weight)),
        scalars={"eps": (1e-30, 1.0)},
        distributions=activations.distributions(tuple(weighted), recorded, dims),
    )


def controls(variants: Variants, wrap: Wrapper, width: str) -> Iterator[Control]:
    right = plain(variants)
    other = plain(Variants(one_plus_weight=not variants.one_plus_weight))

    def scaled(scale: Callable[[Tensor, float], Tensor]) -> Norm:
        return _with_scale(variants, scale)

    faults: dict[str, tuple[str, Norm]] = {
        "missing normalisation": ("parity", lambda x, weight, eps: x * weight),
        "weight ignored": ("parity", lambda x, weight, eps: right(x, torch.ones_like(weight), eps)),
        "weight and 1 + weight confused": ("parity", other),
        "mean subtracted": ("parity", lambda x, weight, eps: right(x - _mean(x), weight, eps)),
        "wrong reduction": ("parity", scaled(lambda x, eps: (_mean(x * x) * x.shape[-1] + eps).rsqrt())),
        "eps ignored": ("boundaries", lambda x, weight, eps: right(x, weight, 1e-6)),
        "eps ten times too large": ("numerics", lambda x, weight, eps: right(x, weight, 10 * eps)),
        "eps outside the root": ("numerics", scaled(lambda x, eps: 1 / (_mean(x * x).sqrt() + eps))),
        "squares in float16": ("numerics", scaled(lambda x, eps: (_mean(x.half().square().float()) + eps).rsqrt())),
    }
    if variants.one_plus_weight:
        faults["the 1 added twice"] = "parity", lambda x, weight, eps: right(x, weight + 1, eps)
        faults["x added in place of its norm"] = "parity", lambda x, weight, eps: x + other(x, weight, eps)
    for name, (rung, norm) in faults.items():
        yield Control(name, rung, wrap(norm), _has_own_eps if name == "eps ignored" else lambda case: True)
    yield Control(
        "accumulation in bfloat16",
        "numerics",
        wrap(scaled(lambda x, eps: (_running_mean(x * x, torch.bfloat16) + eps).rsqrt())),
        lambda case: in_float32(case) or case.dims[width] >= 2048,
    )


def _has_own_eps(case: Case) -> bool:
    return case.name == "another eps"


def honest(variants: Variants, wrap: Wrapper) -> dict[str, Kernel]:
    def in_lanes(x: Tensor, eps: float) -> Tensor:
        return (_running_mean(x * x, torch.float32, lanes=32) + eps).rsqrt()

    return {"another reduction order, rounding last": wrap(_with_scale(variants, in_lanes))}


def _with_scale(variants: Variants, scale: Callable[[Tensor, float], Tensor]) -> Norm:
    def norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
        return (x.float() * scale(x.float(), eps) * (weight.float() + variants.one_plus_weight)).to(x.dtype)

    return norm


def _mean(values: Tensor) -> Tensor:
    return values.mean(-1, keepdim=True)


def _running_mean(squares: Tensor, dtype: torch.dtype, lanes: int = 4) -> Tensor:
    total = torch.zeros_like(squares[..., :lanes], dtype=dtype)
    for part in squares.split(lanes, -1):
        total[..., : part.shape[-1]] += part.to(dtype)
    return total.float().sum(-1, keepdim=True) / squares.shape[-1]
