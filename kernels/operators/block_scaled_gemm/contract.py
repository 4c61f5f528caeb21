from dataclasses import replace
from math import ceil

import torch
from torch import Tensor

from kernels import recorded
from kernels.contract import Contract, Control, Kernel
from kernels.domain import RECORDED, Distribution, Domain
from kernels.draw import Draw, Tensors
from kernels.families import activations, fp8, matmul
from kernels.faults import at_least, common_controls
from kernels.operators.block_scaled_gemm.spec import SPEC
from kernels.targets import FP8_BLOCK
from kernels.tolerance import FLOORS
from kernels.variants import Variants

_SPREAD = 48
"""The standard deviation of the codes. Nine times as much still fits e4m3."""


def _exactly(multiply: matmul.Multiply) -> Kernel:
    def kernel(x: Tensor, x_scale: Tensor, weight: Tensor, weight_scale: Tensor, dtype: torch.dtype) -> Tensor:
        group = torch.arange(x.shape[1], device=x.device) // FP8_BLOCK
        band = torch.arange(len(weight), device=x.device) // FP8_BLOCK
        return multiply(x.double() * x_scale[:, group], weight.double() * weight_scale[band][:, group])

    return kernel


def _wrap(multiply: matmul.Multiply) -> Kernel:
    def kernel(x: Tensor, x_scale: Tensor, weight: Tensor, weight_scale: Tensor, dtype: torch.dtype) -> Tensor:
        by_row = weight_scale.repeat_interleave(FP8_BLOCK, 0)[: len(weight)]
        pairs = (x, x_scale), (weight, by_row)
        return multiply(*(codes.float() * scale.repeat_interleave(FP8_BLOCK, 1) for codes, scale in pairs)).to(dtype)

    return kernel


def _scales(draw: Draw, rows: int, size: float, spread: float = 0.5) -> Tensor:
    return size / _SPREAD * (spread * draw.normal([rows, draw["in_features"] // FP8_BLOCK])).exp()


def _ordinary(draw: Draw) -> Tensors:
    return {
        "x": _SPREAD * (draw.normal("x") + 0.1),
        "x_scale": _scales(draw, draw["tokens"], 1),
        "weight": draw.large("weight", _SPREAD),
        "weight_scale": _scales(draw, ceil(draw["out_features"] / FP8_BLOCK), draw["in_features"] ** -0.5),
    }


def _largest_codes(draw: Draw) -> Tensors:
    """Draw the largest codes, so that the sum of one group is far beyond float16 until it is scaled."""
    codes = {name: 448 * draw.normal(name).sign() for name in ("x", "weight")}
    return codes | {"x_scale": _scales(draw, draw["tokens"], 0.01)}


def _same_sign(draw: Draw) -> Tensors:
    return {name: _SPREAD * draw.normal(name).abs() for name in ("x", "weight")}


def _subnormal_codes(draw: Draw) -> Tensors:
    return {"x": 2**-7 * draw.normal("x"), "x_scale": _scales(draw, draw["tokens"], 2**12)}


def _recorded(draw: Draw) -> Tensors:
    x = recorded.fitted(draw, "projection.x", [draw["tokens"], draw["in_features"]])
    return dict(zip(("x", "x_scale"), fp8.quantiser(FP8_BLOCK)(x), strict=True))


reference = _exactly(matmul.reference)


def build(variants: Variants) -> Contract:
    plain, two_groups = _wrap(matmul.plain), at_least("in_features", 2 * FP8_BLOCK)

    def first(scale: Tensor, dim: int) -> Tensor:
        return scale.narrow(dim, 0, 1).expand_as(scale)

    shared = {control.name: control for control in matmul.controls(_wrap, "in_features")}
    return Contract(
        spec=SPEC,
        reference=reference,
        terms=_exactly(matmul.terms),
        # Hopper's tensor cores add FP8 products in about 14 bits, whatever the dtype of y.
        floor=FLOORS[torch.bfloat16],
        plain=plain,
        ordinary=_ordinary,
        hard={
            "zero": matmul.hard("weight")["zero"],
            "same-sign": _same_sign,
            "largest": _largest_codes,
            "outlier": lambda draw: {"x_scale": _scales(draw, draw["tokens"], 0.1, spread=2)},
            "tiny": lambda draw: {
                "x_scale": _scales(draw, draw["tokens"], 1e-7),
                "weight_scale": _scales(draw, ceil(draw["out_features"] / FP8_BLOCK), 1e5),
            },
        },
        domain=Domain(
            inputs=("x_scale", "weight_scale"),
            stored=("x_scale * weight_scale",),
            products=("x_scale * weight_scale",),
            distributions={
                "subnormal codes": Distribution(_subnormal_codes),
                activations.SHAPED: Distribution(lambda draw: {"x": 32 * activations.shaped(draw.normal("x"))}),
                RECORDED: Distribution(_recorded, {"in_features": 1536}),
            },
        ),
        controls=(
            *common_controls(SPEC, plain, last_dim="out_features"),
            shared["wrong reduction: a term left out"],
            replace(shared["accumulation in bfloat16"], shows_in=at_least("in_features", 2**13)),
            Control("one scale for a token", "parity", lambda x, s, *rest: plain(x, first(s, 1), *rest), two_groups),
            Control(
                "one scale for a band of weights",
                "parity",
                lambda x, s, w, ws, dtype: plain(x, s, w, first(ws, 1), dtype),
                two_groups,
            ),
            Control(
                "the first band's scales for all",
                "parity",
                lambda x, s, w, ws, dtype: plain(x, s, w, first(ws, 0), dtype),
                at_least("out_features", FP8_BLOCK + 1),
            ),
            Control("codes read as e4m3fnuz", "parity", lambda x, s, *rest: plain(x, s / 2, *rest)),
            Control("scales in float16", "numerics", lambda x, s, *rest: plain(x, s.half().float(), *rest)),
        ),
        honest=matmul.honest(_wrap),
    )
