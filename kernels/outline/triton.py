"""Writes a Triton kernel's outline, which reads the sizes, allocates the outputs and launches an empty kernel."""

from kernels.manifest import Manifest
from kernels.outline import text
from kernels.outline.outputs import outputs_of
from kernels.targets import Target

_NOT_FOR_A_KERNEL = ("dtype", "group")


def triton_outline(manifest: Manifest, target: Target) -> str:
    spec, outputs = manifest.spec, outputs_of(manifest, target)
    name, indent = text.function_name(spec), " " * 4
    is_dense = manifest.envelope.layouts == ("contiguous",)
    strides = {} if is_dense else {f"{each}_strides": f"{each}.stride()" for each in spec.tensors}
    passed = [each for each in (*spec.arguments, *outputs.allocations, *outputs.sizes) if each not in _NOT_FOR_A_KERNEL]
    layout = "Every input is contiguous." if is_dense else "An input may be a view, so use its strides."
    lines = [
        *text.header(spec, target),
        "import torch",
        "import triton",
        "import triton.language as tl",
        "",
        "",
        "@triton.jit",
        *text.call(f"def {name}_kernel", [*passed, *strides, "BLOCK: tl.constexpr"], ":"),
        "    token = tl.program_id(0).to(tl.int64)  # An offset can pass 2^31.",
        f"    # TODO: load, compute in float32, and store. {layout} Mask the tails.",
        "",
        "",
        *text.call(f"def {name}", spec.arguments, ":"),
        *(f"{indent}{line}" for line in outputs.unpacking),
        *(f"{indent}{output} = {allocation}" for output, allocation in outputs.allocations.items()),
        "    if tokens:",
        *text.call(f"{name}_kernel[(tokens,)]", [*passed, *strides.values(), "BLOCK=1024"], indent=2 * indent),
        *[f"    return {', '.join(outputs.allocations)}"] * bool(outputs.allocations),
    ]
    return "\n".join([*lines, ""])
