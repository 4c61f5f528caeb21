"""Guesses from an engine's source which kernels an edit changes, by the names that they have in a profile.

It is only a guess: the runner keeps the names that its profile shows, and a wrong one never rejects a patch.
"""

import ast
import re
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

_SOURCES_FOR_A_CPU = (".c", ".cc", ".cpp")
_NATIVE = (*_SOURCES_FOR_A_CPU, ".cu", ".cuh", ".h", ".hpp", ".inl")
_NOT_CODE = re.compile(r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|^[ \t]*#(?:[^\n\\]|\\.)*', re.DOTALL | re.MULTILINE)
_BEFORE_THE_NAME = re.compile(
    r"\b(?:__\w+__|alignas|decltype)\s*\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)|\btemplate\s*<(?:[^<>]|<[^<>]*>)*>"
)
_SCOPE = re.compile(r"\b(?:namespace|extern|struct|class)\b[^()]*$")
_CUSTOM_OP = re.compile(r"\bops\.(?:_\w*C\w*\.)?([a-z]\w*)\(")
_JIT = re.compile(r"jit\b|cute\.kernel|prim_func")
_VAGUE = re.compile(r"_*(kernel|main|call|apply|forward|launch|operator|.{0,3}|[A-Z_\d]+)_*")
"""Such a name would match much of a profile."""


@dataclass(frozen=True)
class _Function:
    name: str
    is_kernel: bool
    text: str

    @cached_property
    def mentions(self) -> set[str]:
        return set(re.findall(r"\w+", self.text)) - {self.name}


def kernels_in(path: str, source: str) -> list[str]:
    return _names(each.name for each in _functions(path, source) if each.is_kernel)


def changed_in(path: str, old: str, new: str) -> list[str]:
    """Return the kernels that are edited, call what is edited, or are launched by it."""
    before, functions = set(_functions(path, old)), _functions(path, new)
    edited, kernels = [each for each in functions if each not in before], [each for each in functions if each.is_kernel]
    reached = set(edited)
    for _ in range(4):  # Helpers call helpers.
        called = {each.name for each in reached}
        reached |= {each for each in functions if each.mentions & called}
    names = [each.name for each in kernels if each in edited] + [each.name for each in kernels if each in reached]
    names += [each.name for each in kernels if any(each.name in user.mentions for user in reached)]
    if path.endswith(".py"):
        names += [name for each in edited for name in _CUSTOM_OP.findall(each.text)]
    elif path.endswith(_SOURCES_FOR_A_CPU):  # Its profile has only operators, which such functions implement.
        names += [
            re.sub(r"_(impl|kernel)$", "", each.name) for each in functions if each in reached and "_" in each.name
        ]
    return _names(names)


def _names(names: Iterable[str]) -> list[str]:
    return [name for name in dict.fromkeys(names) if not _VAGUE.fullmatch(name)]


def _functions(path: str, source: str) -> list[_Function]:
    return _of_python(source) if path.endswith(".py") else list(_of_native(source)) if path.endswith(_NATIVE) else []


def _of_python(source: str) -> list[_Function]:
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = [each for each in ast.walk(ast.parse(source)) if isinstance(each, ast.FunctionDef)]
        texts = list(map(ast.unparse, nodes))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []
    jitted = [node for node in nodes if any(_JIT.search(ast.unparse(each)) for each in node.decorator_list)]
    # What a kernel calls is inlined into it, and has no name in a profile.
    calls = (each.func for node in jitted for each in ast.walk(node) if isinstance(each, ast.Call))
    inlined = {each.id for each in calls if isinstance(each, ast.Name)}
    return [
        _Function(node.name, node in jitted and node.name not in inlined, text)
        for node, text in zip(nodes, texts, strict=True)
    ]


def _of_native(source: str) -> Iterator[_Function]:
    """Find the functions by their braces, inside namespaces and classes too."""
    code, start, depth, header = _NOT_CODE.sub(" ", source), 0, 0, ""
    for mark in re.finditer(r"[{};]", code):
        if depth:
            depth += {"{": 1, "}": -1}.get(mark[0], 0)
            if not depth and (name := re.search(r"(\w+)\s*(?:<[^<>()]*>\s*)?\(", _BEFORE_THE_NAME.sub(" ", header))):
                yield _Function(name[1], "__global__" in header, " ".join(code[start : mark.end()].split()))
        elif mark[0] == "{" and not _SCOPE.search(header := code[start : mark.start()][-4000:]):
            depth = 1
        if not depth:
            start = mark.end()
