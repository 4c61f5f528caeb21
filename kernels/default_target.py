"""Chooses the built-in target on which to check a kernel whose manifest names none."""

from dataclasses import replace

from kernels.languages import LANGUAGES
from kernels.manifest import Manifest, ManifestError
from kernels.patches import PatchManifest
from kernels.spec import Spec
from kernels.targets import SMOLLM2_135M, TARGETS, Target

_GEMMA = TARGETS["gemma-3-1b-vllm-h100"]
STAND_INS = (
    replace(TARGETS["qwen3-8b-vllm-h100"], name="smollm2-135m-vllm-h100", model=SMOLLM2_135M),
    replace(_GEMMA, name="gemma-3-1b-fp8-vllm-h100", fp8_activations=True),
    replace(_GEMMA, name="gemma-3-1b-fp8-blocks-vllm-h100", fp8_activations=True, fp8_blocks=True),
)
"""These lend their sizes to the checks of the fusions that no built-in target calls. No claim can name them."""


def targets_calling(spec: Spec, language: str) -> list[Target]:
    """List the targets that call the operator on a device that runs the language, stock vLLM's first."""
    on_gpu = LANGUAGES[language].on_gpu
    built_in, others = (
        [target for target in targets if target.hardware.is_gpu == on_gpu and spec.served(target)]
        for targets in (TARGETS.values(), STAND_INS)
    )
    return built_in or others


def default_target(manifest: Manifest) -> Target:
    """Return the first target that would call the kernel, or raise ManifestError with the first one's objection."""
    if isinstance(manifest, PatchManifest):
        raise ManifestError({"claim.target": "is required for a patch, unless --target is given"})
    problems = []
    for target in targets_calling(manifest.spec, manifest.language):
        try:
            manifest.check_serves(target)
        except ManifestError as error:
            problems.append(error.problems)
        else:
            return target
    advice = {"claim.target": "no built-in target would call this kernel. Make one with `target new`, for --target"}
    raise ManifestError((problems[0] if problems else {}) | advice)
