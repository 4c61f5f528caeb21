from kernels import recorded
from kernels.contract import Contract, Control, Kernel
from kernels.domain import Domain
from kernels.families import activations, norm, rotary
from kernels.faults import common_controls
from kernels.operators.rope.spec import SPEC
from kernels.variants import Variants


def _wrap(rotate: rotary.Rotate) -> Kernel:
    return lambda q, k, *table: (rotate(q, *table), rotate(k, *table))


def reference(variants: Variants) -> Kernel:
    return _wrap(rotary.reference(variants))


def build(variants: Variants) -> Contract:
    right = rotary.plain(variants)
    return Contract(
        spec=SPEC,
        reference=reference(variants),
        terms=_wrap(lambda x, positions, cos_sin: rotary.pair_sizes(variants, x, cos_sin)),
        carried=lambda sizes, *args: [rotary.pair_sizes(variants, each, args[-1]) for each in sizes],
        plain=_wrap(right),
        ordinary=lambda draw: {"q": draw.normal("q"), "k": draw.normal("k")} | rotary.positions(draw),
        edges=rotary.EDGES,
        hard=norm.hard("q", "k"),
        domain=Domain(
            inputs=("q", "k"),
            stored=("q", "k"),
            distributions=rotary.DISTRIBUTIONS
            | activations.distributions(
                ("q", "k"), recorded.inputs(q="attention.q", k="attention.k"), {"head_dim": 64}
            ),
        ),
        controls=(
            *common_controls(SPEC, _wrap(right), last_dim="head_dim"),
            *rotary.controls(variants, _wrap),
            Control("keys left unrotated", "parity", lambda q, k, *table: (right(q, *table), k.clone())),
        ),
        honest={"float32 throughout": _wrap(lambda x, *table: right(x.float(), *table).to(x.dtype))},
    )
