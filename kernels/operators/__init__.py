"""One folder for each operator, found by name: `spec.py`, `contract.py` and `examples/`."""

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
    """The chains of seats that a submission may name in place of one operator. `spec` and `contract` take these too."""
    return {name_of(*chain): chain for chain in CHAINS}


def is_known(name: str) -> bool:
    """Whether it is an operator's name or a fusion's."""
    return name in names() or name in fusions()


@cache
def spec(name: str) -> Spec:
    if name in fusions():
        return Chain(*map(spec, fusions()[name])).spec()
    return cast(Spec, import_module(f"{__name__}.{name}.spec").SPEC)


def contract(name: str, variants: Variants | None = None) -> "Contract":
    """The reference, hard values, controls and seat. This imports torch."""
    variants = variants or Variants()
    if name in fusions():
        built = import_module("kernels.families.chain").contract(
            *(contract(each, variants) for each in fusions()[name])
        )
    else:
        built = import_module(f"{__name__}.{name}.contract").build(variants)
    return replace(cast("Contract", built), variants=variants)


def examples(name: str) -> dict[str, Path]:
    """The operator's shipped submission folders, by folder name."""
    manifests = (Path(__file__).parent / name / "examples").glob("*/kernel.toml")
    return {manifest.parent.name: manifest.parent for manifest in sorted(manifests)}
