"""Reduces a short reference to a formula, so that two spellings of one formula compare equal. Nothing is run."""

import ast
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from kernels.imports.script import Script

_MOST_TERMS = 200
_CASTS = {"to", "float", "double", "half", "bfloat16", "type_as", "contiguous"}
_MODULES = {"torch", "F", "torch.nn.functional"}
_OPERATORS = {ast.Add: "add", ast.Mult: "mul", ast.Div: "div", ast.Pow: "pow", ast.MatMult: "matmul"}


class _Unknown(Exception):
    """The code does something that no formula here describes."""


@dataclass(frozen=True, order=True)
class Term:
    name: str
    parts: tuple["Term", ...] = ()
    size: int = 1

    @property
    def numbers(self) -> set[float]:
        own = {float(self.name[1:])} if self.name.startswith("#") else set()
        return own.union(*(part.numbers for part in self.parts))


def number(value: float) -> Term:
    return Term(f"#{float(value)!r}")


def argument(index: int) -> Term:
    return Term(f"${index}")


def of_text(text: str, names: Mapping[str, Term]) -> tuple[Term, ...]:
    return _results(ast.parse(text, mode="eval").body, names)


def of_reference(script: Script) -> tuple[Term, ...]:
    """Return a formula for each result of `run`, or none unless it is a straight line of operations that are known."""
    if not (run := script.function("run")):
        return ()
    names: dict[str, Term] = {}
    for statement in script.statements:
        _assign(statement.node, names)
    names |= {parameter.arg: argument(index) for index, parameter in enumerate(run.args.args)}
    for node in run.body:
        match node:
            case ast.Return(ast.expr() as value):
                with suppress(_Unknown, OverflowError):
                    return _results(value, names)
                break
            case ast.Assign([ast.Name() | ast.Tuple()]):
                _assign(node, names)
            case ast.Assert() | ast.Expr(ast.Constant()):
                continue
            case _:
                break
    return ()


def _assign(node: ast.stmt, names: dict[str, Term]) -> None:
    match node:
        case ast.Assign([ast.Name(name)], value):
            try:
                names[name] = _term(value, names)
            except (_Unknown, OverflowError):
                names.pop(name, None)
        case ast.Assign([ast.Tuple(targets)]):
            for target in targets:
                names.pop(ast.unparse(target), None)


def _results(node: ast.expr, names: Mapping[str, Term]) -> tuple[Term, ...]:
    values = node.values if isinstance(node, ast.Dict) else node.elts if isinstance(node, ast.Tuple) else [node]
    return tuple(_term(value, names) for value in values)


def _term(node: ast.expr, names: Mapping[str, Term]) -> Term:
    match node:
        case ast.Name(name) if name in names:
            return names[name]
        case ast.Constant(int(value) | float(value)):
            return number(value)
        case ast.UnaryOp(ast.USub(), ast.Constant(int(value) | float(value))):
            return number(-value)
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
            return _applied(_OPERATORS[type(sign)], [_term(left, names), _term(right, names)])
        case ast.Attribute(owner, "T" | "mT"):
            return _applied("t", [_term(owner, names)])
        case ast.Call(ast.Attribute(owner, name)) if name in _CASTS:
            return _term(owner, names)
        case ast.Call(ast.Attribute(owner, name), arguments, keywords):
            given = [*[owner] * (ast.unparse(owner) not in _MODULES), *arguments, *(each.value for each in keywords)]
            return _applied(name, [_term(each, names) for each in given])
    raise _Unknown


def _applied(name: str, parts: Sequence[Term]) -> Term:
    match name, parts:
        case "square", [x]:
            return _applied("mul", [x, x])
        case "pow", [x, Term("#2.0")]:
            return _applied("mul", [x, x])
        case "div", [x, Term("sqrt", [y])]:
            return _applied("mul", [x, _applied("rsqrt", [y])])
        case "mean", [x, Term("#1.0"), keeps]:  # Every tensor that is averaged here has two axes.
            parts = [x, number(-1), keeps]
        case "linear", [x, weight]:
            return _applied("matmul", [x, _applied("t", [weight])])
        case "mm", _:
            name = "matmul"
        case "add" | "mul", _:
            parts = sorted(each for part in parts for each in (part.parts if part.name == name else [part]))
    if (size := 1 + sum(part.size for part in parts)) > _MOST_TERMS:
        raise _Unknown
    return Term(name, tuple(parts), size)
