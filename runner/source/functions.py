"""Finds the function that `package.module:function` or `file.py:function` names, without running any of its code."""

import ast
import re
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from kernels.outline.function import Function
from kernels.source import Source
from kernels.submission import SubmissionError
from runner.source.calls import resolve
from runner.source.gather import locate
from runner.source.modules import Module, Modules

_NAME = re.compile(r"(?P<module>[^:]+\.py|[A-Za-z_]\w*(\.[A-Za-z_]\w*)*):(?P<path>[A-Za-z_]\w*(\.[A-Za-z_]\w*)*)")
_LANGUAGES = {"triton": "triton", "tilelang": "tilelang", "cutlass": "cute"}
"""The language of a module that imports each package."""
_MOST_MODULES = 50


@dataclass(frozen=True)
class Found:
    function: Function
    language: str
    package: str = ""
    """The installed package that has it."""
    file: Path | None = None
    """The file that has it, if no package does."""


def find(name: str) -> Found:
    """Raise SubmissionError if there is no such function, or MissingPackage if its package is not installed."""
    if not (parts := _NAME.fullmatch(name.strip())):
        raise SubmissionError(f"--from takes package.module:function or file.py:function, not {name[:100]!r}.")
    owner, package = parts["module"], parts["module"].partition(".")[0]
    file = Path(owner if owner.endswith(".py") else f"{owner}.py").expanduser()
    if owner.endswith(".py") or (owner == package and file.is_file()):
        if not (file.is_file() and file.stem.isidentifier()):
            raise SubmissionError(f"{file} is no file, or has a name that Python cannot import.")
        modules = Modules({file.stem: [file.parent]})
        return Found(*_read(Module(file.stem, file), parts["path"], modules), file=file)
    try:
        Source(packages=(package,))
    except ValueError:
        raise SubmissionError(f"Calling a finished operator of {package} is not a kernel of your own.") from None
    modules = Modules({package: locate([package], "")[package].roots})
    if not (module := modules.find(owner)):
        raise SubmissionError(f"{package} has no module {owner}.")
    return Found(*_read(module, parts["path"], modules), package=package)


def _read(module: Module, path: str, modules: Modules) -> tuple[Function, str]:
    name, *attributes = path.split(".")
    found = next(resolve(module, (name,), modules), None)
    if not found:
        is_opaque = module.path.suffix != ".py" or "__getattr__" in module.definitions
        if is_opaque or any(bound in (name, "*") for bound, _, _ in module.imports):
            return Function(module.name, path), _language(module, modules)
        public = [
            each for each, nodes in module.definitions.items() if isinstance(nodes[-1], ast.FunctionDef | ast.ClassDef)
        ]
        raise SubmissionError(f"{module.name} has no {name}." + f" It has {', '.join(public[:40])}." * bool(public))
    owner, definition = found[0], found[0].definitions[found[1]][-1]
    if isinstance(definition, ast.ClassDef):
        is_autograd = any(ast.unparse(base).endswith("Function") for base in definition.bases)
        if not (attributes or is_autograd):
            raise SubmissionError(f"{name} is a class. Name the function that it calls, or one of its static methods.")
        method = "forward" if is_autograd and attributes in ([], ["apply"], ["forward"]) else attributes[0]
        path = f"{name}.apply" if is_autograd and method == "forward" else path
        definition = next((each for each in definition.body if getattr(each, "name", "") == method), definition)
        attributes = attributes[1:]
    known = definition if isinstance(definition, ast.FunctionDef) and not attributes else None
    return Function(module.name, path, known, owner.parse()), _language(owner, modules)


def _language(module: Module, modules: Modules) -> str:
    """Guess from the nearest module that imports a kernel language, or is compiled."""
    for each in islice(chain([module], modules.imported_by([module], modules.roots)), _MOST_MODULES):
        if each.path.suffix == ".so" or b"cpp_extension" in each.text:
            return "cuda"
        imported = {part for _, _, loaded in each.imports for part in loaded.split(".")}
        if language := next((language for package, language in _LANGUAGES.items() if package in imported), None):
            return language
    return "triton"
