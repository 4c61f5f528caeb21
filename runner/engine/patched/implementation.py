"""Declares, in an engine's definition, that some of its files implement an operator, and how to call them."""

from collections.abc import Sequence
from typing import Annotated, Any, Self

import tomli_w
from pydantic import BaseModel, ConfigDict, Field, model_validator

from kernels import operators
from kernels.manifest import MANIFEST, build_manifest
from kernels.submission import Submission
from kernels.targets import Target

_PROSE = dict.fromkeys(("hypothesis", "evidence", "risks", "falsifier"), "The patch makes the claim.")


class Implementation(BaseModel):
    """One `[[contracts]]` table."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    operator: str
    files: Annotated[tuple[str, ...], Field(min_length=1)]
    """A patch that edits one of these paths is held to the operator's contract."""
    needs_gpu: bool = False
    envelope: dict[str, Any]
    """The calls that the engine's function takes, as in `kernel.toml` but with no `hardware`."""
    compiled_for: tuple[str, ...] = ()
    """Dimensions for whose every size the function is compiled anew. Only the served sizes and `one_of` are tried."""
    code: str
    """Python that defines `call`, which takes the operator's arguments and hands them to the engine's function."""

    @model_validator(mode="after")
    def _is_a_possible_kernel(self) -> Self:
        axes = build_manifest(self._tables(["any"])).spec.axes
        if unknown := [dim for dim in self.compiled_for if dim not in axes]:
            raise ValueError(f"compiled_for: {unknown[0]} is not one of {', '.join(axes)}")
        return self

    def on(self, target: Target) -> Self:
        """Return the table with the target's sizes of `compiled_for` in its envelope."""
        dims, shapes = dict(self.envelope.get("dims", {})), operators.spec(self.operator).served(target)
        for dim in self.compiled_for:
            limits = dims.get(dim, {})
            sizes = {*limits.get("one_of", ()), *(shape.dims[dim] for shape in shapes)}
            dims[dim] = limits | {"one_of": sorted(sizes)}
        return self.model_copy(update={"envelope": self.envelope | {"dims": dims}})

    def as_submission(self, architectures: Sequence[str], import_path: Sequence[str]) -> Submission:
        """Return a kernel that calls the engine which is found on `import_path`."""
        entry = f"import sys\n\nsys.path[:0] = {list(import_path)!r}\nfrom .contract import call\n"
        manifest = tomli_w.dumps(self._tables(architectures))
        return Submission({MANIFEST: manifest, "entry.py": entry, "contract.py": self.code})

    def _tables(self, architectures: Sequence[str]) -> dict[str, Any]:
        return {
            "title": self.operator,
            "operator": self.operator,
            "language": "c",  # Its harness runs the entry as it is, on a CPU or a GPU.
            "entry": "entry.py:call",
            "envelope": self.envelope | {"hardware": list(architectures)},
            "claim": {"kind": "refactor", "target": "any", **_PROSE},
        }
