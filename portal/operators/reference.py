"""Excerpts the source of an operator's reference for its page. Importing a contract instead would import torch."""

import ast
from collections import defaultdict
from functools import cache
from pathlib import Path

import kernels
from kernels import operators

_ROOT = Path(kernels.__file__).parent.parent


@cache
def source(operator: str) -> dict[str, str]:
    """Return the definitions that the operator's spec names, by the path of their file."""
    excerpts = defaultdict(list)
    for dotted in operators.spec(operator).reference_source:
        module, _, name = dotted.rpartition(".")
        path = f"kernels/{module.replace('.', '/') or f'operators/{operator}/contract'}.py"
        excerpts[path].append(_definition((_ROOT / path).read_text(encoding="utf-8"), name))
    return {path: "\n\n".join(parts) for path, parts in excerpts.items()}


def _definition(text: str, name: str) -> str:
    for node in ast.parse(text).body:
        match node:
            case ast.FunctionDef(name=found) | ast.Assign(targets=[ast.Name(id=found)]) if found == name:
                return ast.get_source_segment(text, node) or ""
    raise LookupError(f"reference_source names {name}, which its file does not define")
