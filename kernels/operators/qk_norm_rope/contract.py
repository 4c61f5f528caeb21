from dataclasses import replace

from torch import Tensor

from kernels.contract import Contract, Control, Kernel
from kernels.families import norm, rotary
from kernels.faults import common_controls
from kernels.operators.qk_norm.contract import DOMAIN, carried, ordinary
from kernels.operators.qk_norm_rope.spec import SPEC
from kernels.variants import Variants


def _fused(normalise: norm.Norm, rotate: rotary.Rotate) -> Kernel:
    return lambda q, k, q_weight, k_weight, eps, *table: (
        rotate(normalise(q, q_weight, eps), *table),
        rotate(normalise(k, k_weight, eps), *table),
    )


def reference(variants: Variants) -> Kernel:
    return _fused(norm.reference(variants), rotary.reference(variants))


def build(variants: Variants) -> Contract:
    normalise, rotate, exact = norm.plain(variants), rotary.plain(variants), norm.reference(variants)
    plain = _fused(normalise, rotate)

    def rotated_first(q: Tensor, k: Tensor, qw: Tensor, kw: Tensor, eps: float, *table: Tensor) -> object:
        return normalise(rotate(q, *table), qw, eps), normalise(rotate(k, *table), kw, eps)

    return Contract(
        spec=SPEC,
        reference=reference(variants),
        terms=_fused(exact, lambda x, positions, cos_sin: rotary.pair_sizes(variants, x, cos_sin)),
        carried=lambda sizes, *args: [
            rotary.pair_sizes(variants, each, args[-1]) for each in carried(variants, sizes, *args[:5])
        ],
        plain=plain,
        ordinary=lambda draw: ordinary(draw) | rotary.positions(draw),
        edges=rotary.EDGES,
        hard=norm.hard("q", "k"),
        domain=replace(DOMAIN, distributions={**DOMAIN.distributions, **rotary.DISTRIBUTIONS}),
        controls=(
            *common_controls(SPEC, plain, last_dim="head_dim"),
            *norm.controls(variants, lambda wrong: _fused(wrong, rotate), "head_dim"),
            *rotary.controls(variants, lambda wrong: _fused(normalise, wrong)),
            Control("rotated before the norm", "parity", rotated_first),
        ),
        honest=norm.honest(variants, lambda other: _fused(other, rotate)),
    )
