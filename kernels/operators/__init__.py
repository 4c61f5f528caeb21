"""The built-in operators. Each is one folder, found by its name, and nothing else lists it.

spec.py               dimensions, arguments, traffic, seats, names in profiles and checklist points, without torch
contract.py           the reference, the cases' values and the controls
baseline.py           transformers' own code for the operator, which kernels are timed against
transformers_seat.py  optional: takes over a module's forward pass, as part of the wheel's adapter for transformers
vllm_seat.py          optional: the same for vLLM
controls.json         the output of `headroom controls NAME --json`, which is its column of the shipped matrix
domain.json           optional: the contract's domain for the API, from `scripts/record_domains.py`
examples/             submissions to start from
"""

import pkgutil
from dataclasses import replace
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, cast

from kernels.fusion import calls, runs
from kernels.fusion import spec as fusion_spec
from kernels.fusion.parts import Run
from kernels.spec import Spec
from kernels.targets import Target
from kernels.variants import Variants

if TYPE_CHECKING:
    from kernels.contract import Contract


@cache
def names() -> tuple[str, ...]:
    return tuple(sorted(module.name for module in pkgutil.iter_modules(__path__) if module.ispkg))


def fusions() -> dict[str, tuple[str, ...]]:
    """Return the runs of operators that one kernel may fuse, by name. `spec` and `contract` take these names too."""
    return runs.all_runs()


@cache
def run_of(fusion: str) -> Run:
    return Run.of([spec(name) for name in fusions()[fusion]])


def is_known(name: str) -> bool:
    """Return whether the name is an operator's or a fusion's."""
    return name in names() or name in fusions()


def belongs_to(name: str) -> tuple[str, ...]:
    """Return what work under this name is filed under: the name itself, then each operator that it fuses.

    That goes for `rms_norm+quantize_fp8` and for `add_rms_norm` alike. An author's own operator has only its name.
    """
    parts = [part for part in name.split("+") if part in names()]
    return tuple(dict.fromkeys([name, *parts, *(inner for part in parts for inner in spec(part).fuses)]))


def including(operator: str) -> tuple[str, ...]:
    """Return the names that a filter by this operator lets through: itself, then all that fuse it."""
    return tuple(dict.fromkeys([operator, *(name for name in (*names(), *fusions()) if operator in belongs_to(name))]))


def why_no_fusion(name: str) -> str:
    """Say what is wrong with a name that joins operators by +, and is no fusion's."""
    if unknown := [part for part in name.split("+") if part not in names()]:
        return f"{unknown[0][:64]!r} is not one of {', '.join(names())}"
    return runs.refusal(name)


def why_unseated(fusion: str, target: Target) -> str:
    """Say why a target that never calls this fusion does not."""
    if unused := [part for part in fusions()[fusion] if not spec(part).served(target)]:
        return f"it has no seat for {unused[0]}"
    if not spec(fusion).has_seat(target):
        return f"{target.engine_label} has seats only for fusions of two operators, and none after qkv_projection"
    return calls.obstacle(run_of(fusion), target) or "these operators do not follow each other in its model"


@cache
def spec(name: str) -> Spec:
    if name in fusions():
        return fusion_spec.build(run_of(name))
    return cast(Spec, import_module(f"{__name__}.{name}.spec").SPEC)


def contract(name: str, variants: Variants | None = None) -> "Contract":
    """Build the operator's contract: its reference, test inputs and controls. This imports torch."""
    variants = variants or Variants()
    if name in fusions():
        parts = [contract(each, variants) for each in fusions()[name]]
        built = import_module("kernels.fusion.contract").build(run_of(name), spec(name), parts)
    else:
        built = import_module(f"{__name__}.{name}.contract").build(variants)
    return replace(cast("Contract", built), variants=variants)


def files(filename: str) -> dict[str, Path]:
    """Return the file of this name for each operator that has one."""
    return {name: path for name in names() if (path := folder(name) / filename).exists()}


def folder(name: str) -> Path:
    return Path(__file__).parent / name


def examples(name: str) -> dict[str, Path]:
    """Return the operator's shipped submission folders, by folder name."""
    manifests = (folder(name) / "examples").glob("*/kernel.toml")
    return {manifest.parent.name: manifest.parent for manifest in sorted(manifests)}
