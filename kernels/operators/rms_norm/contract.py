from kernels import recorded
from kernels.contract import Contract
from kernels.families import norm
from kernels.faults import common_controls
from kernels.operators.rms_norm.spec import SPEC
from kernels.variants import Variants


def build(variants: Variants) -> Contract:
    plain = norm.plain(variants)
    return Contract(
        spec=SPEC,
        reference=norm.reference(variants),
        plain=plain,
        ordinary=lambda draw: {"x": norm.rows(draw, "x"), "weight": norm.weights(draw, "weight")},
        hard=norm.hard("x"),
        domain=norm.domain({"x": "weight"}, recorded.inputs(x="norm.sum", weight="norm.weight"), {"hidden": 576}),
        controls=(
            *common_controls(SPEC, plain, last_dim="hidden"),
            *norm.controls(variants, lambda normalise: normalise, "hidden"),
        ),
        honest=norm.honest(variants, lambda normalise: normalise),
    )
