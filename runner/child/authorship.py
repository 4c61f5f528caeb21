"""Decides whether a kernel that the GPU ran is the author's, from the name that CUPTI gives it."""

import ast
import re
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil
import torch

from kernels.languages import Language
from runner.child import compilers, source

_LIBRARIES = ("at::", "at_cuda_detail::", "cub::", "thrust::", "cutlass::")


def is_authors_kernel(launched: str, language: Language) -> bool:
    if language.package:
        return _is_decorated_by_author(_function(launched), language)
    return launched in _compiled_here() or _is_declared_by_author(_function(launched))


def short_name(launched: str) -> str:
    """Name a kernel by its function. A library's template keeps its first arguments, since others launch it too."""
    if _function(launched).startswith(_LIBRARIES) and (start := re.match(r".{0,200}\w\b", launched)):
        return start[0].removeprefix("void ")
    return _function(launched)


def _function(launched: str) -> str:
    return re.split(r"[<(]", launched.replace("(anonymous namespace)::", ""))[0].strip().rpartition(" ")[2]


def _compiled_here() -> set[str]:
    """Return the full names of the kernels that the author's source made, from its own or a library's templates.

    An extension that was cached leaves no PTX, but its binary names each kernel that it registers.
    """
    names = {name for ptx in compilers.kept_ptx() for name in re.findall(r"\.entry\s+([\w$]+)", ptx)}
    for path in {Path(each.path) for each in psutil.Process().memory_maps() if source.is_built_here(each.path)}:
        if path.suffix == ".so" and path.is_file():
            names |= {name.decode() for name in re.findall(rb"(?<=\0)_Z\w+(?=\0)", path.read_bytes())}
    return names | set(map(torch._C._demangle, names))


def _is_declared_by_author(function: str) -> bool:
    """Look for the kernel in the author's files, for a compiler whose output is not seen."""
    declared = (
        each for text in source.files().values() for each in re.findall(r"__global__[^{;]*|\.entry\s+\S+", text)
    )
    name = re.compile(rf"\b{re.escape(function.rpartition('::')[2])}\b")
    return not function.startswith(_LIBRARIES) and any(map(name.search, declared))


def _is_decorated_by_author(launched: str, language: Language) -> bool:
    """Return whether the author's files define the launched kernel, and no other loaded module does.

    Libraries are written in these languages too, and one of their kernels may have the same name as the author's.
    """
    files = {file for module in list(sys.modules.values()) if (file := _file_of(module))}
    defining_files = [
        file
        for file in files
        for name in _kernels_in(file, language)
        if re.fullmatch(language.launched_as.format(name=re.escape(name)), launched)
    ]
    return bool(defining_files) and all(map(source.is_authored, defining_files))


def _file_of(module: object) -> str:
    """Return a module's file without attribute access, which could make a lazy module import more."""
    with suppress(AttributeError):
        return str(object.__getattribute__(module, "__dict__").get("__file__") or "")
    return ""


@cache
def _kernels_in(file: str, language: Language) -> list[str]:
    try:
        text = Path(file).read_text(encoding="utf-8") if file.endswith(".py") else ""
        nodes = ast.walk(ast.parse(text)) if language.package in text and "@" in text else ()
    except (OSError, ValueError, SyntaxError):
        return []
    return [
        node.name
        for node in nodes
        if isinstance(node, ast.FunctionDef)
        and any(_last_name(each) in language.decorators for each in node.decorator_list)
    ]


def _last_name(decorator: ast.expr) -> str:
    return ast.unparse(decorator.func if isinstance(decorator, ast.Call) else decorator).rpartition(".")[2]
