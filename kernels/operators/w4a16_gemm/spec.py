from collections.abc import Iterator

from kernels.families import checklist, linears
from kernels.size_domain import MOST_FEATURES, MOST_TOKENS, SizeDomain
from kernels.spec import Axis, ChecklistPoint, Dims, NamePattern, Seat, Shape, Spec
from kernels.targets import VLLM, Step, Target

_GROUP = 128
"""The usual group, and the largest. Each row is a whole number of these, whatever its own groups are."""


def _step(target: Target, step: Step) -> Iterator[Shape]:
    if linears.format_of(target) != linears.INT4:
        return
    quantisation = target.model.quantisation
    variants = {"weight_group": quantisation.group_size, "symmetric_weights": not quantisation.has_zeros}
    for linear, calls in linears.of(target, step).items():
        if linear.in_features % _GROUP == 0 and not linear.has_bias:
            yield Shape(linear.seat, linear.dims(step), calls, variants=variants)


def _elements(dims: Dims) -> int:
    """Count in elements of 16 bits. A code is a quarter of one, and a group adds a scale and half of one."""
    weights = dims["in_features"] * dims["out_features"]
    return dims["tokens"] * (dims["in_features"] + dims["out_features"]) + weights // 4 + 3 * weights // (2 * _GROUP)


SPEC = Spec(
    name="w4a16_gemm",
    title="4-bit weight-only GEMM",
    summary="Multiplies activations by 4-bit weights that have a scale and a zero point for each group.",
    signature="w4a16_gemm(x[T, K], weight[N, K / 2] u8, scales[K / G, N], zeros[K / G, N] u8) -> y[T, N]",
    formula="y = x @ ((code - zero) · scale).T, where K is in_features, N is out_features and G is weight_group. "
    "Byte j of a row holds code 2j in its low four bits, and code 2j + 1 in its high four",
    reference_source=("reference", "_exactly", "families.matmul.reference"),
    aliases=("w4a16", "int4 gemm", "weight only gemm"),
    families=("gemm", "quantisation"),
    axes={
        "tokens": Axis(6, 2**12, 64, 4, most=MOST_TOKENS),
        "in_features": Axis(3 * _GROUP, 2**14, 2**10, 512, _GROUP, MOST_FEATURES),
        "out_features": Axis(40, 2**14, 256, 136, most=MOST_FEATURES),
    },
    reduced="in_features",
    several_tiles={"tokens": 37, "in_features": 5 * _GROUP, "out_features": 139},
    size_domain=SizeDomain(
        outputs=(("tokens", "out_features"),),
        derived={"bytes": ("in_features", 1 / 2), "groups": ("in_features", 1 / _GROUP)},
        workspaces={("out_features", "in_features"): 1 / 2},  # This takes the packed weight past each wrap.
        repeated=("tokens", "out_features"),
    ),
    arguments=("x", "weight", "scales", "zeros"),
    tensors={
        "x": ("tokens", "in_features"),
        "weight": ("out_features", "bytes"),
        "zeros": ("groups", "out_features"),
        "scales": ("groups", "out_features"),
    },
    own_dtypes={"weight": "uint8", "zeros": "uint8"},
    variants=("weight_group", "symmetric_weights"),
    cold=("weight", "scales", "zeros"),
    elements=_elements,
    flops=lambda dims: 2 * dims["tokens"] * dims["in_features"] * dims["out_features"],
    step=_step,
    counts_only_16_bits=True,
    seats={VLLM: Seat(sites=("w4a16_gemm",))},
    kernel_names=NamePattern(r"w4a16_gemm|machete|^(?!.*moe).*marlin::marlin|awq::gemm|cpu_gemm_wna16", order=45),
    checklist=(
        checklist.ACCUMULATION,
        ChecklistPoint(
            key="codes",
            question="semantics",
            text="Codes are unsigned, the low four bits come first, and each group has its own scale and zero point.",
            rungs=("parity", "numerics"),
        ),
    ),
    name_was_free=True,
)
