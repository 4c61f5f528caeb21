"""Describes the function that an adapter calls, from its source alone."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass


@dataclass(frozen=True)
class Function:
    module: str
    path: str
    """The name to import from the module, with any attributes to take of it."""
    definition: ast.FunctionDef | None = None
    """None if there is no Python to read, as for a compiled function."""
    source: ast.Module | None = None
    """The module that defines it."""

    @property
    def is_triton_kernel(self) -> bool:
        decorators = map(ast.unparse, self.definition.decorator_list if self.definition else ())
        return any(each.partition("(")[0].endswith("jit") and "torch" not in each for each in decorators)

    @property
    def positional(self) -> list[str]:
        """List the parameters that can be given by place. An autograd function's context is not among them."""
        arguments = self.definition.args if self.definition else None
        names = [each.arg for each in (*arguments.posonlyargs, *arguments.args)] if arguments else []
        return names[1:] if "." in self.path and names[:1] in (["ctx"], ["cls"], ["self"]) else names

    @property
    def parameters(self) -> list[str]:
        return [*self.positional, *(each.arg for each in (self.definition.args.kwonlyargs if self.definition else ()))]

    @property
    def defaults(self) -> dict[str, ast.expr]:
        return dict(_defaults(self.definition)) if self.definition else {}

    @property
    def takes_keywords(self) -> bool:
        return not (self.path.endswith(".apply") or (self.definition and self.definition.args.posonlyargs))

    @property
    def signature(self) -> str:
        shown = [
            name + (f"={ast.unparse(self.defaults[name])}" if name in self.defaults else "") for name in self.parameters
        ]
        return f"{self.path}({', '.join(shown) if self.definition else '…'})"

    def usual_value(self, parameter: str) -> str | None:
        """Return the default of a parameter, or else the one constant that its module's other functions give it."""
        if parameter in self.defaults:
            return ast.unparse(self.defaults[parameter])
        found = defaultdict[str, set[str]](set)
        for node in ast.walk(self.source) if self.source else ():
            for name, value in _defaults(node) if isinstance(node, ast.FunctionDef) else ():
                found[name].add(ast.unparse(value) if isinstance(value, ast.Constant) else "")
        return (min(found[parameter]) or None) if len(found[parameter]) == 1 else None

    @property
    def returned(self) -> list[ast.expr] | None:
        """Return the expressions of its last `return`, none if it has none, or None if that cannot be known."""
        if not self.definition:
            return None
        values = [each.value for each in _returns(self.definition) if each.value and ast.unparse(each.value) != "None"]
        return (values[-1].elts if isinstance(values[-1], ast.Tuple) else values[-1:]) if values else []


def _defaults(definition: ast.FunctionDef) -> Iterator[tuple[str, ast.expr]]:
    arguments = definition.args
    by_place = zip(reversed([*arguments.posonlyargs, *arguments.args]), reversed(arguments.defaults), strict=False)
    pairs = (*by_place, *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True))
    return ((each.arg, value) for each, value in pairs if value)


def _returns(node: ast.AST) -> Iterator[ast.Return]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Return):
            yield child
        elif not isinstance(child, ast.FunctionDef | ast.ClassDef | ast.expr):
            yield from _returns(child)
