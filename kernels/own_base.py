"""Works out what a patch is measured against when its base is not its target's commit.

The target still gives the model, the workload, the hardware and the bars. The baseline is the stock engine at the
patch's base, with nothing that the target has accepted, so no move of the head changes the verdict.
"""

from dataclasses import replace

from kernels.heads import Head
from kernels.manifest import Manifest
from kernels.patches import PatchManifest
from kernels.targets import VLLM, Target


def has_own_base(manifest: Manifest, target: Target) -> bool:
    if not (isinstance(manifest, PatchManifest) and target.engine):
        return False
    return target.is_own_base or not target.commit.startswith(manifest.patch.base)


def judged_on(manifest: Manifest, target: Target) -> Target:
    """Return the target as it is served for this submission. For a patch with its own base, that is at the base."""
    if not has_own_base(manifest, target):
        return target
    assert isinstance(manifest, PatchManifest)
    return replace(
        target,
        commit=manifest.patch.base,
        is_own_base=True,
        # Only a kernel's target says that its engine is eager. For any other that is left to the owner's command.
        compiles=target.compiles or (target.takes_patches and not target.is_own_base),
    )


def judged_against(manifest: Manifest, head: Head) -> Head:
    """Return the head that a submission is measured against, when `head` is its target's."""
    if not has_own_base(manifest, head.target):
        return head
    return Head(target=judged_on(manifest, head.target), cases=head.cases)


def as_stock(target: Target) -> Target:
    """Return the target that stock vLLM is started for. A patch changes the source, and not how it is served."""
    if not target.takes_patches:
        return target
    stock = replace(target, engine=VLLM, commit="", is_own_base=False)
    return stock if target.is_own_base else replace(stock, compiles=stock.usually_compiles)
