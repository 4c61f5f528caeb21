from collections.abc import Sequence

from torch import Tensor

from kernels import recorded
from kernels.contract import Contract, Control, Kernel
from kernels.families import norm
from kernels.faults import common_controls
from kernels.operators.add_rms_norm.spec import SPEC
from kernels.variants import Variants


def _wrap(normalise: norm.Norm) -> Kernel:
    return lambda x, residual, weight, eps: (normalise(x + residual, weight, eps), x + residual)


def reference(variants: Variants) -> Kernel:
    return _wrap(norm.reference(variants))


def build(variants: Variants) -> Contract:
    right = norm.plain(variants)

    def carried(sizes: Sequence[Tensor], x: Tensor, residual: Tensor, weight: Tensor, eps: float) -> object:
        size = sizes[0].hypot(sizes[1])
        return norm.carried(variants, size, x + residual, weight, eps), size

    return Contract(
        spec=SPEC,
        reference=reference(variants),
        carried=carried,
        plain=_wrap(right),
        ordinary=lambda draw: {
            "x": draw.normal("x"),
            "residual": norm.rows(draw, "residual"),
            "weight": norm.weights(draw, "weight"),
        },
        hard=norm.hard("x", "residual"),
        domain=norm.domain(
            {"x": "weight", "residual": "weight"},
            recorded.inputs(x="norm.x", residual="norm.residual", weight="norm.weight"),
            {"hidden": 576},
            stored=("x", "residual"),
        ),
        controls=(
            *common_controls(SPEC, _wrap(right), last_dim="hidden"),
            *norm.controls(variants, _wrap, "hidden"),
            Control("normalised before the add", "parity", lambda x, r, w, eps: (right(x, w, eps), x + r)),
            Control("the old residual returned", "parity", lambda x, r, w, eps: (right(x + r, w, eps), r.clone())),
        ),
        honest=norm.honest(variants, _wrap),
    )
