"""Finds the constants of a KernelBench problem that are sizes, and so may vary."""

import ast
import operator
import re
from collections.abc import Callable, Iterator, Set
from dataclasses import dataclass
from itertools import islice
from math import lcm

from kernels.envelope import LARGEST_DIM
from kernels.imports.draft import MOST_SIZES, size_names
from kernels.imports.script import Script

_MOST_CONSTANTS = 256
_SMALLEST = 8
"""Below this a constant is more often an axis, a count of colours or an exponent than a size."""
_SHAPE = re.compile(r"shape|size|dim", re.IGNORECASE)
_DIVISOR = re.compile(r"groups?$|heads?$", re.IGNORECASE)
_STRUCTURAL = re.compile(
    r"kernel|stride|pad|dilation|pool|patch|window|layers$|blocks$|depths|scal|factor|ratio$|val(ue)?$|seed",
    re.IGNORECASE,
)
_ARITHMETIC: dict[type[ast.operator], Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Pow: lambda left, right: left**right if right < 32 else 0,
    ast.LShift: lambda left, right: left << right if right < 32 else 0,
}


@dataclass(frozen=True)
class Size:
    name: str
    value: int
    multiple_of: int
    node: ast.expr
    """The expression in the problem that gives the size."""


@dataclass(frozen=True)
class _Constant:
    label: str
    variables: frozenset[str]
    """The variables that hold it. `height = width = 64` has two."""
    value: int
    node: ast.expr


def find(problem: Script, fixed: Set[str]) -> list[Size]:
    drawn, built = problem.needs(["get_inputs"]), problem.needs(["get_init_inputs", "Model"])
    constants = [each for each in islice(_constants(problem), _MOST_CONSTANTS) if each.variables & (drawn | built)]
    divisors = {each.value for each in constants if each.variables & built and _DIVISOR.search(each.label)}

    def varies(constant: _Constant) -> bool:
        is_structural = _STRUCTURAL.search(constant.label) or _DIVISOR.search(constant.label)
        if constant.variables & fixed or (is_structural and constant.variables & built):
            return False
        return constant.value >= (2 if "batch" in constant.label.lower() else _SMALLEST)

    def multiple_of(constant: _Constant) -> int:
        """Return what the size must be a multiple of.

        Unless groups and heads divide its widths, a model cannot be built.
        """
        return lcm(*(each for each in divisors if constant.variables & built and constant.value % each == 0))

    largest = sorted(filter(varies, constants), key=lambda each: -each.value)[:MOST_SIZES]
    chosen = [each for each in constants if each in largest]
    names = size_names([each.label for each in chosen])
    return [Size(name, each.value, multiple_of(each), each.node) for name, each in zip(names, chosen, strict=True)]


def _constants(problem: Script) -> Iterator[_Constant]:
    for statement in problem.statements:
        if all(len(problem.writers[name]) == 1 for name in statement.writes):
            match statement.node:
                case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if len(targets) == len(values):
                    for target, value in zip(targets, values, strict=True):
                        if isinstance(target, ast.Name):
                            yield from _within(target.id, frozenset([target.id]), value)
                case ast.Assign([ast.Name(name), *_], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                    yield from _within(name, statement.writes, value)


def _within(label: str, variables: frozenset[str], node: ast.expr) -> Iterator[_Constant]:
    if isinstance(node, ast.Tuple | ast.List) and _SHAPE.search(label):
        for index, element in enumerate(node.elts):
            if value := _integer(element):
                yield _Constant(f"{label}_{index}", variables, value, element)
    elif value := _integer(node):
        yield _Constant(label, variables, value, node)


def _integer(node: ast.expr) -> int:
    """Evaluate arithmetic on literals. The result is 0 if the value could not be a size."""
    value = 0
    match node:
        case ast.Constant(int(literal)) if not isinstance(literal, bool):
            value = literal
        case ast.BinOp(left, sign, right) if type(sign) in _ARITHMETIC:
            operands = _integer(left), _integer(right)
            value = _ARITHMETIC[type(sign)](*operands) if all(operands) else 0
    return value if 0 < value <= LARGEST_DIM else 0
