"""The code that a head runs for an operator, as text."""

import ast
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from kernels import operators
from kernels.manifest import Manifest
from portal.targets.queries import Head


@dataclass(frozen=True)
class Baseline:
    files: Mapping[str, str]
    entry: str
    """The file that holds the entry point."""
    origin: str


def baseline(head: Head, manifest: Manifest) -> Baseline:
    """The last kernel accepted for the operator, or else the first head's PyTorch."""
    if head.target.takes_patches:  # Only runners have its source, and a diff brings the lines that it changes.
        accepted = "".join(f", #{move.revision.review_id}" for move in head.seated)
        return Baseline({}, "", f"{head.target.engine} at {head.target.commit[:12]}{accepted.replace(',', ' with', 1)}")
    for move in reversed(head.seated):
        if move.revision.review.operator == manifest.operator:
            entry = move.revision.manifest.entry.partition(":")[0]
            return Baseline(move.revision.submission.files, entry, f"the kernel of #{move.revision.review_id}")
    seats = operators.fusions().get(manifest.operator, [manifest.operator])
    if source := "\n".join(_first_head().get(name, "") for name in seats):
        return Baseline({"seats.py": source}, "seats.py", "the first head's PyTorch")
    return Baseline({}, "", "no code for this operator")


@cache
def _first_head() -> dict[str, str]:
    """The methods of `Seats`, by name. Importing their module would import torch."""
    text = files("runner").joinpath("engine", "seats.py").read_text(encoding="utf-8")
    seats = next(node for node in ast.parse(text).body if isinstance(node, ast.ClassDef) and node.name == "Seats")
    methods = {}
    for node in seats.body:
        match node:
            case ast.FunctionDef(name=name):
                methods[name] = textwrap.dedent(f"{ast.get_source_segment(text, node, padded=True)}\n")
            case ast.Assign(targets=[ast.Name(id=alias)], value=ast.Name(id=name)) if name in methods:
                methods[alias] = methods[name]
    return methods
