"""The built-in operators. Each is one folder, found by its name, and nothing else lists it.

spec.py               dimensions, arguments, traffic, seats, names in profiles and checklist points, without torch
contract.py           the reference, the cases' values and the controls
baseline.py           transformers' own code for the operator, which kernels are timed against
transformers_seat.py  optional: takes over a module's forward pass, as part of the wheel's adapter for transformers
vllm_seat.py          optional: the same for vLLM
controls.json         the output of `headroom controls NAME --json`, which is its column of the shipped matrix
examples/             submissions to start from
"""

import pkgutil
from dataclasses import replace
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, cast

from kernels.families.chain_spec import CHAINS, Chain, name_of
from kernels.spec import Spec
from kernels.variants import Variants

if TYPE_CHECKING:
    from kernels.contract import Contract


@cache
def names() -> tuple[str, ...]:
    return tuple(sorted(module.name for module in pkgutil.iter_modules(__path__) if module.ispkg))


@cache
def fusions() -> dict[str, tuple[str, str]]:
    """Return the pairs of operators that one kernel may fuse, by name. `spec` and `contract` take these names too."""
    return {name_of(*chain): chain for chain in CHAINS}


def is_known(name: str) -> bool:
    """Return whether the name is an operator's or a fusion's."""
    return name in names() or name in fusions()


@cache
def spec(name: str) -> Spec:
    if name in fusions():
        return Chain(*map(spec, fusions()[name])).spec()
    return cast(Spec, import_module(f"{__name__}.{name}.spec").SPEC)


def contract(name: str, variants: Variants | None = None) -> "Contract":
    """Build the operator's contract: its reference, test inputs and controls. This imports torch."""
    variants = variants or Variants()
    if name in fusions():
        built = import_module("kernels.families.chain").contract(
            *(contract(each, variants) for each in fusions()[name])
        )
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
