"""Rewrites a KernelBench problem as a function of its sizes, so that whatever is derived from a size follows it."""

import ast
from collections.abc import Sequence

from kernels.imports.script import Script, is_import
from kernels.imports.sizes import Size

PARTS = ("Model", "get_init_inputs", "get_inputs")

_HEADER = '"""Generated: the KernelBench problem as a function of its sizes, on the default device."""'


def as_function(problem: Script, sizes: Sequence[Size]) -> str:
    """Return the source of that function, modifying `problem` on the way.

    It leaves out what the problem does not need, such as a ModelNew that compiles on import.
    """
    statements = problem.slice(PARTS)
    for name in PARTS[1:]:
        if draws := problem.function(name):
            _OnDefaultDevice().visit(draws)
    function = ast.parse(f"def problem(_sizes): return {', '.join(PARTS)}").body[0]
    assert isinstance(function, ast.FunctionDef)
    function.body[:0] = [node for node in statements if not is_import(node)]
    _Resized(sizes).visit(function)
    imports = "\n".join(ast.unparse(node) for node in statements if is_import(node))
    return f"{_HEADER}\n\n{imports}\n\n\n{ast.unparse(function)}\n"


class _Resized(ast.NodeTransformer):
    def __init__(self, sizes: Sequence[Size]) -> None:
        self._names: dict[ast.AST, str] = {size.node: size.name for size in sizes}

    def visit(self, node: ast.AST) -> ast.AST:
        if node in self._names:
            return ast.Subscript(ast.Name("_sizes"), ast.Constant(self._names[node]))
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and ast.get_docstring(node):
            node.body = node.body[1:] or [ast.Pass()]
        return self.generic_visit(node)


class _OnDefaultDevice(ast.NodeTransformer):
    """Removes every choice of device, because the ladder decides whether to draw inputs on a GPU, a CPU or `meta`."""

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        node.keywords = [keyword for keyword in node.keywords if keyword.arg != "device"]
        match node:
            case ast.Call(ast.Attribute(tensor, "cuda")):
                return tensor
            case ast.Call(ast.Attribute(tensor, "to")):
                node.args = [each for each in node.args if not _is_device(each)]
                return node if node.args or node.keywords else tensor
        return node


def _is_device(node: ast.expr) -> bool:
    return any(word in ast.unparse(node).lower() for word in ("cuda", "device"))
