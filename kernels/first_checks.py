"""Works out how far version 1 of the checks reached, since its evidence does not say. These figures never change."""

from collections.abc import Iterator, Mapping

from kernels.cases import CPU
from kernels.checked import CheckedRange
from kernels.envelope import LARGEST_DIM
from kernels.manifest import Manifest
from kernels.planner import Planner
from kernels.spec import Dims, Spec
from kernels.targets import Target

_HEADS = {"q_heads": 64, "kv_heads": 16, "head_dim": 128}
_PAGED = {**_HEADS, "block_size": 256, "context": 2**13}
_WIDTHS = dict.fromkeys(("hidden", "in_features", "out_features", "vocab"), 2**14)
_EXPERTS = {"tokens": 2**12, "experts": 256}
_POWERS: Mapping[tuple[str, ...], Dims] = {
    ("rms_norm", "add_rms_norm", "quantize_fp8", "quantize_fp8_groups"): {"tokens": 2**16, "hidden": 2**15},
    ("silu_mul", "quantize_fp8", "quantize_fp8_groups"): {"tokens": 2**16, "intermediate": 2**15},
    ("rope", "qk_norm", "qk_norm_rope"): {"tokens": 2**16, **_HEADS},
    ("qkv_projection", "output_projection", "lm_head", "block_scaled_gemm"): {"tokens": 2**12, **_WIDTHS},
    ("all_reduce", "all_gather", "reduce_scatter"): {"tokens": 64, "hidden": 2**12},
    ("sampling", "topk"): {"tokens": 2**10, "vocab": 2**17},
    ("gated_mlp",): {"tokens": 2**12, "hidden": 2**13, "intermediate": 2**14},
    ("attention",): {"tokens": 2**11, "requests": 256, **_PAGED},
    ("attention_decode",): {"tokens": 256, **_PAGED},
    ("attention_prefill",): {"tokens": 2**11, **_HEADS},
    ("kv_cache_append",): {"tokens": 2**16, "kv_heads": 32, "head_dim": 128, "block_size": 256},
    ("moe_router",): {"tokens": 2**16, "experts": 512},
    ("moe_grouped_gemm",): {**_EXPERTS, "in_features": 2**13, "out_features": 2**13},
    ("moe_layer",): {**_EXPERTS, "top_k": 16, "hidden": 2**13, "intermediate": 2**13},
}
"""Each dimension was tried one step past every power of two up to this one, and at the envelope's own limits."""
_VOCABULARY, _BATCH, _VLLM_CONTEXT = {"tokens": 1, "vocab": 151_936}, {"tokens": 16_387}, {"context": 2**17}
_FURTHER: Mapping[str, tuple[Dims, ...]] = {
    "attention": (_BATCH | {"requests": 32}, _VLLM_CONTEXT | {"requests": 2}),
    "moe_layer": (_BATCH | {"hidden": 72},),
    "lm_head": (_VOCABULARY | {"hidden": 8},),
    "sampling": (_VOCABULARY, {"tokens": 2**14, "vocab": 24}),
    "topk": (_VOCABULARY,),
}
"""The cases that went further."""
_K = {"moe_router": 8, "topk": 50}
_POSITIONS, _EARLIER_KEYS = 2**16 + 3, 700
_GPU_ELEMENTS, _CPU_ELEMENTS, _GPU_CACHE = 2**30, 2**25, 2**31


def first_range(manifest: Manifest, target: Target) -> CheckedRange:
    """Return the sizes that a kernel was tried at, on its own or in the engine, if it passed on the target.

    Products of sizes were not searched. They are held to the most elements that a case could have.
    """
    spec, served = manifest.spec, manifest.covered(target)
    most = _GPU_ELEMENTS if target.hardware.is_gpu else _CPU_ELEMENTS
    planner = Planner(spec, manifest.envelope, target, CPU, seed=0)
    tried: list[Dims] = [
        dims for wanted in _wanted(planner) if (dims := planner.fit(wanted)) and spec.elements(dims) <= most
    ]
    tried += [shape.dims for shape in served]
    sizes = {dim: max((dims[dim] for dims in tried), default=0) for dim in spec.dims}
    if spec.name in _K:
        sizes["k"] = max([_K[spec.name], *(int(shape.scalars["k"]) for shape in served)])
    if "cos_sin" in spec.arguments:
        sizes["positions"] = _POSITIONS
    if any("keys" in dims for dims in spec.tensors.values()):
        sizes["keys"] = max(sizes["tokens"], _EARLIER_KEYS)
    most = max([most, *map(spec.elements, tried)])
    cache = _GPU_CACHE if target.hardware.is_gpu else most
    return CheckedRange(
        sizes=sizes,
        products={f"tokens*{dim}": most for dim in _only_in_weights(spec)},
        extents={name: cache if dims[0] == "blocks" else most for name, dims in spec.tensors.items()},
    )


def _wanted(planner: Planner) -> Iterator[Dims]:
    """Yield the sizes that were asked for. An operator that was added since then is taken as far as its fixed cases."""
    spec = planner.spec
    last = spec.name.rpartition("+")[2]  # A fusion has the axes of its second operator.
    powers = {dim: top for names, tops in _POWERS.items() if last in names for dim, top in tops.items()}
    for dim, axis in spec.axes.items():
        limits, top = planner.envelope.limits(dim), powers.get(dim, axis.largest)
        edges = [2**exponent + max(axis.step, limits.multiple_of) for exponent in range(top.bit_length())]
        declared = [limits.min, *limits.one_of, *[limits.max] * (limits.max < LARGEST_DIM)]
        yield from ({"tokens": 3 if size < 2**11 else 2, dim: size} for size in (*edges, *declared) if size)
    yield from _FURTHER.get(spec.name, ())
    if spec.name == "attention_decode" and planner.target.seats_in_vllm:
        yield _VLLM_CONTEXT


def _only_in_weights(spec: Spec) -> list[str]:
    """Return the dimensions that no input has beside its tokens, so that only an output or a workspace can."""
    beside_tokens = {dim for dims in spec.tensors.values() if dims[0] in ("tokens", "blocks", "keys") for dim in dims}
    return [dim for dim in spec.dims if dim not in beside_tokens and any(dim in each for each in spec.tensors.values())]
