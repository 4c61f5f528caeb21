"""Writes the adapter from an operator's signature to somebody's function, and says what is left to do."""

import ast
from dataclasses import dataclass

from kernels.manifest import Manifest
from kernels.outline import text
from kernels.outline.function import Function
from kernels.outline.matching import OUTPUT_NAMES, match, plain
from kernels.outline.outputs import outputs_of, returned_names
from kernels.spec import Spec
from kernels.targets import Target

TODO = "TODO"
_INDENT = " " * 4


@dataclass(frozen=True)
class Adapter:
    code: str
    notes: list[str]
    """What was guessed, or is left to do."""


def adapter(manifest: Manifest, target: Target, function: Function) -> Adapter:
    spec, name = manifest.spec, text.function_name(manifest.spec)
    imported = function.path.partition(".")[0]
    alias = f"their_{imported}" if imported in (name, *spec.arguments, *returned_names(spec)) else imported
    given, notes = _arguments(spec, function)
    body, called = list[str](), alias + function.path.removeprefix(imported)
    buffers = [each for each, value in given.items() if value == TODO and plain(each) in OUTPUT_NAMES]
    if is_given_outputs := bool(returned_names(spec)) and bool(buffers or function.returned == []):
        outputs = outputs_of(manifest, target)
        given |= dict(zip(buffers, outputs.allocations, strict=False))
        body += [*outputs.unpacking, *(f"{each} = {value}" for each, value in outputs.allocations.items())]
        if unpassed := list(outputs.allocations)[len(buffers) :]:
            notes.append(f"It returns nothing, so give it {', '.join(unpassed)} to write to, or return its inputs.")
    if function.is_triton_kernel:
        called += f"[({TODO},)]"
        notes.append("It is a Triton kernel, so give it its grid.")
    if left := [each for each, value in given.items() if value == TODO]:
        notes.append(f"Replace {TODO} with a value for {', '.join(left)}.")
    start, end = ("", "") if is_given_outputs else _around_the_call(spec, function)
    returns_names = is_given_outputs or start.endswith("= ")
    lines = [
        *text.header(spec, target),
        *text.comment(f"The function is {function.signature}"),
        *["import torch"] * any("torch." in line for line in body),
        f"from {function.module} import {imported}" + f" as {alias}" * (alias != imported),
        "",
        "",
        *text.call(f"def {name}", spec.arguments, ":"),
        *(line for note in notes for line in text.comment(note, _INDENT)),
        *(f"{_INDENT}{line}" for line in body),
        *text.call(start + called, _written(function, given), end, _INDENT),
        *[f"{_INDENT}return {', '.join(returned_names(spec))}"] * returns_names,
    ]
    return Adapter("\n".join([*lines, ""]), notes)


def _arguments(spec: Spec, function: Function) -> tuple[dict[str, str], list[str]]:
    """Return the value for each of their parameters that needs one, and notes on those that are no sure match."""
    if not function.parameters:
        return {each: each for each in spec.arguments}, ["Its parameters cannot be read, so check their order."]
    required = [each for each in function.parameters if each not in function.defaults]
    matched, given, borrowed = match(spec, function.parameters, required), {}, []
    for each in function.parameters:
        if each in matched:
            given[each] = matched[each]
        elif each in required:
            usual = None if plain(each) in OUTPUT_NAMES else function.usual_value(each)
            given[each] = usual or TODO
            borrowed += [each] * bool(usual)
    notes = [f"Check the values of {', '.join(borrowed)}, which are defaults from elsewhere in its module."]
    unused = [each for each in spec.arguments if each not in matched.values()]
    return given, notes * bool(borrowed) + [f"No parameter was found for {', '.join(unused)}."] * bool(unused)


def _written(function: Function, given: dict[str, str]) -> list[str]:
    """Write the arguments by keyword where the function allows it, and otherwise by place."""
    if not function.parameters:
        return list(given.values())
    if function.takes_keywords:
        return [f"{name}={value}" for name, value in given.items()]
    places = function.positional
    count = max((at + 1 for at, name in enumerate(places) if name in given), default=0)
    by_place = [given.get(name) or function.usual_value(name) or TODO for name in places[:count]]
    return [*by_place, *(f"{name}={value}" for name, value in given.items() if name not in places)]


def _around_the_call(spec: Spec, function: Function) -> tuple[str, str]:
    """Return what stands before and after the call, to keep those of its results that the operator has."""
    names, returned = returned_names(spec), function.returned
    if not names:
        return "", ""
    if not returned or len(returned) <= len(names):
        return "return ", ""
    # A forward pass often hands its inputs back too, for the backward pass.
    new = [at for at, each in enumerate(returned) if _first_name(each) not in function.parameters]
    kept = (new if len(new) >= len(names) else list(range(len(returned))))[: len(names)]
    if len(names) == 1:
        return "return ", f"[{kept[0]}]"
    targets = [names[kept.index(at)] if at in kept else "_" for at in range(kept[-1] + 1)]
    return f"{', '.join([*targets, *['*_'] * (len(returned) > len(targets))])} = ", ""


def _first_name(expression: ast.expr) -> str:
    """Return the name of the tensor that an expression such as `y.view(shape)` starts from."""
    while isinstance(expression, ast.Call | ast.Attribute):
        expression = expression.func if isinstance(expression, ast.Call) else expression.value
    return expression.id if isinstance(expression, ast.Name) else ""
