from collections.abc import Sequence
from functools import partial
from typing import Any

from torch import Tensor

from kernels import recorded
from kernels.contract import Contract, Control, Kernel
from kernels.draw import Draw, Tensors
from kernels.families import norm
from kernels.faults import common_controls
from kernels.operators.qk_norm.spec import SPEC
from kernels.variants import Variants

DOMAIN = norm.domain(
    {"q": "q_weight", "k": "k_weight"}, recorded.inputs(q="attention.q", k="attention.k"), {"head_dim": 64}
)


def _wrap(normalise: norm.Norm) -> Kernel:
    return lambda q, k, q_weight, k_weight, eps: (normalise(q, q_weight, eps), normalise(k, k_weight, eps))


def ordinary(draw: Draw) -> Tensors:
    return {name: norm.rows(draw, name) for name in "qk"} | {
        name: norm.weights(draw, name) for name in ("q_weight", "k_weight")
    }


def reference(variants: Variants) -> Kernel:
    return _wrap(norm.reference(variants))


def carried(variants: Variants, sizes: Sequence[Tensor], *args: Any) -> list[Tensor]:
    q, k, q_weight, k_weight, eps = args
    return [norm.carried(variants, sizes[0], q, q_weight, eps), norm.carried(variants, sizes[1], k, k_weight, eps)]


def build(variants: Variants) -> Contract:
    right = norm.plain(variants)
    plain = _wrap(right)
    return Contract(
        spec=SPEC,
        reference=reference(variants),
        carried=partial(carried, variants),
        plain=plain,
        ordinary=ordinary,
        hard=norm.hard("q", "k"),
        domain=DOMAIN,
        controls=(
            *common_controls(SPEC, plain, last_dim="head_dim"),
            *norm.controls(variants, _wrap, "head_dim"),
            Control("the query weight used for keys", "parity", lambda q, k, qw, kw, eps: plain(q, k, qw, qw, eps)),
            Control(
                "all heads normalised as one row",
                "parity",
                _wrap(lambda x, weight, eps: right(x.flatten(1), weight.repeat(x.shape[1]), eps).view_as(x)),
            ),
        ),
        honest=norm.honest(variants, _wrap),
    )
