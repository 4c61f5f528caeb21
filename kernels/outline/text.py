"""The pieces of Python that both outlines share."""

import textwrap
from collections.abc import Sequence

from kernels.spec import Spec
from kernels.targets import Target

_WIDTH = 120
_SHOWN_SHAPES = 4


def function_name(spec: Spec) -> str:
    return spec.name.replace("+", "_")


def comment(text: str, indent: str = "") -> list[str]:
    return textwrap.wrap(text, _WIDTH, initial_indent=f"{indent}# ", subsequent_indent=f"{indent}#   ")


def header(spec: Spec, target: Target) -> list[str]:
    """Describe the operator in comments: its signature, its formula, and the sizes that the target calls it with."""
    labels = list(dict.fromkeys(shape.label for shape in spec.served(target)))
    served = "; ".join(labels[:_SHOWN_SHAPES]) + "; …" * (len(labels) > _SHOWN_SHAPES)
    return [
        *comment(f"Headroom calls {function_name(spec)}({spec.signature.partition('(')[2]}"),
        *comment(f"It computes: {spec.formula}"),
        *comment(f"{target.name} serves {' × '.join(spec.dims)} = {served}"),
    ]


def call(start: str, arguments: Sequence[str], end: str = "", indent: str = "") -> list[str]:
    """Write a call or a definition on one line, or with its arguments on lines of their own."""
    if len(line := f"{indent}{start}({', '.join(arguments)}){end}") <= _WIDTH:
        return [line]
    rows = [""]
    for argument in arguments:
        if rows[-1] and len(f"{indent}    {rows[-1]}{argument},") > _WIDTH:
            rows.append("")
        rows[-1] += f"{argument}, "
    return [f"{indent}{start}(", *(f"{indent}    {row.rstrip()}" for row in rows), f"{indent}){end}"]
