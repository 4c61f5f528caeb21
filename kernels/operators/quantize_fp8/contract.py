from kernels.contract import Contract, Control, Edge
from kernels.families import fp8, norm
from kernels.faults import common_controls, has_tail
from kernels.operators.quantize_fp8.spec import SPEC
from kernels.variants import Variants


def build(variants: Variants) -> Contract:
    plain, without_tail = fp8.quantiser(0), fp8.quantiser(0, lambda x: fp8.largest(x[:, :-1]))
    return Contract(
        spec=SPEC,
        bounds=fp8.bounds,
        plain=plain,
        ordinary=lambda draw: {"x": norm.rows(draw, "x")},
        edges={"the largest element last, and negative": Edge(fp8.negative_peak_last, {"hidden": 1100})},
        # Engines put a floor near 4e-6 under the scale, and these stay above it.
        hard=norm.hard("x") | {"tiny": lambda draw: {"x": 1e-2 * draw.normal("x").sign() + 1e-2 * draw.normal("x")}},
        domain=fp8.DOMAIN,
        controls=(
            *common_controls(SPEC, plain, last_dim=None),
            *fp8.controls(0),
            Control("tail dropped", "boundaries", without_tail, has_tail("hidden")),
        ),
        honest=fp8.honest(0),
    )
