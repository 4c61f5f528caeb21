"""Decides whether the author wrote a launched kernel, in languages whose kernels are decorated Python functions."""

import ast
import re
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from kernels.languages import Language
from runner.child import source


def is_authors_kernel(launched: str, language: Language) -> bool:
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
