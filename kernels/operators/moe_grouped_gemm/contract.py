from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

import torch
from torch import Tensor

from kernels.contract import Contract, Control, Edge, Kernel, Values
from kernels.draw import Draw, Tensors
from kernels.families import matmul
from kernels.faults import common_controls, in_float32
from kernels.operators.moe_grouped_gemm.spec import SPEC
from kernels.variants import Variants


def _grouped(multiply: matmul.Multiply) -> Kernel:
    def kernel(x: Tensor, weight: Tensor, offsets: Tensor) -> Tensor:
        groups = zip(pairwise(offsets.tolist()), weight, strict=True)
        parts = [multiply(x[start:end], each) for (start, end), each in groups if end > start]
        return torch.cat([x.new_empty(0, weight.shape[1]), *parts])

    return kernel


def _offsets(choose: Callable[[range], range]) -> Values:
    """Make offsets that send the rows to the chosen experts at random."""

    def values(draw: Draw) -> Tensors:
        experts = range(draw["experts"])
        owners = draw.random.choices(choose(experts) or experts, k=draw["tokens"])
        counts = draw.tensor(owners, torch.int64).add(1).bincount(minlength=len(experts) + 1)
        return {"offsets": counts.cumsum(0).int()}

    return values


def _ordinary(draw: Draw) -> Tensors:
    return {"x": draw.normal("x") + 0.1, "weight": matmul.weights(draw, "weight")} | _offsets(lambda all: all)(draw)


reference = _grouped(matmul.reference)


def build(variants: Variants) -> Contract:
    plain = _grouped(matmul.plain)

    def empty_experts_skipped(x: Tensor, weight: Tensor, offsets: Tensor) -> object:
        distinct = offsets.unique()
        return plain(x, weight[: len(distinct) - 1], distinct)

    def one_tile(x: Tensor, weight: Tensor) -> Tensor:
        return matmul.plain(x, weight) * (torch.arange(len(x), device=x.device) < 16)[:, None]

    # The interpreter's longest reduction is too short to show a bfloat16 total beside 16-bit inputs.
    products = [
        replace(control, shows_in=in_float32) if control.rung == "numerics" else control
        for control in matmul.controls(_grouped, "in_features")
    ]
    return Contract(
        spec=SPEC,
        reference=reference,
        terms=_grouped(matmul.terms),
        plain=plain,
        ordinary=_ordinary,
        edges={
            "every other expert empty": Edge(_offsets(lambda experts: experts[1::2]), {"experts": 5}),
            "all rows on the last expert": Edge(_offsets(lambda experts: experts[-1:]), {"tokens": 129}),
            "all rows on the first expert": Edge(_offsets(lambda experts: experts[:1])),
        },
        hard=matmul.hard("weight"),
        domain=matmul.domain("in_features"),
        controls=(
            *common_controls(SPEC, plain, last_dim="out_features"),
            *products,
            Control("the next expert's weight", "parity", lambda x, weight, at: plain(x, weight.roll(1, 0), at)),
            Control("empty experts not counted", "boundaries", empty_experts_skipped),
            Control("one tile of rows for each expert", "boundaries", _grouped(one_tile)),
        ),
        honest=matmul.honest(_grouped),
    )
