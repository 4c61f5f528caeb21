from torch import Tensor

from kernels.contract import Contract, Control, Edge
from kernels.draw import Draw, Tensors
from kernels.families import fp8, norm
from kernels.faults import at_least, common_controls, corrupted
from kernels.operators.quantize_fp8_groups.spec import SPEC
from kernels.targets import FP8_BLOCK
from kernels.variants import Variants


def _zero_groups(draw: Draw) -> Tensors:
    x = draw.normal("x")
    x[:, :FP8_BLOCK] = 0
    return {"x": x}


def _of_the_row(x: Tensor) -> Tensor:
    return fp8.largest(x).amax(1, keepdim=True).repeat(1, x.shape[1])


def build(variants: Variants) -> Contract:
    plain, two_groups = fp8.quantiser(FP8_BLOCK), at_least("hidden", 2 * FP8_BLOCK)
    return Contract(
        spec=SPEC,
        bounds=fp8.bounds,
        plain=plain,
        ordinary=lambda draw: {"x": norm.rows(draw, "x")},
        edges={"the largest element last, and negative": Edge(fp8.negative_peak_last, {"hidden": 9 * FP8_BLOCK})},
        hard=norm.hard("x") | {"one group of zero": _zero_groups},
        domain=fp8.DOMAIN,
        controls=(
            *common_controls(SPEC, plain, last_dim=None),
            *fp8.controls(FP8_BLOCK),
            Control("one scale for the row", "parity", fp8.quantiser(FP8_BLOCK, _of_the_row), two_groups),
            Control(
                "scales written by column and read by row",
                "parity",
                corrupted(plain, lambda scale: scale.T.reshape(scale.shape), 1),
                lambda case: two_groups(case) and case.dims["tokens"] > 1,
            ),
            Control(
                "scales rounded up to powers of two",
                "parity",
                fp8.quantiser(FP8_BLOCK, lambda x: (fp8.largest(x) / fp8.LARGEST).log2().ceil().exp2() * fp8.LARGEST),
            ),
        ),
        honest=fp8.honest(FP8_BLOCK),
    )
