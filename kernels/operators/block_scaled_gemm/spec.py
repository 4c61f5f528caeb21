from collections.abc import Iterator

from kernels.spec import Axis, Shape, Spec
from kernels.targets import FP8_BLOCK, Step, Target


def _step(target: Target, step: Step) -> Iterator[Shape]:
    model = target.model
    products = {
        "QKV": (model.hidden, (model.q_heads + 2 * model.kv_heads) * model.head_dim),
        "output projection": (model.q_heads * model.head_dim, model.hidden),
    }
    if not model.experts:
        products |= {"gate and up": (model.hidden, 2 * model.intermediate), "down": (model.intermediate, model.hidden)}
    for seat, sizes in products.items() if target.fp8_blocks else ():
        yield Shape(seat, dict(zip(SPEC.dims, (step.tokens, *sizes), strict=True)), model.layers)


SPEC: Spec = Spec(
    name="block_scaled_gemm",
    title="Block-scaled FP8 GEMM",
    summary="Multiplies activations with a scale for each 128 by weights with a scale for each 128 × 128.",
    signature="block_scaled_gemm(x[T, K] e4m3, x_scale[T, K / 128] f32, weight[N, K] e4m3, "
    "weight_scale[⌈N / 128⌉, K / 128] f32, dtype) -> y[T, N]",
    formula="y = (x · x_scale) @ (weight · weight_scale).T in dtype, where K is in_features and N is out_features",
    aliases=("w8a8_block_fp8_matmul", "blockwise fp8 gemm", "block fp8"),
    axes={
        "tokens": Axis(6, 2**12, 128, 4),
        "in_features": Axis(3 * FP8_BLOCK, 2**14, 2**11, 512, FP8_BLOCK),
        "out_features": Axis(144, 2**14, 512, 320, 16),
    },
    reduced="in_features",
    several_tiles={"tokens": 71, "in_features": 5 * FP8_BLOCK, "out_features": 304},
    arguments=("x", "x_scale", "weight", "weight_scale", "dtype"),
    tensors={
        "x": ("tokens", "in_features"),
        "x_scale": ("tokens", "groups"),
        "weight": ("out_features", "in_features"),
        "weight_scale": ("bands", "groups"),
    },
    own_dtypes={"x": "float8_e4m3fn", "x_scale": "float32", "weight": "float8_e4m3fn", "weight_scale": "float32"},
    cold=("weight",),
    # A code is half as large as an element of y.
    elements=lambda dims: (
        (dims["tokens"] + dims["out_features"]) * dims["in_features"] // 2 + dims["tokens"] * dims["out_features"]
    ),
    flops=lambda dims: 2 * dims["tokens"] * dims["in_features"] * dims["out_features"],
    flop_rate=2,
    step=_step,
)
